"""Cutting the missing cells into blocks of similar cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Self

import numpy as np

from ssrmodels.core.grid import Grid
from sweeps.plan.definition import Definition
from sweeps.spec.samples import Arrays

# A trial costs Tune some milliseconds, and a killed one loses its work.
_LEAST_SECONDS, _MOST_SECONDS = 0.5, 10.0
# Enough that no core idles long at the end, even when the estimates are poor.
_BLOCKS_PER_CORE = 16
# Tune's memory grows with its trials, so a long sweep gets longer blocks instead of more.
_MOST_BLOCKS = 5_000
# Cutting one replication repeats shared work, so it waits until the replication would hold others up.
_PIECES_PER_CORE = 4
_LONGEST_UNCUT_SECONDS = 120.0
# These bound what a trial hands to the driver, and what it holds.
_MOST_CELLS = 100_000
_MOST_BYTES = 64 << 20
_MOST_PREDICTIONS = 16_000_000
# Drawing a sample, cloning the search and scoring.
_OVERHEAD_SECONDS = 0.002
_SPLIT = 8


@dataclass(frozen=True, eq=False)
class Part:
    """The same cells of one method, on some replications of one data set. Costs are one replication's."""

    dataset: int
    method: int
    replications: np.ndarray
    cells: np.ndarray | range
    fits: int
    seconds: float
    memory: int
    stored_bytes: int

    def split(self) -> list[Self]:
        if len(self.replications) > 1:
            return [replace(self, replications=some) for some in _cut(self.replications, _SPLIT)]
        pieces = _cut(np.asarray(self.cells), _SPLIT) if len(self.cells) > 1 else []
        # The estimate stays, because a piece may have to repeat all the work that its cells shared.
        return [replace(self, cells=some) for some in pieces]


@dataclass(frozen=True, eq=False)
class Block:
    """One trial's work."""

    parts: tuple[Part, ...]

    @property
    def seconds(self) -> float:
        return sum(part.seconds * len(part.replications) for part in self.parts)

    @property
    def memory(self) -> int:
        return max(part.memory for part in self.parts)

    @property
    def n_cells(self) -> int:
        return sum(len(part.cells) * len(part.replications) for part in self.parts)

    @property
    def fits(self) -> int:
        return sum(part.fits * len(part.replications) for part in self.parts)

    def split(self) -> Sequence[Self]:
        if len(self.parts) == 1:
            return [replace(self, parts=(part,)) for part in self.parts[0].split()]
        groups = _cut(np.arange(len(self.parts)), _SPLIT)
        return [replace(self, parts=self.parts[group[0] : group[-1] + 1]) for group in groups]


def plan(definition: Definition, done: np.ndarray, cores: int) -> list[Block]:
    """Blocks of the cells that are not `done`, which flags each cell."""
    parts = _missing_parts(definition, done)
    total = sum(part.seconds * len(part.replications) for part in parts)
    target = max(min(total / (cores * _BLOCKS_PER_CORE), _MOST_SECONDS), _LEAST_SECONDS, total / _MOST_BLOCKS)
    share = total / (cores * _PIECES_PER_CORE) if cores > 1 else total
    longest = max(min(share, _LONGEST_UNCUT_SECONDS), target)
    pieces = [
        replace(piece, replications=some)
        for part in parts
        for piece in _across_grid(definition, part, longest, cores)
        for some in _cut(piece.replications, ceil(len(piece.replications) / _room(piece, target)))
    ]
    # By replication, so that an unfinished run compares the methods on the same samples; then the longest
    # first, so that short ones fill the gaps at the end.
    pieces.sort(key=lambda piece: (piece.replications[0], -piece.seconds))
    blocks = list(_packed(pieces, target))
    if cores == 1:
        return blocks
    return blocks[:-cores] + [piece for block in blocks[-cores:] for piece in _tapered(block)]


def _tapered(block: Block) -> Sequence[Block]:
    """One of the last blocks, cut between its replications, so that the cores finish together."""
    several = len(block.parts) > 1 or len(block.parts[0].replications) > 1
    return block.split() if several and block.seconds > 4 * _LEAST_SECONDS else [block]


