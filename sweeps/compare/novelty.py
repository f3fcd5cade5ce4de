"""Rows unlike any labelled one, for which neither a prediction nor its interval can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min, pairwise_distances_chunked

from sweeps.compare.features import Feature, positions


@dataclass(frozen=True)
class Neighbourhood:
    """The prepared labelled rows, and how far each usually is from the nearest one of another group."""

    labelled: np.ndarray
    reach: float

    @classmethod
    def of(cls, labelled: np.ndarray, groups: np.ndarray) -> "Neighbourhood":
        def nearest_other(distances: np.ndarray, start: int) -> np.ndarray:
            own = groups[start : start + len(distances), None] == groups
            return np.where(own, np.inf, distances).min(axis=1)

        chunks = pairwise_distances_chunked(labelled, reduce_func=nearest_other, working_memory=64)
        usual = np.concatenate([*chunks])
        # With few labels the largest usual distance is often too small, so Tukey's outer fence may extend it.
        low, high, most = np.quantile(usual, [0.25, 0.75, 0.9])
        reach = max(np.quantile(usual, 0.99, method="higher"), high + 3 * (high - low))
        # One stray labelled row must not excuse every other stray.
        return cls(labelled, min(reach, 4 * most or np.inf))

    def excludes(self, prepared: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin_min(prepared, self.labelled)[1] > self.reach + 1e-5


def other_reasons(X: np.ndarray, labelled: np.ndarray, features: Sequence[Feature]) -> dict[str, np.ndarray]:
    """Reasons that distance would miss, each with the rows that it concerns. The matrices are unprepared."""
    places = positions(features)
    firsts = [at.start for at in places.values()]
    gaps, usual_gaps = np.isnan(X)[:, firsts], np.isnan(labelled[:, firsts]).any(axis=0)
    reasons = {
        # One lost channel in hundreds does no harm.
        "blank where no labelled row is": (gaps & ~usual_gaps).mean(axis=1) > 0.02,
        "most features are blank": gaps.mean(axis=1) > 0.5,
    }
    for (feature, at), gap in zip(places.items(), gaps.T, strict=True):
        if feature.levels is not None:
            seen = (labelled[:, at] == 1).any(axis=0)
            reasons[f"no labelled row has this {feature.name}"] = ~gap & ~(X[:, at][:, seen] == 1).any(axis=1)
    return reasons
