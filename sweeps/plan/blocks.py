"""Cutting cells into blocks as they are asked for, at sizes that follow the times measured so far."""

import heapq
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, sqrt
from typing import Any, Self

import numpy as np

from sweeps.plan.definition import Definition

# A trial costs Tune some milliseconds, and a killed one loses its work.
_LEAST_SECONDS, _MOST_SECONDS = 0.5, 10.0
# What a trial may cost the driver. Trials grow with the cluster, so that one driver keeps up.
_DRIVER_SECONDS = 0.05
_BLOCKS_PER_CORE = 16
# A long sweep gets longer blocks instead of more, and so a bounded number of files.
_MOST_BLOCKS = 5_000
# Cutting one replication repeats shared work, so it waits until the replication would hold others up.
_LONGEST_UNCUT_SECONDS = 120.0
# These bound what a trial holds. Only trials that a large cluster makes long have more than the first.
_USUAL_CELLS, _MOST_CELLS = 100_000, 750_000
_MOST_BYTES = 64 << 20
_MOST_PREDICTIONS = 16_000_000
# Cloning the search, and scoring.
_OVERHEAD_SECONDS = 0.002
_SPLIT = 8


@dataclass(frozen=True, eq=False)
class Part:
    """The same cells of one method, on some replications of one data set. Costs are one replication's.

    With no cells, the samples are only drawn. `rate` is the measured time over the estimated `seconds`.
    """

    dataset: int
    method: int
    replications: np.ndarray
    cells: np.ndarray | range
    fits: int = 0
    seconds: float = 0.0
    memory: int = 0
    stored_bytes: int = 0
    rate: float = 1.0

    @property
    def n_cells(self) -> int:
        return len(self.cells) * len(self.replications)

    @property
    def all_seconds(self) -> float:
        return self.seconds * self.rate * len(self.replications)

    def split(self) -> list[Self]:
        if len(self.replications) > 1:
            return [replace(self, replications=some) for some in _cut(self.replications, _SPLIT)]
        pieces = _cut(np.asarray(self.cells), _SPLIT) if len(self.cells) > 1 else []
        # The estimate stays, because a piece may have to repeat all the work that its cells shared.
        return [replace(self, cells=some) for some in pieces]


@dataclass(frozen=True, eq=False)
class Block:
    """One trial's work. `names` are the sweep's data sets and methods. A `witness` block stores nothing.

    Its files get the `learned` columns. With `direct`, it writes them itself if it can reach the output.
    """

    parts: tuple[Part, ...]
    names: tuple[Sequence[str], Sequence[str]]
    witness: bool = False
    learned: tuple[str, ...] = ()
    direct: bool = False

    @property
    def seconds(self) -> float:
        return sum(part.all_seconds for part in self.parts)

    @property
    def memory(self) -> int:
        return max(part.memory for part in self.parts)

    @property
    def n_cells(self) -> int:
        return sum(part.n_cells for part in self.parts)

    @property
    def config(self) -> dict[str, Any]:
        parts = [part for part in self.parts if len(part.cells)]
        return {
            "task": "check" if self.witness else "compute",
            "dataset": ", ".join(dict.fromkeys(self.names[0][part.dataset] for part in self.parts)),
            "method": ", ".join(dict.fromkeys(self.names[1][part.method] for part in parts)),
            "replications": _span(part.replications for part in self.parts),
            "grid": _span(part.cells for part in parts),
        }

    def split(self) -> Sequence[Self]:
        if len(self.parts) == 1:
            return [replace(self, parts=(part,)) for part in self.parts[0].split()]
        groups = _cut(np.arange(len(self.parts)), _SPLIT)
        return [replace(self, parts=self.parts[group[0] : group[-1] + 1]) for group in groups]


