"""Trials on a Ray that this process is already connected to. The tests share one, as it is slow to start."""

import os
import signal
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np
import pytest
import ray
from ray import tune
from ray.tune.logger import TBXLoggerCallback
from sklearn.pipeline import Pipeline
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from threadpoolctl import threadpool_info

from ssrmodels import SVR, GridCV
from ssrmodels.core import limits
from sweeps import Sample, Sweep
from sweeps.errors import SweepError
from sweeps.run import local_ray
from sweeps.run.backlog import Backlog
from sweeps.run.cluster import WORKER_BYTES, Nodes, process_restored
from sweeps.run.executors import Executor
from sweeps.run.tune import _Trials
from tests.sweeps.run.executors import toys
from tests.sweeps.run.executors.toys import Span, Toy, execute, outcomes, spans, taking, wait_until

GB = 2**30


@pytest.fixture(scope="module", autouse=True)
def connected():
    with process_restored(), local_ray.scratch_folder() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "memory", lambda: 4 * GB)
        with local_ray.started(2, 2**24, scratch):
            patch.undo()
            yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """With callbacks, Tune writes to ~/ray_results."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def is_idle():
    return ray.available_resources().get("CPU") == 2


def test_another_user_needs_the_token():
    code = f"import ray; ray.init({ray.get_runtime_context().gcs_address!r})"
    # Without this, Ray puts the machine's own address in the place of loopback.
    local = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    for settings in ({"RAY_AUTH_TOKEN": "wrong"}, {"RAY_AUTH_MODE": "disabled"}):
        run = subprocess.run(
            [sys.executable, "-c", code], env=local | settings, capture_output=True, timeout=30
        )
        assert b"AuthenticationError" in run.stderr


class Fragile(SVR):
    def fit(self, X, y):
        if self.C == 2:
            os.abort()
        if (self.C, self.sigma2) == (4, 1):
            toys.hang_holding_the_interpreter()
        return super().fit(X, y)


def test_cells_that_crash_or_hang_fail_alone(tmp_path):
    X = np.linspace(0, 1, 20)[:, None]
    data = {"wave": Sample(X, np.sin(3 * X[:, 0]), X, np.sin(3 * X[:, 0]))}
    grid = {"m__C": [1.0, 2.0, 4.0, 8.0], "m__sigma2": [0.5, 1.0]}
    methods = {
        name: GridCV(Pipeline([("m", m)]), grid) for name, m in (("sound", SVR()), ("fragile", Fragile()))
    }
    cells = (
        Sweep(data, methods, replications=1, folds=2)
        .run(tmp_path, timeout=5, workers=1, progress=False)
        .cells
    )
    sound, fragile = (cells[cells.method == name].set_index(list(grid)).sort_index() for name in methods)
    assert fragile.error.dropna().to_dict() == {
        (2, 0.5): "The fit was killed by SIGABRT.",
        (2, 1): "The fit was killed by SIGABRT.",
        (4, 1): "The fit ran past the timeout.",
    }
    ok = fragile.status == "ok"
    np.testing.assert_allclose(fragile.mse[ok], sound.mse[ok], rtol=1e-6)


def test_a_killed_worker_loses_nothing(tmp_path):
    def compute(cell):
        if cell == 1 and toys.first_time(tmp_path / "mark"):
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return cell

    assert outcomes(compute, spans(3), workers=1) == {0: 0, 1: 1, 2: 2}


def test_trials_share_their_data_and_keep_to_their_threads_and_memory(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the driver's own")
    table, environment = np.ones(10**6), dict(os.environ)

    def compute(cell):
        import numba

        begun = time.time()
        time.sleep(0.5)
        threads = {numba.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}
        return begun, time.time(), threads, table.flags.writeable, "the driver's own" in os.environ.values()

    # Two of these would not fit at once, and one is estimated beyond the whole machine.
    found = outcomes(compute, [*spans(3, memory=2 * GB), Span(range(3, 4), memory=2**40)], workers=2)
    turns = sorted(found.values(), key=lambda turn: turn[0])
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(turns))
    assert all(turn[2:] == ({1}, False, False) for turn in turns)
    assert dict(os.environ) == environment


def test_a_worker_that_starts_late_gets_work_however_short_the_trials():
    """The second core is held at first, so its worker starts while the other is finishing trial after trial."""
    held = ray.util.placement_group([{"CPU": 1}])
    held.wait(120)
    workers, deadline = [], time.monotonic() + 180

    def take(cores):
        if len(workers) == 20:
            ray.util.remove_placement_group(held)
        return Span(range(1)) if len(set(workers)) < 2 and time.monotonic() < deadline else None

    with Executor() as executor:
        work = Toy(lambda cell: (time.sleep(0.05), os.getpid()))
        executor.run(work, take, lambda outcome: workers.append(outcome[0][1]), 1)
    assert len(set(workers)) == 2
    assert len(workers) > 40
    assert time.monotonic() < deadline


def test_tune_keeps_no_outcome_and_goes_on_in_rounds(monkeypatch):
    monkeypatch.setattr("sweeps.run.tune.ROUND_TRIALS", 3)
    rounds = []

    class Watch(tune.Callback):
        def on_experiment_end(self, trials, **_):
            rounds.append([(trial.config.keys(), trial.last_result.keys()) for trial in trials])

    assert len(outcomes(str, spans(5), workers=1, callbacks=[Watch()])) == 5
    assert list(map(len, rounds)) == [3, 2]
    for config, result in rounds[0]:
        assert config == {"first", "kind", "memory"}
        assert "cells" in result
        assert "reply" not in result


@pytest.mark.parametrize("stop", [KeyboardInterrupt, OSError])
def test_a_stopped_run_gives_its_workers_back_and_leaves_ray_running(stop):
    def commit(outcome):
        raise stop

    with pytest.raises(stop) as kept:
        execute(Toy(str), spans(100), commit, workers=1)
    wait_until(is_idle, "the worker to end", seconds=60)
    assert kept.traceback


def test_tensorboard_shows_each_trial(home):
    X = np.linspace(0, 1, 20)[:, None]
    data = {"wave": Sample(X, np.sin(3 * X[:, 0]), X, np.sin(3 * X[:, 0]))}
    sweep = Sweep(data, {"SVR": GridCV(SVR(), {"C": [1.0, 8.0]})}, replications=1, folds=2)
    cells = sweep.run(home / "out", callbacks=[TBXLoggerCallback()], workers=1, progress=False).cells
    logs = [EventAccumulator(str(folder)).Reload() for folder in home.glob("ray_results/sweep_*/trial_*")]
    (log,) = (log for log in logs if "ray/tune/cells" in log.Tags()["scalars"])
    assert log.Scalars("ray/tune/cells")[0].value == 2
    assert log.Scalars("ray/tune/least_cv_error")[0].value == pytest.approx(cells.cv_mse.min())
    assert b"wave" in log.PluginTagToContent("hparams")["_hparams_/session_start_info"]


def test_a_sweep_that_can_get_no_worker_says_why_and_ends(monkeypatch):
    monkeypatch.setenv("SWEEPS_WAIT_SECONDS", "1")
    held = ray.util.placement_group([{"CPU": 2}])
    held.wait(120)
    with pytest.raises(SweepError, match=r"No worker has come in 1 s.* 2 CPUs, of which 0 are free"):
        outcomes(str, spans(1))
    ray.util.remove_placement_group(held)


def test_workers_that_never_start_stop_the_run_and_fail_no_cell():
    arrived = []
    trials = _Trials(Backlog(Toy(str), taking(spans(1)), arrived.extend, None), None, workers=None)
    for trial in "abcdefghijk":
        trials.settle()
        trials.offer(trial)
        trials.lose(trial, "No module named 'sweeps'")
    with pytest.raises(SweepError, match=r"do not start.*No module named"):
        trials.settle()
    assert not arrived


def test_a_cluster_without_workers_is_asked_for_some(monkeypatch):
    monkeypatch.setattr(ray, "nodes", list)
    trials = _Trials(Backlog(Toy(str), taking(spans(100)), print, None), None, workers=None)
    assert 0 < sum(trials.offer(str(trial)) is not None for trial in range(100)) < 100


def test_small_blocks_ask_for_the_same_memory_and_large_ones_for_enough():
    nodes = Nodes([{"CPU": 8, "memory": 16 * GB}, {"CPU": 4, "memory": 32 * GB}])
    assert nodes.request(0) == nodes.request(GB) == 2 * GB
    assert 9 * GB + WORKER_BYTES <= nodes.request(9 * GB) < 12 * GB
    assert nodes.request(99 * GB) == 32 * GB
