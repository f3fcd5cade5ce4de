"""How many trials the nodes can run at once, and how much memory each should ask for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# An idle worker, with its libraries loaded.
WORKER_BYTES = 400 * 2**20

# Tune replaces a worker whenever the request changes, so large requests are rounded up to a power of this.
STEP = 1.25


@dataclass(frozen=True)
class Nodes:
    """The resources of each node that takes trials, under Ray's names."""

    resources: Sequence[Mapping[str, float]]

    @property
    def cpus(self) -> int:
        return sum(int(node["CPU"]) for node in self.resources)

    def request(self, memory: int, most: int) -> int:
        """Bytes to reserve for a block of `memory`, in a sweep whose largest block has `most`.

        All blocks that fit into one core's share of a node ask for the same. An estimate beyond the
        largest node gets that node to itself, where a larger request would wait for ever.
        """
        need = WORKER_BYTES + memory
        share = min((node["memory"] / node["CPU"] for node in self.resources), default=2 * WORKER_BYTES)
        if need <= share:
            return int(min(share, WORKER_BYTES + most))
        rounded = STEP ** math.ceil(math.log(need, STEP))
        return int(min(rounded, max((node["memory"] for node in self.resources), default=rounded)))
