"""Where trials run."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from sweeps.executors.protocol import Block, Work

B = TypeVar("B", bound=Block)
Outcome = TypeVar("Outcome")


def capacity(executor: str = "ray", address: str | None = None, workers: int | None = None) -> int:
    """The number of cores to plan for. Ray is not started."""
    return 1 if executor == "serial" else workers or os.cpu_count() or 1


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
    """Run every block, and call `commit` in this process with each outcome."""
    for block in blocks:
        commit(work.run(block))
