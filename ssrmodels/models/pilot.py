"""Pseudo-labels: a pilot, fitted afresh in every split, fills in the unlabelled rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from ssrmodels.core.arrays import Floats
from ssrmodels.core.labels import fit_on
from ssrmodels.core.model import Model
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.svr import SVR
from ssrmodels.search import GridCV, searches_in
from ssrmodels.search.nested import best_models, shares_a_kernel


class PilotModel(Model):
    """A model that trains on the labels and on its `pilot`'s pseudo-labels. List it first among the bases."""

    semi_supervised: ClassVar[bool] = True

    pilot: Any
    random_state: int | None

    def default_pilot(self) -> Any:
        """The pilot used when none is given: a cross-validated SVR."""
        return GridCV(SVR(solver=getattr(self, "solver", "auto")), random_state=self.random_state)

    def helper(self) -> Any:
        return self.default_pilot() if self.pilot is None else self.pilot

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on the rows of X. NaN in y marks an unlabelled row. `groups` reach the pilot's own folds."""
        return self._fit(X, y, groups=groups)

    def targets(self, splits: Splits) -> Floats:
        """Each split's labels, with its own pilot's predictions on the unlabelled rows."""
        # The pilot is stored beside its labels so that its id stays its own.
        key = "pilot", id(self.pilot), self.random_state
        return splits.shared(key, lambda: (self.pilot, _filled(self.helper(), splits)))[1]

    def with_pseudo_labels(self, fits: Fits, splits: Splits) -> Fits:
        found = {"pseudo_labels_": self.targets(splits)[-1, splits.unlabelled]}
        return replace(fits, attributes=fits.attributes | found)


def _filled(pilot: Any, splits: Splits) -> Floats:
    filled, unlabelled = splits.y.copy(), splits.unlabelled
    if not unlabelled.any():
        return filled
    for y, weight, fresh in zip(filled, splits.weight, _pilots(pilot, splits), strict=True):
        known = weight > 0
        rows = known | unlabelled
        groups = None if splits.groups is None else splits.groups[rows]
        fit_on(fresh, splits.X[rows], np.where(known, y, np.nan)[rows], groups)
        y[unlabelled] = np.ravel(fresh.predict(splits.X[unlabelled]))
    if not np.isfinite(filled).all():
        raise ValueError(
            f"The pilot, {type(pilot).__name__}, predicted NaN or infinity for an unlabelled row."
        )
    return filled


def _pilots(pilot: Any, splits: Splits) -> Iterator[Any]:
    """An unfitted pilot for each split."""
    groups = np.arange(len(splits.X)) if splits.groups is None else splits.groups
    units = [len(set(groups[weight > 0].tolist())) for weight in splits.weight]

    def folds(wanted: int) -> list[int]:
        # The user chose the folds for all the labels. A split has fewer, so it may fall back on leave-one-out.
        return [max(2, min(wanted, count)) for count in units]

    if len(splits) > 1 and shares_a_kernel(pilot) and (tuned := best_models(pilot, splits, folds(pilot.cv))):
        yield from tuned
        return
    pilot = clone(pilot)
    searches = [(search, folds(search.cv)) for search in searches_in(pilot) if isinstance(search.cv, int)]
    for number in range(len(splits)):
        for search, counts in searches:
            search.cv = counts[number]
        yield pilot if isinstance(pilot, GridCV) else clone(pilot)
