"""Runs blocks in a forked child, so that a crash or a hang costs only that child.

Only another process can stop a fit that is stuck in compiled code. And a fork takes milliseconds where
a new Ray worker takes seconds, which makes it affordable to split a block down to its guilty cells.
"""

import contextlib
import ctypes
import faulthandler
import gc
import os
import pickle
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import cloudpickle
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import ssrmodels
from sweeps.errors import SweepError
from sweeps.run.backlog import Crash, Limits, Reply, Work

POLL_SECONDS = 0.25
PR_SET_PDEATHSIG = 1

# For libraries yet to be loaded. threadpoolctl limits those that already are.
ONE_THREAD = dict.fromkeys(
    (
        "BLIS_NUM_THREADS",
        "LOKY_MAX_CPU_COUNT",
        "MKL_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ),
    "1",
)


@contextlib.contextmanager
def environment(**values: str | None) -> Iterator[None]:
    """Set some variables for a while. None removes one."""

    def apply(values: dict[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)


def warm_up() -> None:
    """Compile the solvers, if the work has loaded them."""
    if "ssrmodels.solvers" in sys.modules:
        ssrmodels.warm_up()


class Guard:
    """One child serves block after block, and is replaced after a crash."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._child: psutil.Process | None = None

    def run(self, block: bytes, limits: Limits) -> Reply:
        """Run a pickled block."""
        child = self._child or self._fork()
        try:
            self._pipe.send_bytes(block)
            if cause := self._watch(child, limits):
                self.close()
                return Crash(cause, hung=True)
            return self._pipe.recv()
        except EOFError, OSError, psutil.NoSuchProcess:
            return Crash(_cause_of_death(self.close()))

    def close(self) -> int:
        """End the child and whatever it started, and return its exit code."""
        if self._child is None:
            return 0
        pid, self._child = self._child.pid, None
        # A group of nothing but a dead process counts as gone on macOS.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        self._pipe.close()
        try:
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except ChildProcessError:
            return 0

    def _fork(self) -> psutil.Process:
        # Compiling must not count against a timeout, or be repeated by each child.
        warm_up()
        self._pipe, childs_end = Pipe()
        sys.stdout.flush()
        # Python warns of forking with threads. The child touches nothing that they own.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if pid == 0:
            self._pipe.close()
            _serve(self._work, childs_end)
        childs_end.close()
        self._child = psutil.Process(pid)
        os.setpgid(pid, pid)
        return self._child

    def _watch(self, child: psutil.Process, limits: Limits) -> str | None:
        """Wait for the reply, or say which limit was passed."""
        elapsed = stalled = used = 0.0
        before, next_look = time.monotonic(), limits.stalled / 10
        while not self._pipe.poll(min(POLL_SECONDS, limits.seconds)):
            # A process that the fit started may hold the pipe open after the child's death.
            if child.status() == psutil.STATUS_ZOMBIE and not self._pipe.poll():
                raise EOFError
            # Time spent suspended, with the whole job, is not the fit's.
            step, before = min(time.monotonic() - before, 4 * POLL_SECONDS), time.monotonic()
            elapsed += step
            stalled += step
            if elapsed >= limits.seconds:
                return "ran past the timeout"
            # Finding the descendants means reading every process, so look just ten times in each span.
            if elapsed >= next_look:
                next_look = elapsed + limits.stalled / 10
                if (now := _cpu_seconds(child)) != used:
                    used, stalled = now, 0.0
                elif stalled >= limits.stalled:
                    return "hung without using any CPU"
        return None


def _serve(work: Work, pipe: Connection) -> NoReturn:
    code = 1
    try:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        faulthandler.disable()
        # A collection would copy every page of the parent's, and run its finalisers.
        gc.freeze()
        # The parent's handlers would speak to Ray in the parent's name.
        for number in (signal.SIGTERM, signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        threadpool_limits(1)
        # Or every child would draw the same numbers from NumPy's global generator.
        np.random.seed()
        while True:
            pipe.send_bytes(_reply(work, pickle.loads(pipe.recv_bytes())))
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else 1
    finally:
        os._exit(code)


def _reply(work: Work, block: Any) -> bytes:
    try:
        return cloudpickle.dumps(work.run(block))
    except SweepError as error:
        return pickle.dumps(SweepError(str(error)))
    except Exception:
        return pickle.dumps(RuntimeError(f"A trial raised an exception.\n{traceback.format_exc()}"))
    finally:
        sys.stdout.flush()


def _cpu_seconds(process: psutil.Process) -> float:
    total = 0.0
    for member in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:4])
    return total


def _cause_of_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return "was killed by SIGKILL, perhaps for want of memory"
    if code < 0:
        return f"was killed by {signal.Signals(-code).name}"
    return f"ended its process with exit code {code}"
