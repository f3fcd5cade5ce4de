"""Where trials run: in this process, or as Ray Tune trials on this machine or on a cluster."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from ssrmodels.core import limits
from sweeps.errors import SweepError, choose
from sweeps.run.backlog import Backlog, Take, Work
from sweeps.run.guard import environment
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
        callbacks: Sequence[Any] | None = (),
    ) -> None:
        self.name = choose(name, EXECUTORS, "executor")
        self.address, self.workers, self.timeout, self.callbacks = address, workers, timeout, callbacks or ()
        if workers is not None and workers < 1:
            raise SweepError(f"The number of workers must be at least 1, not {workers}.")
        if timeout is not None and not timeout > 0:
            raise SweepError(f"The timeout must be a positive number of seconds, not {timeout}.")
        if self.name == "serial" and address is not None:
            raise SweepError("The serial executor runs in this process. Drop the address, or use 'ray'.")
        if self.name == "serial" and callbacks:
            raise SweepError("Callbacks are Ray Tune's. Drop them, or use the executor 'ray'.")
        # Whoever made a callback has imported Tune.
        kind = getattr(sys.modules.get("ray.tune"), "Callback", ())
        if not (isinstance(self.callbacks, Sequence) and all(isinstance(c, kind) for c in self.callbacks)):
            raise SweepError(f"Give callbacks as a list of ray.tune.Callback objects, not {callbacks!r}.")
        # `ray job submit` sets this for the command that it runs.
        if address is None and self.name != "serial" and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
            self.address = "auto"
        self.cores = min(workers or sys.maxsize, self._cores_available())
        self._stack = ExitStack()
        self._session: Any = None

    def __enter__(self) -> Self:
        self._stack.enter_context(_sigterm_interrupts())
        return self

    def __exit__(self, *error: Any) -> None:
        self._session = None
        self._stack.__exit__(*error)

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
            if backlog.has_next(self.cores):
                self._run_on_ray(backlog)
        elif self.timeout is not None or (self.name != "serial" and hasattr(os, "fork")):
            run_guarded(backlog)
        else:
            run_serially(backlog)

    def _cores_available(self) -> int:
        if self.name == "serial":
            return 1
        if (ray := sys.modules.get("ray")) and ray.is_initialized():
            return int(ray.cluster_resources().get("CPU", 0)) or CLUSTER_CORES
        return limits.cpus() if self.address is None else self.workers or CLUSTER_CORES

    def _wants_ray(self, seconds: float) -> bool:
        if self.name == "ray" or self.address is not None or self.callbacks:
            return True
        return hasattr(os, "fork") and seconds - seconds / self.cores > RAY_START_SECONDS

    def _run_on_ray(self, backlog: Backlog) -> None:
        # Ray takes a second to import. Under `uv run`, it would install the project again for each worker.
        with environment(RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"):
            from sweeps.run import cluster, tune

        if self._session is None:
            self._session = self._stack.enter_context(cluster.Session(self.address, self.cores, self.workers))
        tune.run_on_tune(self._session, backlog, self.callbacks)


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    def interrupt(number: int, _: object) -> None:
        # A scheduler may send it twice, and the second must not cut the last commit short.
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    received: list[int] = []
    before = signal.getsignal(signal.SIGTERM)
    # A program's own handler stays.
    replaceable = before is signal.SIG_DFL or getattr(before, "__module__", "").startswith("ray.")
    if not replaceable or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        if received:
            raise SystemExit(128 + signal.SIGTERM)
