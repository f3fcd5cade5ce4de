"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from typing import Self

from rich import progress as bars
from rich.console import Console


class Progress:
    def __init__(self, total: int, shown: bool = True) -> None:
        self.total, self.done, self.failed = total, 0, 0
        self._shown = shown
        self._started = time.monotonic()
        self._next_line = 10.0
        console = Console(stderr=True)
        self._bar = bars.Progress(
            bars.BarColumn(),
            bars.TextColumn("{task.description}"),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._live = shown and console.is_terminal
        self._task = self._bar.add_task(self._counts(), total=total)

    def say(self, message: str) -> None:
        if self._shown:
            print(message, file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def advance(self, cells: int, failed: int) -> None:
        self.done += cells
        self.failed += failed
        self._bar.update(self._task, completed=self.done, description=self._counts())
        elapsed = time.monotonic() - self._started
        if not self._live and elapsed >= self._next_line and self.done < self.total:
            self._next_line = elapsed + max(10.0, elapsed / 10)
            self.say(f"{self._counts()}, after {duration(elapsed)}.")

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._live:
            self._bar.stop()
        if kind is None:
            hint = " `sweeps status` lists the causes." * bool(self.failed)
            self.say(f"Computed {self._counts()}, in {duration(time.monotonic() - self._started)}.{hint}")
        elif issubclass(kind, KeyboardInterrupt):
            self.say(f"Interrupted, with {self._counts()} stored. Run again to continue.")

    def _counts(self) -> str:
        return f"{self.done:,} of {self.total:,} cells" + f" ({self.failed:,} failed)" * bool(self.failed)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