def _missing_parts(definition: Definition, done: np.ndarray) -> list[Part]:
    """Replications that lack the same cells share a part."""
    parts = []
    for m, method in enumerate(definition.methods):
        search = method.search()
        for d, sample in enumerate(definition.first):
            flags = definition.layout.view(done, d, m)
            started = flags.any(axis=1)
            wanted: list[tuple[Any, Any]] = [(np.flatnonzero(~started), range(method.grid.size))]
            alike: dict[bytes, list[int]] = {}
            for replication in np.flatnonzero(started & ~flags.all(axis=1)):
                alike.setdefault(np.packbits(flags[replication]).tobytes(), []).append(int(replication))
            wanted += [(np.array(same), np.flatnonzero(~flags[same[0]])) for same in alike.values()]
            parts += [_priced(d, m, some, cells, search, sample) for some, cells in wanted if len(some)]
    return parts


def _priced(
    dataset: int, method: int, replications: np.ndarray, cells: Any, search: Any, sample: Arrays
) -> Part:
    load = search.workload(sample.n_labelled, sample.n_unlabelled, sample.X.shape[1], n_cells=len(cells))
    memory = load.memory + 24 * len(cells) * len(sample.y_test) + 2 * (sample.X.nbytes + sample.X_test.nbytes)
    stored = 32 * len(sample.y_test) + 16 * len(sample.y)
    return Part(
        dataset, method, replications, cells, load.fits, load.seconds + _OVERHEAD_SECONDS, int(memory), stored
    )


def _across_grid(definition: Definition, part: Part, longest: float, cores: int) -> list[Part]:
    """One replication's cells in as many pieces as its time and memory call for."""
    method, sample = definition.methods[part.method], definition.first[part.dataset]
    most_cells = max(1, min(_MOST_CELLS, _MOST_PREDICTIONS // len(sample.y_test)))
    if part.seconds <= longest and len(part.cells) <= most_cells:
        return [part]
    search, paths = method.search(), _paths(method.grid, part.cells)

    def pieces(count: int) -> list[Part]:
        # The least regularised paths are the slowest by far, so they are dealt out in turn, and go first.
        hands = (paths[::-1][start::count] for start in range(min(count, len(paths))))
        groups = (np.sort(hand[hand >= 0]) for hand in hands)
        cut = (cells for group in groups for cells in _cut(group, ceil(len(group) / most_cells)))
        return [_priced(part.dataset, part.method, part.replications, c, search, sample) for c in cut]

    count = ceil(part.seconds / longest)
    found = pieces(count)
    # Where the pieces repeat much, such as a pilot's tuning, there are no more of them than cores.
    while count > cores and sum(piece.seconds for piece in found) > 1.2 * part.seconds:
        count = max(cores, count // 2)
        found = pieces(count)
    return found


def _paths(grid: Grid, cells: np.ndarray | range) -> np.ndarray:
    """The grid's paths that hold any of `cells`, with -1 in place of the others."""
    paths = np.argsort(number := grid.path_of(np.arange(grid.size)), kind="stable").reshape(
        number.max() + 1, -1
    )
    wanted = np.isin(paths, cells)
    return np.where(wanted, paths, -1)[wanted.any(axis=1)]


def _room(part: Part, target: float) -> int:
    """How many replications of a part fill a block."""
    return max(1, int(1 / _fullness(part, target)))


def _fullness(part: Part, target: float) -> float:
    return max(part.seconds / target, len(part.cells) / _MOST_CELLS, part.stored_bytes / _MOST_BYTES)


def _packed(parts: Sequence[Part], target: float) -> Iterator[Block]:
    held: list[Part] = []
    full = 0.0
    for part in parts:
        more = _fullness(part, target) * len(part.replications)
        if held and full + more > 1.25:
            yield Block(tuple(held))
            held, full = [], 0.0
        held.append(part)
        full += more
    if held:
        yield Block(tuple(held))


def _cut(values: np.ndarray, count: int) -> list[np.ndarray]:
    return np.array_split(values, min(count, len(values)))
