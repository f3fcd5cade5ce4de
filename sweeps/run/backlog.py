"""The blocks still to run, and what becomes of one that hangs or kills its process."""

import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

log = logging.getLogger(__name__)

# A process can die through no fault of the cell it was running.
TRIES = 3

# With no timeout, a cell has hung when it has used no CPU for this long. One that computes never has.
STALL_SECONDS = 300.0

# A block of several cells may outlast the timeout, up to this many times its estimate.
SLACK = 4

# Stopping such a block too soon only costs a split. So the search for a hung cell allows each part
# little time, though at least this much, and keeps its full patience for single cells.
SEARCH_SECONDS = 1.0


class Block(Protocol):
    """One trial's share of a sweep. Small, and picklable."""

    @property
    def seconds(self) -> float:
        """Estimated time on one core."""

    @property
    def memory(self) -> int:
        """Estimated peak bytes, beyond an idle worker's."""

    @property
    def config(self) -> Mapping[str, Any]:
        """What Tune's callbacks see of the block: text and numbers."""

    def split(self) -> Sequence[Self]:
        """Smaller blocks that cover the same cells; none if this is a single cell."""


class Outcome(Protocol):
    @property
    def report(self) -> Mapping[str, float]:
        """What Tune's callbacks see of a computed block."""


class Work(Protocol):
    """All that the trials share, data and methods included. It travels to each node once."""

    @property
    def script(self) -> str | None:
        """The user's script, whose folder goes to a cluster's nodes."""

    @property
    def files(self) -> Sequence[str]:
        """Further files that the trials are known to read."""

    def run(self, block: Any, /) -> Outcome:
        """Compute a block. A fit that raises comes back as a failed cell, not as an exception."""

    def fail(self, block: Any, error: str, /) -> Outcome:
        """Mark every cell of a block as failed, without running any of the user's code."""


# Cuts the next block, given how many cores share what is left. None means that there is none for now.
Take = Callable[[int], Block | None]


@dataclass(frozen=True)
class Limits:
    """When to give up on a block: after `seconds` in all, or after `stalled` seconds without CPU use."""

    seconds: float = float("inf")
    stalled: float = float("inf")


@dataclass(frozen=True)
class Crash:
    """Why a block has no outcome."""

    cause: str
    hung: bool = False
    lost: bool = False


# An exception is one that the work raised, and stops the run.
Reply = Outcome | Crash | Exception


@dataclass(frozen=True)
class Attempt:
    block: Block
    limits: Limits
    deaths: int = 0


class Backlog:
    """Hands out attempts in order. Those that follow a crash go last, so healthy work is done first."""

    def __init__(
        self, work: Work, take: Take, commit: Callable[[Any], object], timeout: float | None
    ) -> None:
        self.work, self._take, self._commit, self._timeout = work, take, commit, timeout
        self._causes: set[str] = set()
        self._first, self._last = deque[Attempt](), deque[Attempt]()

    def has_next(self, cores: int) -> bool:
        if not self._first and (block := self._take(cores)) is not None:
            self._first.append(self._attempt(block, searching=False))
        return bool(self._first or self._last)

    def next(self, cores: int) -> Attempt | None:
        return (self._first or self._last).popleft() if self.has_next(cores) else None

    def put_back(self, attempt: Attempt) -> None:
        self._first.append(attempt)

    def settle(self, attempt: Attempt, reply: Reply) -> None:
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, Crash):
            self._recover(attempt, reply)
        else:
            self._commit(reply)

    def _recover(self, attempt: Attempt, crash: Crash) -> None:
        """Split the block. A single cell is tried again, or else fails."""
        again = replace(attempt, deaths=attempt.deaths + 1)
        # Nodes come and go, so a lost worker puts its block under suspicion only if that keeps happening.
        if crash.lost and again.deaths < TRIES:
            self.put_back(again)
            return
        if crash.cause not in self._causes:
            self._causes.add(crash.cause)
            log.warning("A trial %s. Its cells will be tried in smaller groups.", crash.cause)
        if parts := attempt.block.split():
            self._last.extend(self._attempt(part, searching=crash.hung) for part in parts)
        elif crash.hung or again.deaths >= TRIES:
            self._commit(self.work.fail(attempt.block, f"The fit {crash.cause}."))
        else:
            self._last.append(again)

    def _attempt(self, block: Block, searching: bool) -> Attempt:
        patience = STALL_SECONDS if self._timeout is None else self._timeout
        if searching and block.split():
            patience = min(patience, max(SEARCH_SECONDS, SLACK * block.seconds))
        elif self._timeout is not None and block.split():
            patience = max(patience, SLACK * block.seconds)
        return Attempt(block, Limits(stalled=patience) if self._timeout is None else Limits(seconds=patience))
