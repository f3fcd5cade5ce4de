"""A local Ray, in real processes."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from threadpoolctl import threadpool_info

from ssrmodels import SVR, GridCV
from sweeps import Sample, Sweep
from sweeps.errors import SweepError
from sweeps.run import allotment, capacity, execute
from tests.sweeps.run.executors import hosts, toys
from tests.sweeps.run.executors.study import COMMAND, assert_equal_results, hosts_that_worked, write_study
from tests.sweeps.run.executors.toys import Span, Toy, failures, outcomes, spans, wait_until


@pytest.fixture
def study(tmp_path):
    (tmp_path / "marks").mkdir()
    study = write_study(tmp_path, tmp_path / "marks")
    yield study
    for process in working_in(study):
        process.kill()


def working_in(folder):
    """A run's processes inherit its working folder, whoever their parent has become."""
    found = psutil.process_iter(["cwd"])
    return [process for process in found if process.info["cwd"] == str(folder) and toys.is_alive(process)]


def scratch_of(driver):
    """Ray's folder, once its first process is up."""
    for child in psutil.Process(driver.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if found := re.search(r"--log_dir=(.*/sweeps-\w+)/session", " ".join(child.cmdline())):
                return Path(found[1])
    return None


def start(study):
    """As from a terminal: in a process group of its own, and with Ctrl-C not ignored."""
    return subprocess.Popen(
        COMMAND,
        cwd=study,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def start_and_hold(study):
    """A run that has committed some results, and has a trial stuck in a fit."""
    marks = study.parent / "marks"
    (marks / "slow").touch()
    driver = start(study)
    wait_until(lambda: hosts_that_worked(study / "results/sine") and (marks / "working").exists(), "results")
    (marks / "hold").touch()
    wait_until((marks / "held").exists, "a trial to be held")
    (marks / "slow").unlink()
    return driver


def test_a_script_gives_the_serial_results_and_leaves_nothing(study, serial_results, tmp_path):
    (home := tmp_path / "home").mkdir()
    environment = os.environ | {"HOME": str(home)}
    run = subprocess.run(
        [sys.executable, "sine.py"], cwd=study, env=environment, capture_output=True, text=True
    )
    assert (run.returncode, run.stdout) == (0, ""), run.stderr
    assert "ray" not in run.stderr.replace(str(tmp_path), "").lower()
    assert not working_in(study)
    assert not list(home.iterdir())
    assert_equal_results(study / "results/sine", serial_results)


def test_only_loopback_is_used_and_another_ray_is_left_alone(study, tmp_path):
    hosts.needs("strace")
    # A network card that leads nowhere, and nothing in the environment that would restrain Ray.
    network = "ip link set lo up; ip link add lan type veth; ip address add 10.213.0.1/24 dev lan; ip link set lan up"
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg,sendmmsg",
        "-o",
        "../calls",
    ]
    environment = {
        "PATH": f"{os.environ['PATH']}:{hosts.SYSTEM_PATH}",
        "HOME": str(tmp_path),
        "RAY_ADDRESS": "10.213.0.1:6379",
    }
    command = ["unshare", "--net", "sh", "-ec", f'{network}; exec "$@"', "sh", *trace, *COMMAND]
    subprocess.run(command, cwd=study, env=environment, check=True, capture_output=True)
    calls = (tmp_path / "calls").read_text()
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]*)"', calls))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls


def test_ctrl_c_leaves_nothing_and_the_run_resumes(study, serial_results):
    with start_and_hold(study) as driver:
        scratch = scratch_of(driver)
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(60) == 130, driver.stderr.read()
        assert not working_in(study)
        assert "Traceback" not in driver.stderr.read()
    assert not scratch.exists()
    assert (
        0
        < len(pd.read_parquet(study / "results/sine/cells"))
        < len(pd.read_parquet(serial_results / "cells"))
    )
    (study.parent / "marks/hold").unlink()
    subprocess.run(COMMAND, cwd=study, check=True, capture_output=True)
    assert_equal_results(study / "results/sine", serial_results)


def test_ctrl_c_while_ray_starts_leaves_nothing(study):
    with start(study) as driver:
        wait_until(lambda: scratch_of(driver), "Ray to begin starting")
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(60) == 130
    assert not working_in(study)


