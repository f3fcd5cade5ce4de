"""Where trials run: in this process, or as Ray Tune trials on this machine or on a cluster."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from sweeps.errors import SweepError, choose
from sweeps.run import allotment
from sweeps.run.backlog import Backlog, Take, Work
from sweeps.run.serial import run_guarded, run_serially

EXECUTORS = ("ray", "serial", "auto")

# What starting and stopping a local Ray costs. `auto` has to save more than this.
RAY_START_SECONDS = 8.0

# A cluster may grow during a sweep, so plan for a large one whatever its size now.
CLUSTER_CORES = 256


class Executor:
    """Runs blocks, inside its context. Making one only checks the options, and Ray starts when first needed.

    `timeout` is the most seconds that a single cell may take, and `callbacks` are Tune's. In the context,
    SIGTERM acts as Ctrl-C does.
    """

    def __init__(
        self,
        name: str = "ray",
        address: str | None = None,
        workers: int | None = None,
        timeout: float | None = None,
        callbacks: Sequence[Any] = (),
    ) -> None:
        self.name = choose(name, EXECUTORS, "executor")
        self.address, self.workers, self.timeout, self.callbacks = address, workers, timeout, callbacks
        if workers is not None and workers < 1:
            raise SweepError(f"The number of workers must be at least 1, not {workers}.")
        if timeout is not None and not timeout > 0:
            raise SweepError(f"The timeout must be a positive number of seconds, not {timeout}.")
        if self.name == "serial" and address is not None:
            raise SweepError("The serial executor runs in this process. Drop the address, or use 'ray'.")
        self._stack = ExitStack()

    @property
    def cores(self) -> int:
        """The number of cores to plan for."""
        if self.name == "serial":
            return 1
        if self.address is not None:
            return self.workers or CLUSTER_CORES
        return min(self.workers or allotment.cpus(), allotment.cpus())

    def __enter__(self) -> Self:
        self._stack.enter_context(_sigterm_interrupts())
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self, work: Work, take: Take, commit: Callable[[Any], object], seconds: float, inline: bool = False
    ) -> None:
        """Run the blocks that `take` gives, and call `commit` in this thread with each outcome.

        Every cell arrives once: a block that hangs or kills its process is split, and arrives in parts. An
        exception from `take` or `commit` stops the run, and propagates. `seconds` is the estimated time on
        one core. With `inline`, the blocks run on this machine, without Ray.
        """
        backlog = Backlog(work, take, commit, self.timeout)
        on_ray = not inline and self._wants_ray(seconds)
        if not hasattr(os, "fork") and (on_ray or self.timeout is not None):
            raise SweepError("Ray and timeouts need Linux, macOS or WSL. Here, use the serial executor.")
        if on_ray:
            self._run_on_ray(backlog)
        elif self.timeout is not None or (self.name != "serial" and hasattr(os, "fork")):
            run_guarded(backlog)
        else:
            run_serially(backlog)

    def _wants_ray(self, seconds: float) -> bool:
        if self.name != "auto":
            return self.name == "ray"
        saved = seconds - seconds / self.cores
        return self.address is not None or (hasattr(os, "fork") and saved > RAY_START_SECONDS)

    def _run_on_ray(self, backlog: Backlog) -> None:
        from sweeps.run import session

        backlog.waiting.extend(list(iter(lambda: backlog.next(self.cores), None)))
        if backlog.waiting:
            with session.prepared(self.address) as place:
                from sweeps.run.tune import run_on_tune

                run_on_tune(backlog.work, backlog, place, self.workers if self.address else self.cores)


class Terminated(KeyboardInterrupt, SystemExit):
    """SIGTERM. It is cleared up after as Ctrl-C is, and ends a script without a traceback."""


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    def interrupt(number: int, _: object) -> None:
        # A scheduler may send it twice, and the second must not cut the last commit short.
        signal.signal(number, lambda *_: None)
        stop = Terminated()
        stop.code = 128 + number
        raise stop

    # A program's own handler stays.
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM):
        yield
        return
    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
