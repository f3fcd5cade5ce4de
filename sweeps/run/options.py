"""How a sweep is to be run. None of it changes a result."""

from dataclasses import dataclass

from sweeps.errors import SweepError
from sweeps.run.executors import Executor


@dataclass(frozen=True)
class Options:
    executor: str = "ray"
    address: str | None = None
    workers: int | None = None
    timeout: float | None = None
    redo: tuple[str, ...] = ()
    retry_failed: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        # Both would be refused later anyway, but only after `redo` had moved results to the archive.
        self.cores()
        if self.timeout is not None and not self.timeout > 0:
            raise SweepError(f"The timeout must be a positive number of seconds, not {self.timeout}.")

    def cores(self) -> int:
        return Executor(self.executor, self.address, self.workers).cores
