"""The executor that needs no Ray: one block after another, on one core."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from sweeps.run.backlog import Backlog, Mishap
from sweeps.run.guard import Guard, read_reply
from sweeps.run.protocol import Block, Work


def run_serially(
    work: Work[Any, Any], blocks: Sequence[Block], commit: Callable[[Any], object], timeout: float | None
) -> None:
    """Run in this process, where debuggers and profilers work, unless a timeout calls for a guard."""
    if timeout is None:
        # One thread, as on a worker, so that both executors add numbers in the same order.
        with threadpool_limits(1):
            for block in blocks:
                commit(work.run(block))
        return

    backlog = Backlog(work, blocks, commit, timeout)
    with closing(Guard(work)) as guard:
        while backlog.waiting:
            attempt = backlog.waiting.popleft()
            reply = guard.run(cloudpickle.dumps(attempt.block), attempt.limits)
            if isinstance(reply, Mishap):
                backlog.recover(attempt, reply)
            else:
                commit(read_reply(reply))
