"""What an executor needs to know of the work it runs."""

from collections.abc import Sequence
from typing import Protocol, Self, TypeVar


class Block(Protocol):
    """One trial's share of a sweep. Small, and picklable."""

    @property
    def seconds(self) -> float:
        """Estimated time on one core."""

    @property
    def memory(self) -> int:
        """Estimated peak bytes, beyond an idle worker's."""

    def split(self) -> Sequence[Self]:
        """Smaller blocks that cover the same cells; none if this is a single cell."""


BlockT_contra = TypeVar("BlockT_contra", bound=Block, contravariant=True)
OutcomeT_co = TypeVar("OutcomeT_co", covariant=True)


class Work(Protocol[BlockT_contra, OutcomeT_co]):
    """All that the trials share, data and methods included. It travels to each node once."""

    @property
    def script(self) -> str | None:
        """The user's script, whose folder goes to a cluster's nodes."""

    @property
    def files(self) -> Sequence[str]:
        """Further files that the trials are known to read."""

    def run(self, block: BlockT_contra) -> OutcomeT_co:
        """Compute a block. A fit that raises comes back as a failed cell, not as an exception."""

    def fail(self, block: BlockT_contra, error: str) -> OutcomeT_co:
        """Mark every cell of a block as failed, without running any of the user's code."""
