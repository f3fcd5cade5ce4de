"""Which executor runs, and on how many cores."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sweeps
from ssrmodels.core import limits
from sweeps.errors import SweepError
from sweeps.run.executors import CLUSTER_CORES, Executor
from tests.sweeps.run.executors.toys import Toy, execute, spans


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(limits, "cpus", lambda: 4)


def test_the_cores_to_plan_for(machine, monkeypatch):
    options = [{}, {"workers": 2}, {"workers": 9}, {"name": "serial"}, {"address": "auto", "workers": 999}]
    assert [Executor(**each).cores for each in options] == [4, 2, 4, 1, 999]
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert (Executor().address, Executor().cores, Executor("serial").cores) == ("auto", CLUSTER_CORES, 1)


@pytest.mark.parametrize(
    ("blocks", "options", "on_ray"),
    [
        (spans(8, seconds=0.1), {}, False),
        (spans(8, seconds=10), {}, True),
        (spans(8, seconds=10), {"workers": 1}, False),
        (spans(1), {"address": "auto"}, True),
    ],
)
def test_auto_starts_ray_only_when_that_pays(machine, monkeypatch, blocks, options, on_ray):
    calls, arrived = [], []
    monkeypatch.setattr(Executor, "_run_on_ray", lambda *given: calls.append(given))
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
        ({"executor": "serial", "callbacks": [print]}, "Callbacks are Ray Tune's"),
        ({"callbacks": [print]}, "list of ray.tune.Callback"),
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
    code = """
import sys
from sweeps.run.executors import Executor
with Executor() as executor:
    executor.run(None, lambda cores: None, print, 100)
sys.exit("ray" in sys.modules)
"""
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_only_the_local_start_uses_rays_private_names():
    private = re.compile(r"\b(ray|tune|trial)(\.\w+)*\._\w|from ray\S* import .*\b_\w|unittest\.mock")
    users = [f.name for f in Path(sweeps.__file__).parent.rglob("*.py") if private.search(f.read_text())]
    assert users == ["local_ray.py"]


def test_sigterm_is_an_interruption_and_then_an_exit():
    seen = []

    def run():
        with Executor("serial"):
            try:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(60)
            except KeyboardInterrupt:
                os.kill(os.getpid(), signal.SIGTERM)
                seen.append("cleared up")
                raise

    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with pytest.raises(SystemExit, match="143"):
        run()
    assert (seen, signal.signal(signal.SIGTERM, before)) == (["cleared up"], signal.SIG_DFL)
