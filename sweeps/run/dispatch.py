"""The driver's bookkeeping: which block to offer next, and what to do when its trial ends."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import cloudpickle

from sweeps.errors import SweepError
from sweeps.run.backlog import Attempt, Backlog, Limits, Mishap
from sweeps.run.guard import read_reply
from sweeps.run.resources import Nodes

log = logging.getLogger(__name__)

# Workers lost in a row, for each core, before any began a trial. Past this, none ever will.
FALSE_STARTS = 5

# How long trials may wait for a worker, or overrun their estimate tenfold, before the user is told.
IDLE_SECONDS, OVERRUN_SECONDS = 20.0, 60.0

Reply = bytes | Mishap | SweepError


@dataclass(frozen=True)
class Order:
    """What a worker is told. The block is pickled, as its class may arrive only with the shipment."""

    block: bytes
    limits: Limits
    memory: int


class Dispatcher:
    """Keeps as many trials open as there are cores to run them. Trials are known by their ids."""

    def __init__(self, backlog: Backlog, survey: Callable[[], Nodes], workers: int | None) -> None:
        self._backlog, self._survey, self._workers = backlog, survey, workers
        self._nodes = survey()
        self._surveyed = self._active = time.monotonic()
        self._open: dict[str, Attempt] = {}
        self._started: dict[str, float] = {}
        self._replies: deque[tuple[Attempt, Reply]] = deque()
        self._false_starts = 0
        self._told: set[str] = set()
        self._most = max(attempt.block.memory for attempt in backlog.waiting)
        backlog.waiting = deque(sorted(backlog.waiting, key=lambda attempt: -self._memory(attempt)))

    @property
    def finished(self) -> bool:
        return not (self._backlog.waiting or self._open or self._replies)

    def offer(self, trial: str) -> Order | None:
        # Trials that no core is free for are what makes an autoscaler add nodes, and what new nodes start on.
        limit = self._workers or self._nodes.cpus + max(8, self._nodes.cpus // 4)
        if len(self._open) >= limit or not self._backlog.waiting:
            return None
        attempt = self._open[trial] = self._backlog.waiting.popleft()
        return Order(cloudpickle.dumps(attempt.block), attempt.limits, self._memory(attempt))

    def started(self, trial: str) -> None:
        self._started[trial] = time.monotonic()
        self._false_starts = 0

    def replied(self, trial: str, reply: Reply) -> None:
        del self._started[trial]
        self._active = time.monotonic()
        self._replies.append((self._open.pop(trial), reply))

    def lost(self, trial: str, reason: str) -> None:
        """The worker or its node has gone. A block that had not begun is blameless."""
        attempt = self._open.pop(trial)
        if self._started.pop(trial, None) is not None:
            self._replies.append((attempt, Mishap("lost its worker or node", lost=True)))
            return
        self._backlog.waiting.appendleft(attempt)
        self._false_starts += 1
        if self._false_starts > FALSE_STARTS * max(1, self._nodes.cpus):
            problem = SweepError(f"Ray's workers do not start. Is ssr-sweeps on every node? {reason}")
            self._replies.append((attempt, problem))

    def all_lost(self, reason: str) -> None:
        for trial in list(self._open):
            self.lost(trial, reason)

    def settle(self) -> None:
        """Commit what has arrived. This is apart from `replied`, where Tune would swallow an exception."""
        while self._replies:
            attempt, reply = self._replies.popleft()
            if isinstance(reply, SweepError):
                raise reply
            if isinstance(reply, Mishap):
                self._backlog.recover(attempt, reply)
            else:
                self._backlog.commit(read_reply(reply))
        if (now := time.monotonic()) > self._surveyed + 1:
            self._nodes, self._surveyed = self._survey(), now
            self._explain_delay(now)

    def _memory(self, attempt: Attempt) -> int:
        return self._nodes.request(attempt.block.memory, self._most)

    def _explain_delay(self, now: float) -> None:
        if self._started:
            self._active = now
        elif now > self._active + IDLE_SECONDS:
            self._tell(
                "Waiting for a worker. After an install, the first ones compile the solvers. "
                "On a cluster, `ray status` shows the free CPUs and memory."
            )
        for trial, start in self._started.items():
            attempt = self._open[trial]
            if (
                math.isinf(attempt.limits.seconds)
                and now > start + OVERRUN_SECONDS + 10 * attempt.block.seconds
            ):
                self._tell("A trial is far slower than estimated. If a fit may never end, set a timeout.")

    def _tell(self, notice: str) -> None:
        if notice not in self._told:
            self._told.add(notice)
            log.warning(notice)