def test_killing_the_driver_leaves_nothing(study):
    with start_and_hold(study) as driver:
        scratch = scratch_of(driver)
        assert len(working_in(study)) > 4
        driver.kill()
    wait_until(lambda: not working_in(study), "Ray's processes to end", seconds=60)
    assert not scratch.exists()


def test_killed_workers_lose_nothing(study, serial_results):
    with start_and_hold(study) as driver:
        workers = [process for process in working_in(study) if process.name().startswith("ray::_Worker")]
        assert workers
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
        (study.parent / "marks/hold").unlink()
        assert driver.wait(180) == 0, driver.stderr.read()
    assert_equal_results(study / "results/sine", serial_results)


class Fragile(SVR):
    def fit(self, X, y):
        if self.C == 2:
            os.abort()
        if (self.C, self.sigma2) == (4, 1):
            toys.hang_holding_the_interpreter()
        return super().fit(X, y)


def test_cells_that_crash_or_hang_fail_alone(tmp_path):
    from sklearn.pipeline import Pipeline

    X = np.linspace(0, 1, 20)[:, None]
    data = {"wave": Sample(X, np.sin(3 * X[:, 0]), X, np.sin(3 * X[:, 0]))}
    grid = {"m__C": [1.0, 2.0, 4.0, 8.0], "m__sigma2": [0.5, 1.0]}
    methods = {
        name: GridCV(Pipeline([("m", m)]), grid) for name, m in (("sound", SVR()), ("fragile", Fragile()))
    }
    cells = Sweep(data, methods, replications=1, folds=2).run(tmp_path, timeout=3, progress=False).cells
    sound, fragile = (cells[cells.method == name].set_index(list(grid)).sort_index() for name in methods)
    assert fragile.error.dropna().to_dict() == {
        (2, 0.5): "The fit was killed by SIGABRT.",
        (2, 1): "The fit was killed by SIGABRT.",
        (4, 1): "The fit ran past the timeout.",
    }
    ok = fragile.status == "ok"
    np.testing.assert_allclose(fragile.mse[ok], sound.mse[ok], rtol=1e-6)


def test_a_cell_that_keeps_killing_rays_worker_fails(monkeypatch):
    monkeypatch.setattr("sweeps.run.backlog.TRIES", 2)

    def compute(cell):
        if cell == 1:
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)

    assert failures(outcomes(compute, spans(3), workers=1)) == {1: "The fit lost its worker or node."}


def test_trials_share_their_data_and_keep_to_their_threads_and_memory(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    monkeypatch.setattr(allotment, "memory", lambda: 4 * 2**30)
    table, environment = np.ones(10**6), dict(os.environ)

    def compute(cell):
        import numba

        begun = time.time()
        time.sleep(0.5 * (cell < 4))
        threads = {numba.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}
        return begun, time.time(), threads, table.flags.writeable

    # Two of these would not fit at once, and one is estimated beyond the whole machine.
    large = [*spans(3, memory=2 * 2**30), Span(range(3, 4), memory=2**40)]
    found = outcomes(compute, large)
    turns = sorted(found.values(), key=lambda turn: turn[0])
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(turns))
    assert all(turn[2:] == ({1}, False) for turn in turns)
    assert dict(os.environ) == environment


def test_tune_keeps_neither_outcomes_nor_trials_and_a_failed_commit_stops_the_run():
    import gc

    from ray.tune.experiment import Trial

    workers, sizes, driver = set(), [], psutil.Process()
    before = driver.children()

    def commit(outcome):
        workers.add(outcome[0][1][0])
        sizes.append(driver.memory_info().rss - getattr(driver.memory_info(), "shared", 0))
        if len(sizes) == 300:
            gc.collect()
            raise OSError(sum(type(held) is Trial for held in gc.get_objects()))

    with pytest.raises(OSError, match=r"^\d\d?$"):
        execute(Toy(lambda cell: (os.getpid(), bytes(2**20))), spans(1000), commit)
    assert sizes[-1] - sizes[20] < 50 * 2**20
    assert len(workers) <= capacity()
    assert [child for child in driver.children() if toys.is_alive(child) and child not in before] == []


def test_a_ray_that_the_process_has_already_joined_is_not_used(monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    with pytest.raises(SweepError, match="already connected"):
        execute(Toy(str), spans(1), print)
