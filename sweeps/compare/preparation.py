"""From the encoded matrix to what the models see: spectra treated, gaps filled, and all on one scale."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.signal import detrend, savgol_filter
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler

from ssrmodels.core.scaling import Scaling
from sweeps.errors import SweepError, choose
from sweeps.readers.features import Feature, positions

STEPS = ("centre", "snv", "sg1", "sg2")
LEAST_CHANNELS = 15
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE][-+]\d+)?")
_SPELLINGS = {"center": "centre", "d1": "sg1", "d2": "sg2", "savgol": "sg1"}


class Preparation(TransformerMixin, BaseEstimator):
    """Fills gaps with the mean, and leaves the mean variance at 1, as the grids expect.

    Number columns are standardised one by one. The `indicators` are not, or a rare category would outweigh
    everything else. The `spectrum` goes through the `steps` row by row, then is scaled as a whole, so that
    quiet channels stay quiet. Unless `centred`, zero stays zero, which a model needs for logarithms and SNV.
    """

    def __init__(
        self,
        indicators: Sequence[int] = (),
        spectrum: Sequence[int] = (),
        steps: Sequence[str] = (),
        window: int = 11,
        centred: bool = True,
    ) -> None:
        self.indicators, self.spectrum, self.steps, self.window = indicators, spectrum, steps, window
        self.centred = centred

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
        means = self.mean_ / self.scale_
        # An origin this far away would cost the distances between rows their digits.
        self.offset_ = np.zeros_like(means) if self.centred else np.where(np.abs(means) < 1e5, means, 0)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.scaled(self.treated(X)) + self.offset_

    def views(self, X: np.ndarray) -> list[np.ndarray]:
        """The rows as distances should see them: prepared and, for spectra, also by their shape alone."""
        prepared = self.scaled(treated := self.treated(X))
        if len(self.spectrum) < LEAST_CHANNELS or self.steps:
            return [prepared]
        spectra = np.where(np.isnan(treated), self.mean_, treated)[:, self.spectrum]
        return [prepared, detrend(treat(spectra, ("snv",), self.window), axis=1)]

    def scaled(self, treated: np.ndarray) -> np.ndarray:
        scaled = treated - self.mean_
        scaled /= self.scale_
        scaled[np.isnan(scaled)] = 0
        return scaled

    def treated(self, X: np.ndarray) -> np.ndarray:
        """A copy of X after the steps, which take each row alone and so need no fitting."""
        X = np.array(X, dtype=float)
        if not self.spectrum or not (self.steps or np.isnan(X).any()):
            return X
        block = np.ix_(~np.isnan(X[:, self.spectrum]).all(axis=1), self.spectrum)
        spectra, channels = X[block], np.arange(len(self.spectrum))
        # A gap is filled from its neighbours: the column's mean would put a spike into a derivative.
        for row in np.flatnonzero(np.isnan(spectra).any(axis=1)):
            known = ~np.isnan(spectra[row])
            spectra[row] = np.interp(channels, channels[known], spectra[row, known])
        X[block] = treat(spectra, self.steps, self.window)
        return X


def treat(spectra: np.ndarray, steps: Sequence[str], window: int) -> np.ndarray:
    for step in steps if len(spectra) else ():
        if step == "snv":
            spectra = Scaling.of(spectra.T).apply(spectra.T).T
        elif step != "centre":
            spectra = savgol_filter(spectra, window, polyorder=2, deriv=int(step[-1]), axis=1)
    return spectra


def plan_preparation(
    X: np.ndarray, features: Sequence[Feature], preprocess: Sequence[str], window: int
) -> Preparation:
    typed = [step.strip().lower() for given in preprocess for step in re.split("[,+]", given)]
    steps = tuple(choose(_SPELLINGS.get(step, step), STEPS, "step of --preprocess") for step in typed)
    places = positions(features)
    indicators = tuple(
        j for f, at in places.items() if f.levels is not None for j in range(at.start, at.stop)
    )
    spectrum = tuple(places[feature].start for feature in _channels(features))
    if not steps and not _is_spectrum(X[:2000, spectrum]):
        spectrum = ()
    if steps and len(spectrum) < (1 if set(steps) == {"centre"} else 3):
        raise SweepError(f"--preprocess is for spectra, but there are only {len(spectrum)} number columns.")
    derives = {"sg1", "sg2"} & set(steps) or (spectrum and not steps)
    if derives and not (3 <= window <= len(spectrum) and window % 2):
        raise SweepError(f"--window must be odd and from 3 to the {len(spectrum)} channels, not {window}.")
    return Preparation(indicators, spectrum, steps, window, centred=False)


def wavelengths_of(channels: Sequence[Feature]) -> dict[str, float]:
    """Each channel's number by its name, which is the one that varies; or else its place, from 1."""
    if len({channel.stem for channel in channels}) == 1:
        for numbers in zip(*map(_numbers, channels), strict=False):
            if len(set(numbers)) == len(channels):
                return {channel.name: number for channel, number in zip(channels, numbers, strict=True)}
    return {channel.name: place for place, channel in enumerate(channels, 1)}


def _numbers(feature: Feature) -> tuple[float, ...]:
    return tuple(float(number.replace(",", ".")) for number in _NUMBER.findall(feature.name))


def _channels(features: Sequence[Feature]) -> list[Feature]:
    """The number columns whose names differ only in a number, in its order, if most do; else all of them."""
    stems = {f: f.stem for f in features if f.levels is None}
    common = [stem for stem, count in Counter(stems.values()).items() if count * 2 > len(stems) > 2]
    return sorted((f for f, stem in stems.items() if stem in common), key=_numbers) or list(stems)


def _is_spectrum(columns: np.ndarray) -> bool:
    """Whether there are many columns, and neighbours move together, by like amounts."""
    columns = columns[np.isfinite(columns).sum(axis=1) > 0.9 * columns.shape[1]]
    if columns.shape[1] < LEAST_CHANNELS or len(columns) < 3:
        return False
    # Medians keep one broken row, or one column in other units, from deciding.
    centred = np.nan_to_num(columns - np.median(np.nan_to_num(columns), axis=0))
    sizes, steps = (np.median(np.abs(values), axis=0) for values in (centred, np.diff(centred, axis=1)))
    return bool(steps.sum() < 0.9 * sizes.sum())
