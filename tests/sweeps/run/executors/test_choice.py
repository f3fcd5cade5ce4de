"""Which executor runs, and on how many cores."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import joblib
import pytest

import sweeps
from sweeps.errors import SweepError
from sweeps.run import allotment, capacity, execute
from tests.sweeps.run.executors.toys import Toy, spans

GB = 2**30


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """64 CPUs, and a cgroup `/a/b` whose files the test writes."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "membership").write_text("0::/a/b\n")
    monkeypatch.setattr(allotment, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(allotment, "CGROUPS", tmp_path)
    return tmp_path


def test_a_limit_on_any_enclosing_cgroup_holds(machine):
    (machine / "a/b/cpu.max").write_text("max 100000\n")
    assert capacity() == 64
    (machine / "a/cpu.max").write_text("350000 100000\n")
    (machine / "a/memory.max").write_text(f"{GB // 8}\n")
    assert (capacity(), allotment.memory()) == (3, GB // 8)


@pytest.mark.parametrize("variable", ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"])
def test_slurms_allocation_holds(machine, monkeypatch, variable):
    monkeypatch.setenv(variable, "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "32")
    assert (capacity(), capacity(workers=2), capacity(workers=9), allotment.memory()) == (4, 2, 4, GB // 8)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_affinity_mask_holds():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert capacity() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("blocks", "options", "on_ray"),
    [
        (spans(8, seconds=0.1), {}, False),
        (spans(8, seconds=10), {}, True),
        (spans(1, seconds=100), {}, False),
        (spans(8, seconds=10), {"workers": 1}, False),
        (spans(1), {"address": "auto"}, True),
    ],
)
def test_auto_starts_ray_only_when_that_pays(machine, monkeypatch, blocks, options, on_ray):
    calls, arrived = [], []
    monkeypatch.setattr("sweeps.run.tune.run_on_tune", lambda *given: calls.append(given))
    execute(Toy(str), blocks, arrived.append, executor="auto", **options)
    assert (len(calls), len(arrived)) == ((1, 0) if on_ray else (0, len(blocks)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"executor": "dask"}, "no executor 'dask'"),
        ({"workers": 0}, "at least 1"),
        ({"timeout": float("nan")}, "positive number"),
        ({"executor": "serial", "address": "auto"}, "Drop the address"),
        ({"address": "ray://127.0.0.1:10001"}, "HOST:PORT"),
        ({"address": "127.0.0.1"}, "HOST:PORT"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(SweepError, match=message):
        execute(Toy(str), spans(1), print, **options)


def test_an_address_that_nobody_answers_is_refused():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(SweepError, match="No Ray cluster answers"):
            execute(Toy(str), spans(1), print, address=f"127.0.0.1:{silent.getsockname()[1]}")


def test_planning_and_an_empty_sweep_do_not_load_ray():
    code = (
        "import sys, sweeps.executors as e; e.capacity(); e.execute(0, [], 0); sys.exit('ray' in sys.modules)"
    )
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_one_module_imports_ray():
    importers = [
        file.name
        for file in Path(sweeps.__file__).parent.rglob("*.py")
        if any(
            line.split()[:2] in (["import", "ray"], ["from", "ray"]) for line in file.read_text().splitlines()
        )
    ]
    assert importers == ["tune.py"]
