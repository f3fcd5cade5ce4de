"""Where trials run: in this process, or as Ray Tune trials on this machine or on a cluster."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from sweeps.errors import SweepError
from sweeps.run import allotment
from sweeps.run.protocol import Block, Work

B = TypeVar("B", bound=Block)
Outcome = TypeVar("Outcome")

EXECUTORS = ("ray", "serial", "auto")

# What starting and stopping a local Ray costs. `auto` has to save more than this.
RAY_START_SECONDS = 3.0

# A cluster may grow during a sweep, so plan for a large one whatever its size now.
CLUSTER_CORES = 256


def capacity(executor: str = "ray", address: str | None = None, workers: int | None = None) -> int:
    """The number of cores to plan for. Ray is not started."""
    if executor not in EXECUTORS:
        raise SweepError(f"There is no executor {executor!r}. Choose from {', '.join(EXECUTORS)}.")
    if workers is not None and workers < 1:
        raise SweepError(f"The number of workers must be at least 1, not {workers}.")
    if executor == "serial":
        if address is not None:
            raise SweepError("The serial executor runs in this process. Drop the address, or use 'ray'.")
        return 1
    if address is not None:
        return workers or CLUSTER_CORES
    return min(workers or allotment.cpus(), allotment.cpus())


def head_start(executor: str, address: str | None) -> AbstractContextManager[object]:
    """A context in which a spare core loads a local Ray's worker, while the caller loads its sweep."""
    if executor != "ray" or address is not None or not hasattr(os, "fork") or allotment.cpus() == 1:
        return nullcontext()
    from sweeps.run.session import open_nursery

    return open_nursery()


def execute(
    work: Work[B, Outcome],
    blocks: Sequence[B],
    commit: Callable[[Outcome], object],
    *,
    executor: str = "ray",
    address: str | None = None,
    workers: int | None = None,
    timeout: float | None = None,
) -> None:
    """Run the blocks, and call `commit` in this thread with each outcome. Every cell arrives once.

    A block that hangs or kills its process is split, and arrives in parts. `timeout` is the most
    seconds that a single cell may take. An exception from `commit` stops the run, and propagates.
    """
    cores = capacity(executor, address, workers)
    if timeout is not None and not timeout > 0:
        raise SweepError(f"The timeout must be a positive number of seconds, not {timeout}.")
    if not blocks:
        return
    if executor == "auto":
        executor = "ray" if address is not None or _repays_ray(blocks, cores) else "serial"
    if not hasattr(os, "fork") and (executor == "ray" or timeout is not None):
        raise SweepError("Ray and timeouts need Linux, macOS or WSL. Here, use the serial executor.")

    # Imported late: a finished sweep needs none of this.
    from sweeps.run import session
    from sweeps.run.backlog import Backlog
    from sweeps.run.serial import run_serially

    if executor == "serial":
        run_serially(work, blocks, commit, timeout)
        return
    with session.prepared(address) as place:
        with session.collector_paused():
            from sweeps.run.tune import run_on_tune

        run_on_tune(
            work, Backlog(work, blocks, commit, timeout), place, cores if address is None else workers
        )


def _repays_ray(blocks: Sequence[Block], cores: int) -> bool:
    serial = sum(block.seconds for block in blocks)
    parallel = max(serial / cores, *(block.seconds for block in blocks))
    return hasattr(os, "fork") and serial - parallel > RAY_START_SECONDS