def missing_parts(definition: Definition, state: np.ndarray) -> list[Part]:
    """The cells whose `state` is 0. Replications that lack the same cells share a part."""
    parts = []
    for d, m in np.ndindex(definition.layout.first_unit.shape):
        stored = definition.layout.view(state, d, m)
        started = stored.any(axis=1)
        wanted: list[tuple[Any, Any]] = [(np.flatnonzero(~started), range(stored.shape[1]))]
        alike: dict[bytes, list[int]] = {}
        for replication in np.flatnonzero(started & ~stored.all(axis=1)):
            alike.setdefault(np.packbits(stored[replication]).tobytes(), []).append(int(replication))
        wanted += [(np.array(same), np.flatnonzero(stored[same[0]] == 0)) for same in alike.values()]
        parts += [priced(definition, d, m, some, cells) for some, cells in wanted if len(some)]
    return parts


def priced(definition: Definition, dataset: int, method: int, replications: Any, cells: Any) -> Part:
    probe = definition.probes[dataset]
    sample, search = probe.first, definition.methods[method].example
    load = search.workload(sample.n_labelled, sample.n_unlabelled, sample.X.shape[1], n_cells=len(cells))
    memory = load.memory + 24 * len(cells) * len(sample.y_test) + 16 * (sample.X.size + sample.X_test.size)
    seconds, stored = (
        load.seconds + probe.seconds + _OVERHEAD_SECONDS,
        32 * len(sample.y_test) + 24 * len(sample.y),
    )
    return Part(dataset, method, np.asarray(replications), cells, load.fits, seconds, int(memory), stored)


class Clock:
    """The seconds that cells have taken, by data set and method, beside what they were estimated to take."""

    def __init__(self, definition: Definition) -> None:
        shape, sizes = definition.layout.first_unit.shape, definition.layout.sizes
        whole = [priced(definition, d, m, [0], range(sizes[m])).seconds for d, m in np.ndindex(shape)]
        self.estimates = np.reshape(whole, shape) / sizes
        self._cells, self._seconds = np.zeros((2, *shape))

    def add(self, dataset: Any, method: Any, cells: Any, seconds: Any) -> None:
        np.add.at(self._cells, (dataset, method), cells)
        np.add.at(self._seconds, (dataset, method), seconds)

    @property
    def measured(self) -> np.ndarray:
        """Flags the methods that have been timed on any data set."""
        return self._seconds.any(axis=0)

    def rates(self) -> np.ndarray:
        """Measured over estimated time. A pair that is yet to be timed takes its method's."""
        expected = self._cells * self.estimates + 1e-300
        of_method = np.where(self.measured, self._seconds.sum(axis=0) / expected.sum(axis=0), 1.0)
        return np.where(self._seconds > 0, self._seconds / expected, of_method)


