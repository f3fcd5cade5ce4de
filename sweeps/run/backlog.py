"""The blocks still to run, and what becomes of one that hangs or kills its process."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sweeps.run.protocol import Block, Work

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


@dataclass(frozen=True)
class Limits:
    """When to give up on a block: after `seconds` in all, or after `stalled` seconds without CPU use."""

    seconds: float = float("inf")
    stalled: float = float("inf")


@dataclass(frozen=True)
class Mishap:
    """Why a block has no outcome."""

    cause: str
    hung: bool = False
    lost: bool = False


@dataclass(frozen=True)
class Attempt:
    block: Block
    limits: Limits
    deaths: int = 0


class Backlog:
    """Hands out attempts in order. Those that follow a mishap go last, so healthy work is done first."""

    def __init__(
        self,
        work: Work[Any, Any],
        blocks: Sequence[Block],
        commit: Callable[[Any], object],
        timeout: float | None,
    ) -> None:
        self._work, self.commit, self._timeout = work, commit, timeout
        self._causes: set[str] = set()
        self.waiting = deque(self._attempt(block, searching=False) for block in blocks)

    def recover(self, attempt: Attempt, mishap: Mishap) -> None:
        """Split the block. A single cell is tried again, or else fails."""
        again = replace(attempt, deaths=attempt.deaths + 1)
        # Nodes come and go, so a lost worker puts its block under suspicion only if that keeps happening.
        if mishap.lost and again.deaths < TRIES:
            self.waiting.appendleft(again)
            return
        if mishap.cause not in self._causes:
            self._causes.add(mishap.cause)
            log.warning("A trial %s. Its cells will be tried in smaller groups.", mishap.cause)
        if parts := attempt.block.split():
            self.waiting.extend(self._attempt(part, searching=mishap.hung) for part in parts)
        elif mishap.hung or again.deaths >= TRIES:
            self.commit(self._work.fail(attempt.block, f"The fit {mishap.cause}."))
        else:
            self.waiting.append(again)

    def _attempt(self, block: Block, searching: bool) -> Attempt:
        patience = STALL_SECONDS if self._timeout is None else self._timeout
        if searching and block.split():
            patience = min(patience, max(SEARCH_SECONDS, SLACK * block.seconds))
        elif self._timeout is not None and block.split():
            patience = max(patience, SLACK * block.seconds)
        return Attempt(block, Limits(stalled=patience) if self._timeout is None else Limits(seconds=patience))
