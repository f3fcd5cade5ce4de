"""Co-training of two nearest-neighbour regressors (Zhou and Li 2007)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numba import boolean
from numba.extending import intrinsic
from sklearn.utils import check_random_state

from ssrmodels.core import limits
from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import compiled, inner
from ssrmodels.core.model import Model
from ssrmodels.core.parameters import Parameter
from ssrmodels.core.splits import Fits, Splits

_MOST_IN_PLAY = 12_000
_ENTRIES_AT_ONCE = 1 << 18
# Distances or gains closer than this share are ties, and the earlier row wins whatever rounding says.
_TIE = 1e-9


class COREG(Model):
    """The mean of two `n_neighbors`-nearest-neighbour regressors, of Minkowski orders 2 and 5.

    In each of at most `max_iter` rounds, each labels a pool of unlabelled rows. It finds the one that would most
    lower its squared error on that row's labelled neighbours, and hands it to the other. The pool is the first
    `pool_size` rows not yet taken, in an order shuffled by `random_state`.

    Parameters:
        n_neighbors: how many neighbours each regressor averages.
        pool_size: how many unlabelled rows each round looks at.
        max_iter: the most rounds. At 0 the unlabelled rows count for nothing.
        random_state: the seed of the order in which rows enter the pool.

    After `fit`: `n_iter_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "n_neighbors": Parameter(+1, (2, 3, 5), integer=True),
        "max_iter": Parameter(-1, (0, 1, 2, 4, 8, 16, 32, 64, 100), path=True, integer=True, closed=True),
        "pool_size": Parameter(integer=True),
    }
    semi_supervised: ClassVar[bool] = True
    most_rows = 2_000_000

    def __init__(
        self, n_neighbors: int = 3, pool_size: int = 100, max_iter: int = 100, random_state: int | None = 0
    ) -> None:
        self.n_neighbors, self.pool_size = n_neighbors, pool_size
        self.max_iter, self.random_state = max_iter, random_state

    def memory(self, rows: int) -> int:
        return 20 * min(rows, _MOST_IN_PLAY) ** 2

    def seconds(self, labelled: int, unlabelled: int, features: int) -> float:
        pooled = min(unlabelled, 300)
        return 1.5e-5 + 2e-7 * pooled + (2e-10 + 1e-12 * features) * (labelled + pooled) ** 2

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        queue = splits.shared(
            ("queue", self.random_state),
            lambda: check_random_state(self.random_state).permutation(np.flatnonzero(splits.unlabelled)),
        )
        stops, cell_stop = np.unique(np.minimum(np.ravel(self.max_iter), len(queue) + 1), return_inverse=True)
        # No other unlabelled row can reach the pool.
        rows = np.concatenate([splits.labelled, queue[: self.pool_size + 2 * stops[-1]]])
        limits.require(
            "COREG, counting labels and pooled rows,", len(rows), _MOST_IN_PLAY, self.memory(len(rows))
        )
        X = splits.X[rows]
        unit = float(np.ptp(X, axis=0).max()) or 1.0
        distances = splits.shared(("powers", self.random_state, len(rows)), lambda: _distances(X, X, unit))

        held_out, pool = np.empty((cells, len(splits.labelled))), np.arange(len(splits.labelled), len(rows))
        for split, (y, weight) in enumerate(zip(splits.y[:, rows], splits.weight[:, rows], strict=True)):
            (train,), (held,) = weight.nonzero(), (splits.fold == split).nonzero()
            k, known = min(self.n_neighbors, len(train)), y[train]
            members, labels = np.zeros((2, len(rows)), dtype=np.intp), np.array([y, y])
            members[:, : len(train)] = train
            counts = np.empty((len(stops), 2), dtype=np.intp)
            near, reach = np.zeros((2, len(rows), k), dtype=np.intp), np.full((2, len(rows), k), np.inf)
            least = _TIE * (known.max() - known.min()) ** 2 / 1000
            memory = near, reach, np.full((2, 3, len(rows)), np.inf), np.empty((2, 2), dtype=np.intp)
            rounds = _co_train(
                distances,
                members,
                labels,
                len(train),
                pool.copy(),
                self.pool_size,
                stops,
                least,
                counts,
                *memory,
            )
            learners = _Learners(X, unit, k, members, labels, counts, cell_stop)
            if len(held):
                held_out[:, held] = learners.at(distances.take(held, axis=1))
        return Fits(held_out, learners, attributes={"n_iter_": rounds})


@dataclass(frozen=True, eq=False)
class _Learners:
    """Learner j knows the rows members[j, :counts[stop, j]] at each stop. `labels` is indexed by row."""

    X: Floats
    unit: float
    k: int
    members: Integers
    labels: Floats
    counts: Integers
    cell_stop: Integers

    def __call__(self, X: Floats) -> Floats:
        step = max(1, _ENTRIES_AT_ONCE // len(self.X))
        parts = (_distances(X[start : start + step], self.X, self.unit) for start in range(0, len(X), step))
        return np.hstack([self.at(part) for part in parts])

    def at(self, distances: Floats) -> Floats:
        out = np.zeros((len(self.counts), distances.shape[1]))
        # Copies, because Numba would compile anew for the read-only arrays that Ray hands out.
        learnt = (np.array(array) for array in (self.members, self.labels, self.counts))
        _predict(distances, *learnt, np.empty(self.k, dtype=np.intp), np.empty(self.k), out)
        return out[self.cell_stop]


def _distances(A: Floats, B: Floats, unit: float) -> Floats:
    """Σ|a - b|² and Σ|a - b|⁵, which rank rows as the Minkowski distances do. `unit` averts overflow."""
    out = np.zeros((2, len(A), len(B)))
    _add_powers(np.divide(A, unit, order="C"), np.divide(B.T, unit, order="C"), out)
    return out


@compiled
def _add_powers(A: Floats, features: Floats, out: Floats) -> None:
    for i in range(len(A)):
        second, fifth = out[0, i], out[1, i]
        for f in range(A.shape[1]):
            value, column = A[i, f], features[f]
            for j in range(len(column)):
                gap = abs(column[j] - value)
                second[j] += gap * gap
                fifth[j] += gap * (gap * gap) ** 2


@inner
def _offer(near: Integers, reach: Floats, row: int, distance: float) -> None:
    """Put a row into a sorted list of neighbours, in place of the last."""
    place = len(near) - 1
    while place > 0 and distance < reach[place - 1] * (1 - _TIE):
        near[place], reach[place] = near[place - 1], reach[place - 1]
        place -= 1
    near[place], reach[place] = row, distance


@inner
def _mean(labels: Floats, near: Integers) -> float:
    total = 0.0
    for i in range(len(near)):
        total += labels[np.uintp(near[i])]
    return total / len(near)


@intrinsic
def _trailing_zeros(_: Any, mask: Any) -> Any:
    return mask(mask), lambda context, builder, _, values: builder.cttz(
        values[0], context.get_constant(boolean, 0)
    )


@inner
def _teach(distances: Floats, labels: Floats, near: Integers, reach: Floats, state: Floats, row: int) -> None:
    """Give one learner a labelled row, and bring every row's neighbours and `state` up to date.

    That is its prediction, the distance that would displace its last neighbour, and that neighbour's label.
    """
    own, fitted, furthest, last = distances[row], state[0], state[1], state[2]
    for start in range(0, len(own), 64):
        # A mask spares a mispredicted branch at each row that gains a neighbour.
        some, limits, mask = own[start : start + 64], furthest[start : start + 64], np.uint64(0)
        for n in range(len(some)):
            mask |= np.uint64(some[n] < limits[n]) << np.uint64(n)
        while mask:
            i = np.uintp(start + _trailing_zeros(mask))  # type: ignore[call-arg]
            mask &= mask - np.uint64(1)
            _offer(near[i], reach[i], row, own[i])
            fitted[i], furthest[i] = _mean(labels, near[i]), reach[i, -1] * (1 - _TIE)
            last[i] = labels[near[i, -1]]


@inner
def _best(labels: Floats, near: Integers, reach: Floats, state: Floats, pool: Integers, least: float) -> int:
    """The position in the pool of the row that most lowers its neighbours' squared error, or -1."""
    k, best, most = near.shape[1], -1, 0.0
    fitted, furthest, last, share = state[0], state[1], state[2], 1 / k
    for position in range(len(pool)):
        row, gain = np.uintp(pool[position]), 0.0
        for n in range(k):
            i = np.uintp(near[row, n])
            # The row changes a neighbour's prediction only by displacing that one's own last neighbour.
            displaces = reach[row, n] < furthest[i]
            change = displaces * (fitted[row] - last[i]) * share
            gain += change * (2 * (labels[i] - fitted[i]) - change)
        if gain > most + least:
            best, most = position, gain
    return best


@compiled
def _co_train(
    distances: Floats,
    members: Integers,
    labels: Floats,
    known: int,
    queue: Integers,
    pool_size: int,
    stops: Integers,
    least: float,
    counts: Integers,
    near: Integers,
    reach: Floats,
    state: Floats,
    tally: Integers,
) -> int:
    """Extend `members` and `labels`, note their `counts` after each of `stops` rounds, and return the rounds run."""
    size, gift = tally[0], tally[1]
    for j in range(2):
        size[j] = known
        for n in range(known if len(queue) and stops[-1] else 0):
            _teach(distances[j], labels[j], near[j], reach[j], state[j], members[j, n])
    rounds, taken, going = 0, 0, True
    for stop in range(len(stops)):
        while going and rounds < stops[stop]:
            end = min(taken + pool_size, len(queue))
            for j in range(2):
                best = _best(labels[j], near[j], reach[j], state[j], queue[taken:end], least)
                gift[1 - j] = -1 if best < 0 else queue[taken + best]
                if best >= 0:
                    labels[1 - j, gift[1 - j]] = state[j, 0, gift[1 - j]]
                    for position in range(taken + best, taken, -1):
                        queue[position] = queue[position - 1]
                    taken += 1
            rounds, going = rounds + 1, max(gift[0], gift[1]) >= 0
            for j in range(2):
                if gift[j] >= 0:
                    members[j, size[j]] = gift[j]
                    size[j] += 1
                    _teach(distances[j], labels[j], near[j], reach[j], state[j], gift[j])
        counts[stop, 0], counts[stop, 1] = size[0], size[1]
    return rounds


@compiled
def _predict(
    distances: Floats,
    members: Integers,
    labels: Floats,
    counts: Integers,
    near: Integers,
    reach: Floats,
    out: Floats,
) -> None:
    for j in range(2):
        for i in range(distances.shape[1]):
            for n in range(len(near)):
                near[n], reach[n] = members[j, n], np.inf
            seen = 0
            for stop in range(len(counts)):
                for n in range(seen, counts[stop, j]):
                    if distances[j, i, members[j, n]] < reach[len(reach) - 1] * (1 - _TIE):
                        _offer(near, reach, members[j, n], distances[j, i, members[j, n]])
                seen = counts[stop, j]
                out[stop, i] += _mean(labels[j], near) / 2