class Schedule:
    """Hands out the parts by replication, so that an unfinished run compares methods on the same samples.

    A `wary` one gives little of a method at a time until it has been timed, as an estimate can be far out.
    """

    def __init__(
        self, definition: Definition, parts: Iterable[Part], clock: Clock, wary: bool = False
    ) -> None:
        self._definition, self._clock, self._wary = definition, clock, wary
        self._queue: list[tuple[int, float, int, Part]] = []
        self._order = itertools.count()
        self._left = np.zeros_like(clock.estimates)
        self._cores, self._drawing = 1, 0.0
        for part in parts:
            # One part of each method leads, since no time can be forecast until all have been timed.
            self._push(part, leads=not (clock.measured[part.method] or self._left[:, part.method].any()))
            self._left[part.dataset, part.method] += part.n_cells
            self._drawing += 0 if len(part.cells) else part.all_seconds
        self._all = self._left.copy()
        self.n_cells = int(self._all.sum())

    def seconds(self) -> float:
        """On one core, of all that has not arrived."""
        return float((self._left * self._clock.estimates * self._clock.rates()).sum()) + self._drawing

    def time_left(self) -> float | None:
        """None until every method that has cells left has been timed."""
        return None if self._left[:, ~self._clock.measured].any() else self.seconds() / self._cores

    def arrived(self, dataset: int, method: int, cells: int, seconds: float | None) -> None:
        self._left[dataset, method] -= cells
        if seconds is not None:
            self._clock.add(dataset, method, cells, seconds)

    def take(self, cores: int) -> Block | None:
        if not self._queue:
            return None
        self._cores, rates, timed = cores, self._clock.rates(), self._clock.measured
        left, total = self.seconds(), float((self._all * self._clock.estimates * rates).sum()) + self._drawing
        least = max(_LEAST_SECONDS, min(cores * _DRIVER_SECONDS, sqrt(total * _DRIVER_SECONDS)))
        usual = max(min(total / (cores * _BLOCKS_PER_CORE), _MOST_SECONDS), total / _MOST_BLOCKS)
        # Blocks shrink towards the end, so that the cores finish together.
        share = left / (2 * cores) if cores > 1 else inf
        target, most_cells = (
            max(min(usual, share), least),
            _MOST_CELLS if least > _MOST_SECONDS else _USUAL_CELLS,
        )

        held: list[Part] = []
        room = 1.0
        while self._queue:
            part = self._queue[0][-1]
            untimed = self._wary and not timed[part.method]
            part = replace(part, rate=float(rates[part.dataset, part.method]) if len(part.cells) else 1.0)
            each = max(
                part.seconds * part.rate / target,
                len(part.cells) / most_cells,
                part.stored_bytes / _MOST_BYTES,
            )
            if held and (each > room or untimed):
                break
            heapq.heappop(self._queue)
            count = 1 if untimed else max(1, int(room / each))
            if len(part.replications) > count:
                self._push(replace(part, replications=part.replications[count:]))
            longest = min(share if untimed else max(share, least), max(_LONGEST_UNCUT_SECONDS, target))
            part, *rest = self._across_grid(
                replace(part, replications=part.replications[:count]), longest, cores
            )
            for piece in rest:
                self._push(piece)
            held.append(part)
            room -= 1 if untimed or rest else each * len(part.replications)
        return Block(tuple(held), (self._definition.layout.datasets, self._definition.layout.methods))

    def _push(self, part: Part, leads: bool = False) -> None:
        # The longest first, so that short ones fill the gaps.
        turn = -1 if leads else int(part.replications[0])
        heapq.heappush(self._queue, (turn, -part.seconds, next(self._order), part))

    def _across_grid(self, part: Part, longest: float, cores: int) -> list[Part]:
        """One replication's cells, in as many pieces as its time and memory call for."""
        definition, seconds = self._definition, part.seconds * part.rate
        most_cells = max(
            1, min(_USUAL_CELLS, _MOST_PREDICTIONS // len(definition.probes[part.dataset].first.y_test))
        )
        if len(part.cells) <= 1 or (seconds <= longest and len(part.cells) <= most_cells):
            return [part]

        def piece(cells: np.ndarray) -> Part:
            return replace(
                priced(definition, part.dataset, part.method, part.replications, cells), rate=part.rate
            )

        cells = np.asarray(part.cells)
        paths = np.unique(definition.methods[part.method].grid.path_of(cells), return_inverse=True)[1]
        count, shared = ceil(seconds / longest), piece(cells[:1]).seconds - part.seconds / len(cells)
        # A path is cut, or much work such as a pilot's tuning repeated, only to keep a core from idling.
        idle = round(cores * seconds / max(self.seconds(), seconds))
        count = min(count, max(idle, min(int(paths.max()) + 1, int(0.2 * part.seconds / max(shared, 1e-9)))))
        if count <= 1 and len(cells) <= most_cells:
            return [part]
        # The least regularised paths are the slowest by far, so they are dealt out in turn, and go first.
        hands = min(count, int(paths.max()) + 1)
        dealt = [cells[(paths.max() - paths) % hands == hand] for hand in range(hands)]
        cuts = (_cut(hand, max(ceil(count / hands), ceil(len(hand) / most_cells)))[::-1] for hand in dealt)
        return [piece(some) for cut in cuts for some in cut]


def _cut(values: np.ndarray, count: int) -> list[np.ndarray]:
    return np.array_split(values, min(count, len(values)))


def _span(runs: Iterable[Any]) -> str:
    ends = [int(run[at]) for run in runs for at in (0, -1)]
    return "-".join(map(str, sorted({min(ends), max(ends)}))) if ends else ""
