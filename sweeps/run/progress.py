"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console


class Progress:
    def __init__(self, shown: bool = True) -> None:
        self._shown = shown
        console = Console(stderr=True)
        self._bar = bars.Progress(
            bars.BarColumn(),
            bars.TextColumn("{task.description}"),
            bars.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not (shown and console.is_terminal),
        )

    def say(self, message: str) -> None:
        if self._shown:
            print(message, file=sys.stderr, flush=True)

    @contextmanager
    def of(self, total: int) -> Iterator[None]:
        """A context in which so many cells arrive."""
        self.total, self.done, self.failed = total, 0, 0
        self._started, self._next_line = time.monotonic(), 10.0
        self._task = self._bar.add_task(self._counts(), total=total)
        try:
            with nullcontext() if self._bar.disable else self._bar:
                yield
        except KeyboardInterrupt:
            self.say(f"Interrupted, with {self._counts()} stored. Run again to continue.")
            raise
        self._bar.remove_task(self._task)
        hint = " `sweeps status` lists the causes." * bool(self.failed)
        self.say(f"Computed {self._counts()}, in {duration(time.monotonic() - self._started)}.{hint}")

    def advance(self, cells: int, failed: int, seconds_left: float | None) -> None:
        self.done += cells
        self.failed += failed
        left = "" if seconds_left is None else f", about {duration(seconds_left)} left"
        self._bar.update(self._task, completed=self.done, description=self._counts() + left)
        elapsed = time.monotonic() - self._started
        if self._bar.disable and elapsed >= self._next_line and self.done < self.total:
            self._next_line = elapsed + max(10.0, elapsed / 10)
            self.say(f"{self._counts()}, after {duration(elapsed)}{left}.")

    def _counts(self) -> str:
        return f"{self.done:,} of {self.total:,} cells" + f" ({self.failed:,} failed)" * bool(self.failed)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
