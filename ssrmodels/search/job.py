"""A search's data, cut into rounds: the splits that a model fits in one go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.folds import Fold, group_codes
from ssrmodels.core.rows import take
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.scoring import Criterion, Truth
from ssrmodels.core.selection import is_first
from ssrmodels.core.splits import Splits


@dataclass(frozen=True, eq=False)
class Data:
    """Features, targets with NaN for no label, and perhaps groups and weights.

    `scale` says whether y is scaled, and `pairwise` whether X is a kernel's matrix.
    """

    X: Any
    y: Floats
    groups: np.ndarray | None = None
    weight: Floats | None = None
    scale: bool = False
    pairwise: bool = False
    cores: int = 1

    def splits(
        self, fold: Integers, count: int, final: bool, scaling: Scaling | None = None
    ) -> tuple[Splits, Scaling]:
        """`count` splits, each without the labels of its fold, and by default scaled by those that it has."""
        labelled = np.flatnonzero(~np.isnan(self.y))
        trains = np.zeros((count, len(self.y)), dtype=bool)
        trains[:, labelled] = fold != np.arange(count)[:, None]
        scaling = scaling or self.scaling(trains)
        values = np.where(trains, scaling.apply(self.y[:, None]).T if self.scale else self.y, 0)
        weight = trains.astype(float) if self.weight is None else trains * self.weight
        target = scaling if self.scale else None
        return Splits(self.X, values, weight, labelled, fold, final, self.groups, target, self.cores), scaling

    def scaling(self, trains: Flags) -> Scaling:
        if not self.scale:
            return Scaling(np.zeros(len(trains)), np.ones(len(trains)))
        return Scaling.of(np.where(trains, self.y, 0), axis=1, where=trains, weight=self.weight)

    def of_rows(self, rows: Integers) -> Data:
        groups, weight = (None if each is None else each[rows] for each in (self.groups, self.weight))
        X = take(self.X, rows, rows if self.pairwise else None)
        return Data(X, self.y[rows], groups, weight, self.scale, self.pairwise)


@dataclass(frozen=True, eq=False)
class Round:
    """Splits that are fitted together, and the `places` among all held-out predictions of the rows that they hold out.

    Those that each train on all the rest have `shared` splits. Any other is alone, and trains on `rows`.
    A `final` round ends with the fit on every label.
    """

    places: Integers
    held: Integers
    final: bool
    shared: tuple[Splits, Scaling] | None = None
    rows: Integers | None = None


@dataclass(frozen=True, eq=False)
class Job:
    """The rows that a search sees, which `seen` marks among those it was given, and how they are judged.

    `features` turns new rows into the form of `data.X`. `model_at` makes a cell's estimator from its values.
    """

    data: Data
    seen: Flags
    folds: Sequence[Fold]
    final: bool
    criterion: Criterion
    features: Callable[[Any], Any]
    model_at: Callable[[dict[str, Any]], Any]

    @cached_property
    def held(self) -> tuple[Integers, Integers]:
        """For each held-out prediction, its row and its fold. They are in order of row, and then of fold."""
        rows = np.concatenate([np.empty(0, dtype=np.intp), *(fold.test for fold in self.folds)])
        numbers = np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])
        order = np.argsort(rows, kind="stable")
        return rows[order], numbers[order]

    @cached_property
    def truth(self) -> Truth:
        rows, data = self.held[0], self.data
        draw = np.cumsum(is_first(rows)) - 1 if data.groups is None else group_codes(data.groups[rows])
        weight = None if data.weight is None else data.weight[rows]
        return Truth(data.y[rows], weight, draw if draw.max(initial=0) + 1 < len(rows) else None)

    def by_row(self, values: np.ndarray, missing: float) -> np.ndarray:
        """For each row that the search was given, the value of its first held-out prediction."""
        first = is_first(self.held[0])
        spread = np.full(len(self.seen), missing)
        spread[np.flatnonzero(self.seen)[self.held[0][first]]] = values[first]
        return spread

    @cached_property
    def apart(self) -> list[Round]:
        """A round for each split."""
        return [*map(self._alone, range(len(self.folds))), *self._last(self.final)]

    @cached_property
    def together(self) -> list[Round]:
        """As few rounds as will do: one for K folds, and one for each repeat of them."""
        runs = list(self._runs())
        shared = [run for run in runs if len(run) > 1]
        rounds = [self._alone(run[0]) for run in runs if len(run) == 1]
        rounds += [self._shared(run, self.final and run is shared[-1]) for run in shared]
        return rounds + self._last(self.final and not shared)

    def _runs(self) -> Iterator[list[int]]:
        """Neighbouring folds that each train on all the rest, and hold out different rows."""
        run: list[int] = []
        taken = np.zeros(len(self.data.y), dtype=bool)
        for number, fold in enumerate(self.folds):
            if run and (not (fold.rest and self.folds[run[0]].rest) or taken[fold.test].any()):
                yield run
                run, taken[:] = [], False
            run.append(number)
            taken[fold.test] = True
        yield run

    def _alone(self, number: int) -> Round:
        places = np.flatnonzero(self.held[1] == number)
        return Round(places, self.held[0][places], False, rows=self.folds[number].train)

    def _last(self, wanted: bool) -> list[Round]:
        return [Round(np.arange(0), np.arange(0), True)] if wanted else []

    def _shared(self, run: list[int], final: bool) -> Round:
        rows, numbers = self.held
        places = np.flatnonzero((numbers >= run[0]) & (numbers <= run[-1]))
        fold = np.full(len(self.data.y), -1)
        fold[rows[places]] = numbers[places] - run[0]
        fold = fold[~np.isnan(self.data.y)]
        return Round(places, rows[places], final, self.data.splits(fold, len(run) + final, final))
