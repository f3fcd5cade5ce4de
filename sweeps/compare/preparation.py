"""From the encoded matrix to what the models see: spectra treated, gaps filled, and all on one scale."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.signal import savgol_filter
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler, scale

from sweeps.compare.features import Feature, positions
from sweeps.errors import SweepError

STEPS = ("centre", "snv", "sg1", "sg2")
_SPELLINGS = {"center": "centre", "d1": "sg1", "d2": "sg2", "savgol": "sg1"}


class Preparation(TransformerMixin, BaseEstimator):
    """Centres every column, fills gaps with the mean, and leaves the mean variance at 1, as the grids expect.

    Number columns are standardised one by one. The `indicators` are not, or a rare category would outweigh
    everything else. The `spectrum` goes through the `steps` row by row, then is scaled as a whole, so that
    quiet channels stay quiet.
    """

    def __init__(
        self,
        indicators: Sequence[int] = (),
        spectrum: Sequence[int] = (),
        steps: Sequence[str] = (),
        window: int = 11,
    ) -> None:
        self.indicators, self.spectrum, self.steps, self.window = indicators, spectrum, steps, window

    def fit(self, X: np.ndarray, y: None = None) -> Self:
        X = self.treated(X)
        X[:, np.isnan(X).all(axis=0)] = 0
        scaler = StandardScaler().fit(X)
        # A column that is constant on these rows has no scale, so its other values would count in raw units.
        varies = np.nanmax(X, axis=0) > np.nanmin(X, axis=0)
        self.mean_, self.scale_ = scaler.mean_, np.where(varies, scaler.scale_, np.inf)
        self.scale_[list(self.indicators)] = 0.5
        if self.spectrum:
            self.scale_[list(self.spectrum)] = np.sqrt(scaler.var_[list(self.spectrum)].mean()) or 1.0
        self.scale_ *= np.sqrt(np.mean(scaler.var_ / self.scale_**2)) or 1.0
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.scaled(self.treated(X))

    def scaled(self, treated: np.ndarray) -> np.ndarray:
        scaled = treated - self.mean_
        scaled /= self.scale_
        scaled[np.isnan(scaled)] = 0
        return scaled

    def treated(self, X: np.ndarray) -> np.ndarray:
        """A copy of X after the steps, which take each row alone and so need no fitting."""
        X = np.array(X, dtype=float)
        if not self.spectrum:
            return X
        block = np.ix_(~np.isnan(X[:, self.spectrum]).all(axis=1), self.spectrum)
        spectra, channels = X[block], np.arange(len(self.spectrum))
        # A gap is filled from its neighbours: the column's mean would put a spike into a derivative.
        for row in np.flatnonzero(np.isnan(spectra).any(axis=1)):
            known = ~np.isnan(spectra[row])
            spectra[row] = np.interp(channels, channels[known], spectra[row, known])
        for step in self.steps if len(spectra) else ():
            if step == "snv":
                spectra = scale(spectra, axis=1)
            elif step != "centre":
                spectra = savgol_filter(spectra, self.window, polyorder=2, deriv=int(step[-1]), axis=1)
        X[block] = spectra
        return X


def plan_preparation(features: Sequence[Feature], preprocess: Sequence[str], window: int) -> Preparation:
    typed = [step.strip().lower() for given in preprocess for step in re.split("[,+]", given)]
    steps = tuple(_SPELLINGS.get(step, step) for step in typed)
    if unknown := [step for step in steps if step not in STEPS]:
        raise SweepError(f"--preprocess has no step {unknown[0]!r}. Choose from {', '.join(STEPS)}.")
    places = positions(features)
    indicators = tuple(
        j for f, at in places.items() if f.levels is not None for j in range(at.start, at.stop)
    )
    spectrum = tuple(places[feature].start for feature in _spectrum(features)) if steps else ()
    if steps and len(spectrum) < (1 if set(steps) == {"centre"} else 3):
        raise SweepError(f"--preprocess is for spectra, but there are only {len(spectrum)} number columns.")
    if {"sg1", "sg2"} & set(steps) and not (3 <= window <= len(spectrum) and window % 2):
        raise SweepError(f"--window must be odd and from 3 to the {len(spectrum)} channels, not {window}.")
    return Preparation(indicators, spectrum, steps, window)


def _spectrum(features: Sequence[Feature]) -> list[Feature]:
    """The number columns whose names differ only in a number (1100, 1102, ...), if most do; else all."""
    stems = {f: f.stem for f in features if f.levels is None}
    common = [stem for stem, count in Counter(stems.values()).items() if count * 2 > len(stems) > 2]
    return [feature for feature, stem in stems.items() if not common or stem in common]
