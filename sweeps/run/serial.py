"""The executor that needs no Ray: one block after another, on one core."""

from contextlib import closing

import cloudpickle
from threadpoolctl import threadpool_limits

from sweeps.run.backlog import Backlog
from sweeps.run.guard import Guard


def run_serially(backlog: Backlog) -> None:
    """Run in this process, where debuggers and profilers work."""
    # One thread, as on a worker, so that both executors add numbers in the same order.
    with threadpool_limits(1):
        while attempt := backlog.next(cores=1):
            backlog.settle(attempt, backlog.work.run(attempt.block))


def run_guarded(backlog: Backlog) -> None:
    """Run in a child of this process, so that a crash or a hang costs only its cells."""
    with closing(Guard(backlog.work)) as guard:
        while attempt := backlog.next(cores=1):
            backlog.settle(attempt, guard.run(cloudpickle.dumps(attempt.block), attempt.limits))
