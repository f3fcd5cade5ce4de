"""The model in use, and bounds that its held-out errors have calibrated.

A model's own 90% bounds, or else a spread that grows with distance from the labelled rows, are stretched by the factor
that would have held 90% of the held-out labels: normalised conformal prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.utils import gen_batches

from ssrmodels import GPAverage
from sweeps.compare.domain import BLANK, FAR, Domain, last_reason, other_reasons
from sweeps.compare.models import gaussian_processes
from sweeps.compare.training import PreparedModel, Training
from sweeps.readers.features import Feature, positions
from sweeps.readers.table import some

LEVEL = 0.9
LEAST_FOR_BOUNDS = 9  # The least n for which n / (n + 1) reaches LEVEL.
CELLS_AT_ONCE = 2**22
SPECTRUM = "the spectrum"
# Each set of lacking columns costs a cross-validation, so rarer sets are filled in, and their bounds widened.
_MOST_REFITS = 4
_MOST_PROBES = 40
_LEANS = 0.5


@dataclass(frozen=True)
class Predictor:
    """`method` tunes the model that is `fitted`, and `rmse` is its held-out error.

    `stretch` is the calibrated factor, or NaN if the labels are too few.
    """

    features: Sequence[Feature]
    training: Training
    domain: Domain
    method: Any
    fitted: PreparedModel
    stretch: float
    rmse: float

    @classmethod
    def calibrated(
        cls, features: Sequence[Feature], domain: Domain, method: Any, fitted: PreparedModel, held: np.ndarray
    ) -> Predictor:
        """`held` (3, rows) has each training row's held-out prediction and, if the model gives them, bounds."""
        training, rows = domain.training, np.flatnonzero(domain.training.folds >= 0)
        y, errors = training.y[rows], (training.y - held[0])[rows]
        rmse = float(np.sqrt(np.mean(errors[~domain.strays[rows]] ** 2)))
        predictor = cls(features, training, domain, method, fitted, np.nan, rmse)
        scores = predictor._interval(held[:, rows], domain.usual[:, rows]).needed(y)
        stretch = float(conformal_quantile(scores, training.samples[rows]))
        units, samples = training.units(rows, errors).max() + 1, len(np.unique(training.samples[rows]))
        if units < samples:
            # Rows that err together say only as much of the errors' size as a few independent ones would.
            tail = (1 + LEVEL) / 2
            stretch *= stats.t.ppf(tail, units - 1) / stats.norm.ppf(tail) * np.sqrt(1 + 1 / units)
        elif predictor._has_bounds and not training.ordered:
            # A quantile of 30 errors is itself off by about a fifth, so that far the model's own word counts too.
            stretch *= np.clip(stretch ** (-30 / (30 + samples)), 1 / 1.2, 1.2)
        return replace(predictor, stretch=float(stretch))

    def predict(self, X: np.ndarray) -> pd.DataFrame:
        """The prediction, bounds and flag of each encoded row."""
        gaps = pd.DataFrame({name: self._lacks(name, X) for name in self.parts})
        predictors: dict[tuple[str, ...], Predictor] = {(): self}
        chosen, leans = np.zeros(len(X), dtype=int), np.zeros(len(X))
        patterns, pattern, sizes = np.unique(gaps, axis=0, return_inverse=True, return_counts=True)
        for rank, k in enumerate(np.argsort(-sizes, kind="stable")):
            names = tuple(gaps.columns[patterns[k]])
            dropped = max((each for each in predictors if set(each) <= set(names)), key=len)
            filled = [name for name in names if name not in dropped]
            # Columns that say the same are missed together by more than each is alone.
            sets = [tuple(filled)] if rank < _MOST_PROBES else [(name,) for name in filled]
            lean = sum(predictors[dropped].lean(each) for each in sets if each)
            if lean > _LEANS and len(predictors) <= _MOST_REFITS:
                predictors[names], dropped, lean = self.without(names), names, 0
            chosen[pattern == k], leans[pattern == k] = list(predictors).index(dropped), lean

        values, why = np.empty((3, len(X))), np.empty(len(X), dtype=object)
        for k, (dropped, predictor) in enumerate(predictors.items()):
            if (rows := chosen == k).any():
                blanked = self._blanked(X[rows], dropped)
                values[:, rows], why[rows] = predictor._bounded(blanked, np.hypot(1, leans[rows]))
                why[rows] = f"predicted without {some(dropped, 5)}" if dropped else why[rows]
        why[leans > _LEANS] = "lacks a column that the model leans on"
        others = other_reasons(X, self.training.X[self.training.labelled], self.features)
        others[BLANK] &= why == ""
        return frame(values[0], values[1], values[2], last_reason(others, why))

    def lean(self, names: tuple[str, ...]) -> float:
        """How much the predictions change if these columns are filled with their means, in units of the error."""
        X, before, known = self._probe
        if names not in known:
            change = np.sqrt(np.mean((self.fitted.predict(self._blanked(X, names)) - before) ** 2))
            known[names] = float(change / max(self.rmse, 1e-6 * np.nanstd(self.training.y)))
        return known[names]

    def without(self, names: Sequence[str]) -> Predictor:
        """The same method with these columns left out, cross-validated on the same folds."""
        training = replace(self.training, X=self._blanked(self.training.X, names))
        preparation, final = clone(self.fitted.preparation), self.method
        if SPECTRUM in names:
            preparation.set_params(spectrum=(), steps=())
        in_folds = final
        if np.isnan(training.X).all():
            in_folds = final = DummyRegressor()
        elif isinstance(final, GPAverage):
            in_folds, final = gaussian_processes(preparation, for_folds=True), gaussian_processes(preparation)
        held = np.full((3, len(training.y)), np.nan)
        for fold in range(len(training.trains)):
            tested = training.folds == fold
            held[:, tested] = PreparedModel.of(preparation, in_folds, *training.lesson(fold)).bounded(
                training.X[tested]
            )
        fitted = PreparedModel.of(preparation, final, *training.lesson())
        return Predictor.calibrated(self.features, Domain(training, preparation), final, fitted, held)

    def _bounded(self, X: np.ndarray, widening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predictions and bounds (3, rows), and why each row is unlike the labelled ones, if it is."""
        values, remoteness, beyond = np.empty((3, len(X))), np.empty(len(X)), self.domain.beyond(X)
        most, doubted = np.inf, beyond
        if self._has_bounds:
            # Such a model widens them for a lone far row itself. What it cannot know of is another population.
            most, doubted = 3 if self.domain.is_apart else 1.2, beyond & self.domain.shifted
        for rows in gen_batches(len(X), max(1, CELLS_AT_ONCE // max(X.shape[1], 1000))):
            distances = self.domain.distances(X[rows])
            interval = self._interval(self.fitted.bounded(X[rows]), distances)
            remoteness[rows] = self.domain.remoteness(distances)
            factor = self.stretch * widening[rows] * np.clip(remoteness[rows], 1, most)
            if (out := doubted[rows].any(axis=1)).any():
                # No label shows that the trend goes on, so all that it adds to the prediction is in doubt.
                edge = np.where(doubted[rows], np.clip(X[rows], self.domain.low, self.domain.high), X[rows])
                doubt = np.abs(self.fitted.predict(edge[out]) - interval.centre[out])
                factor[out] += doubt / interval.above[out]
            values[:, rows] = interval.centre, *interval.stretched(factor)
        y = self.training.y[self.training.labelled]
        if y.min() >= 0 and stats.skew(y) > 1:
            values = np.maximum(values, 0)
        reasons = {
            f"outside the labelled range of {feature.name}": beyond[:, at.start]
            for feature, at in positions(self.features).items()
        }
        return values, last_reason(reasons | {FAR: remoteness > 1}, np.full(len(X), "", dtype=object))

    def _interval(self, values: np.ndarray, distances: np.ndarray) -> _Interval:
        centre, lower, upper = values
        if not self._has_bounds:
            spread = self.domain.spread(distances) * np.nanstd(self.training.y)
            return _Interval(centre, spread, spread, np.zeros(len(centre), dtype=bool))
        least = 0.1 * (upper - lower) + 1e-9 * np.nanstd(self.training.y)
        below = np.maximum(centre - lower, np.where(lower > 0, np.minimum(least, centre / 2), least))
        above = np.maximum(upper - centre, least)
        return _Interval(centre, below, above, (below < centre) & (np.nanmin(self.training.y) > 0))

    @property
    def _has_bounds(self) -> bool:
        return hasattr(self.fitted.model, "predict_bounds")

    @cached_property
    def parts(self) -> dict[str, list[int]]:
        """The places in X of what a row can lack: each column, and a spectrum as a whole."""
        spectrum = self.fitted.preparation.spectrum
        places = {f.name: list(range(at.start, at.stop)) for f, at in positions(self.features).items()}
        parts = {name: at for name, at in places.items() if at[0] not in spectrum}
        return parts | {SPECTRUM: list(spectrum)} if spectrum else parts

    @cached_property
    def _probe(self) -> tuple[np.ndarray, np.ndarray, dict[tuple[str, ...], float]]:
        """Some labelled rows, their predictions, and the leans found so far."""
        X = self.training.X[self.training.labelled]
        X = X[:: -(-len(X) // 200)]
        return X, self.fitted.predict(X), {}

    def _lacks(self, name: str, X: np.ndarray) -> np.ndarray:
        """Flags on the rows where a column is blank, or has a category that no labelled row has."""
        at = self.parts[name]
        if at[0] not in self.fitted.preparation.indicators:
            return np.isnan(X[:, at]).all(axis=1)
        seen = (self.training.X[self.training.labelled][:, at] == 1).any(axis=0)
        return ~(X[:, at][:, seen] == 1).any(axis=1)

    def _blanked(self, X: np.ndarray, names: Sequence[str]) -> np.ndarray:
        X = X.copy()
        X[:, [j for name in names for j in self.parts[name]]] = np.nan
        return X


@dataclass(frozen=True)
class _Interval:
    """The widths below and above each prediction. On `positive` rows the lower side stretches in logarithms."""

    centre: np.ndarray
    below: np.ndarray
    above: np.ndarray
    positive: np.ndarray

    def needed(self, y: np.ndarray) -> np.ndarray:
        """The stretch at which each row's bounds just hold its y."""
        down, rows = (self.centre - y) / self.below, self.positive
        down[rows] = np.log(y[rows] / self.centre[rows]) / np.log1p(-self.below[rows] / self.centre[rows])
        return np.maximum(down, (y - self.centre) / self.above)

    def stretched(self, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lower, rows = self.centre - factor * self.below, self.positive
        lower[rows] = self.centre[rows] * (1 - self.below[rows] / self.centre[rows]) ** factor[rows]
        return lower, self.centre + factor * self.above


def conformal_quantile(scores: np.ndarray, samples: np.ndarray) -> Any:
    """The score, along the last axis, that a new sample's stays below with probability LEVEL.

    Every sample weighs the same, however many rows it has: repeat scans are not fresh evidence. With too few
    samples no finite score keeps the promise, and it is NaN.
    """
    _, member, sizes = np.unique(samples, return_inverse=True, return_counts=True)
    if len(sizes) < LEAST_FOR_BOUNDS:
        return np.full(scores.shape[:-1], np.nan)
    # The new row counts as one more sample. The small step keeps rounding from adding a rank.
    level = LEVEL * (len(sizes) + 1) / len(sizes) - 1e-9
    weights = None if sizes.max() == 1 else 1 / sizes[member]
    return np.quantile(scores, level, axis=-1, method="inverted_cdf", weights=weights)


def frame(prediction: np.ndarray, lower: np.ndarray, upper: np.ndarray, why: np.ndarray) -> pd.DataFrame:
    """Predictions as they are written."""
    bounds = {"lower": np.minimum(lower, prediction), "upper": np.maximum(upper, prediction)}
    return pd.DataFrame({"prediction": prediction, **bounds, "unlike_labelled": why != "", "why": why})
