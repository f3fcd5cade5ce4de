"""Hangs and crashes, in real processes but without Ray."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sweeps.errors import SweepError
from sweeps.run import backlog, guard
from tests.sweeps.run.executors import toys
from tests.sweeps.run.executors.toys import failures, outcomes, spans


def guarded(compute, blocks, timeout=60):
    return outcomes(compute, blocks, executor="serial", timeout=timeout)


@pytest.mark.parametrize(
    ("die", "cause"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), "was killed by SIGSEGV"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "was killed by SIGKILL, perhaps for want of memory"),
        (lambda: os._exit(7), "ended its process with exit code 7"),
        (lambda: sys.exit(3), "ended its process with exit code 3"),
    ],
)
def test_only_the_cells_that_kill_their_process_fail(die, cause):
    found = guarded(lambda cell: die() if cell in (5, 70) else cell**2, spans(2, 50))
    assert failures(found) == dict.fromkeys((5, 70), f"The fit {cause}.")
    assert found[6] == 36


def test_a_cell_that_is_killed_once_does_not_fail(tmp_path):
    found = guarded(lambda cell: os._exit(1) if toys.first_time(tmp_path / "mark") else "ok", spans(1))
    assert found == {0: "ok"}


def test_a_hang_in_compiled_code_fails_its_cell_alone():
    found = guarded(lambda cell: cell == 9 and toys.hang_holding_the_interpreter(), spans(1, 16), timeout=1)
    assert failures(found) == {9: "The fit ran past the timeout."}


def test_the_timeout_is_for_a_cell_and_not_for_its_block():
    assert not failures(guarded(lambda cell: time.sleep(0.3), spans(1, 5), timeout=1))


def test_a_crash_is_noticed_and_cleared_up_when_the_fit_has_started_a_process(tmp_path):
    def compute(cell):
        if (pid := os.fork()) == 0:
            time.sleep(600)
        (tmp_path / str(pid)).touch()
        os._exit(1)

    assert failures(guarded(compute, spans(1))) == {0: "The fit ended its process with exit code 1."}
    started = [psutil.Process(pid) for file in tmp_path.iterdir() if psutil.pid_exists(pid := int(file.name))]
    toys.wait_until(lambda: not any(map(toys.is_alive, started)), "the fit's processes to end")


class TestWithoutATimeout:
    """The default on Ray, with its patience cut from minutes to a second."""

    @pytest.fixture
    def run(self, monkeypatch):
        monkeypatch.setattr(backlog, "STALL_SECONDS", 1.0)
        return lambda compute, blocks: outcomes(compute, blocks, executor="auto")

    def test_a_cell_that_waits_for_ever_fails(self, run):
        found = run(lambda cell: cell == 2 and time.sleep(600), spans(1, 4))
        assert failures(found) == {2: "The fit hung without using any CPU."}

    def test_a_slow_cell_does_not(self, run):
        assert not failures(run(lambda cell: toys.spin(1.8), spans(1)))

    def test_nor_does_one_that_waits_for_a_busy_program(self, run):
        busy = [sys.executable, "-c", "import time\nwhile time.process_time() < 1.8: pass"]
        assert run(lambda cell: subprocess.call(busy), spans(1)) == {0: 0}


@pytest.mark.parametrize("timeout", [None, 60])
def test_a_trial_has_one_blas_thread(timeout):
    with threadpool_limits(2):
        found = guarded(lambda cell: {pool["num_threads"] for pool in threadpool_info()}, spans(1), timeout)
    assert found == {0: {1}}


def test_time_spent_suspended_does_not_count(monkeypatch):
    clock, jumps = time.monotonic, iter([0, 0])
    fake = type("Time", (), {"monotonic": staticmethod(lambda: clock() + next(jumps, 3600))})
    monkeypatch.setattr(guard, "time", fake)
    assert not failures(guarded(lambda cell: time.sleep(1), spans(1), timeout=30))


def test_an_exception_from_the_work_stops_the_run():
    def refuse(cell):
        raise SweepError("No.")

    with pytest.raises(SweepError, match=r"^No\.$"):
        guarded(refuse, spans(1))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        guarded(lambda cell: 1 / cell, spans(1))
