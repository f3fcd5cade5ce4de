"""Where the labelled rows lie, and which rows are unlike them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.stats import betabinom
from sklearn.base import clone

from sweeps.compare.groups import MOST_COMPARED, are_farther, nearest
from sweeps.compare.preparation import Preparation
from sweeps.compare.training import Training
from sweeps.readers.features import Feature, positions

FAR, BLANK = "far from every labelled row", "blank where no labelled row is"


class Domain:
    """The labelled rows, and how far from the rest each was when its fold held it out.

    `usual` (views, rows) has those distances, with NaN on rows that no fold tests. `low` and `high` are the range of
    each number column outside a spectrum. The unlabelled training rows are tested against both. If they lie farther
    as a whole, or pass a column's range too often, then less is forgiven of any one row.
    """

    def __init__(self, training: Training, preparation: Preparation) -> None:
        self.training, self.preparation = training, clone(preparation).fit(training.X[training.labelled])
        views = self.preparation.views(training.X)
        # A very large set of labels is thinned, which lengthens all distances alike.
        kept = training.labelled & (
            np.arange(len(training.y)) % -(-training.labelled.sum() // MOST_COMPARED) == 0
        )
        self._known = [view[kept] for view in views]
        self.usual = np.full((len(views), len(training.y)), np.nan)
        for fold, trains in enumerate(training.trains):
            tested = training.folds == fold
            self.usual[:, tested] = [nearest(view[tested], view[trains & kept]) for view in views]
        labelled = training.X[training.labelled]
        self.low, self.high = np.fmin.reduce(labelled), np.fmax.reduce(labelled)
        for limit in (self.low, self.high):
            limit[[*preparation.indicators, *preparation.spectrum]] = np.nan

    def distances(self, X: np.ndarray) -> np.ndarray:
        """From each row to the nearest labelled one, in each view."""
        return np.array([nearest(*pair) for pair in zip(self.preparation.views(X), self._known, strict=True)])

    def spread(self, distances: np.ndarray) -> np.ndarray:
        """How errors grow with distance, up to a factor, for a model that does not say so itself."""
        return np.hypot(1, distances[0] / (2 * np.nanquantile(self.usual[0], 0.9) + self._floors[0]))

    def remoteness(self, distances: np.ndarray) -> np.ndarray:
        """Above 1 for a row that is farther from the labelled ones than the folds have tried."""
        limits = np.nanquantile(self.usual, 0.9, axis=1) if self.is_apart else self._reaches
        return np.max(distances.T / np.maximum(limits, self._floors), axis=1)

    def beyond(self, X: np.ndarray) -> np.ndarray:
        """Flags on the values that are well outside the range of the labelled rows."""
        margin = np.where(self.shifted, 0, 0.5 * (self.high - self.low))
        return (self.low - margin > X) | (self.high + margin < X)

    @property
    def strays(self) -> np.ndarray:
        """Flags on the labelled rows that lie far from all the others."""
        return np.any(np.maximum(self._reaches, self._floors) < self.usual.T, axis=1)

    @cached_property
    def is_apart(self) -> bool:
        new = self.training.X[~self.training.labelled]
        return len(new) > 0 and any(
            are_farther(distances, usual[np.isfinite(usual)])
            for distances, usual in zip(self.distances(new), self.usual, strict=True)
        )

    @cached_property
    def shifted(self) -> np.ndarray:
        """Flags on the columns whose range the unlabelled rows leave more often than a random sample would."""
        new = self.training.X[~self.training.labelled]
        outside = np.sum((new < self.low) | (new > self.high), axis=0)
        samples = len(np.unique(self.training.samples[self.training.labelled]))
        chance = betabinom.sf(outside - 1, len(new), 2, samples - 1)
        return (chance * np.isfinite(self.low).sum() < 0.005) & (outside > 0.1 * len(new))

    @cached_property
    def _reaches(self) -> np.ndarray:
        return np.array([reach(usual[np.isfinite(usual)], 2.5) for usual in self.usual])

    @cached_property
    def _floors(self) -> np.ndarray:
        """However close the labelled rows are to each other, a small part of their spread is not far."""
        return np.array([0.3 * np.sqrt(known.var(axis=0).sum()) + 1e-9 for known in self._known])


def reach(usual: np.ndarray, most: float) -> float:
    """The longest ordinary distance, given the labelled rows' own, and at `most` so many times their top decile."""
    # With few labels the largest usual distance is often too small, so Tukey's outer fence may extend it.
    low, high, decile = np.quantile(usual, [0.25, 0.75, 0.9])
    longest = max(np.quantile(usual, 0.99, method="higher"), high + 3 * (high - low))
    # One stray labelled row must not excuse every other stray.
    return float(min(longest, most * decile or np.inf))


def other_reasons(X: np.ndarray, labelled: np.ndarray, features: Sequence[Feature]) -> dict[str, np.ndarray]:
    """Reasons that distance would miss, each with the rows that it concerns. The matrices are unprepared."""
    places = positions(features)
    firsts = [at.start for at in places.values()]
    gaps, usual_gaps = np.isnan(X)[:, firsts], np.isnan(labelled[:, firsts]).any(axis=0)
    reasons = {
        # One lost channel in hundreds does no harm.
        BLANK: (gaps & ~usual_gaps).mean(axis=1) > 0.02,
        "most features are blank": gaps.mean(axis=1) > 0.5,
    }
    for (feature, at), gap in zip(places.items(), gaps.T, strict=True):
        if feature.levels is not None:
            seen = (labelled[:, at] == 1).any(axis=0)
            reasons[f"no labelled row has this {feature.name}"] = ~gap & ~(X[:, at][:, seen] == 1).any(axis=1)
    return reasons


def last_reason(reasons: Mapping[str, np.ndarray], otherwise: np.ndarray) -> np.ndarray:
    """For each row, the last of the reasons whose flags concern it."""
    why = otherwise.copy()
    for reason, concerned in reasons.items():
        why[concerned] = reason
    return why
