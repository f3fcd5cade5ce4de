"""Ways of looking at the features: as a table, as a spectrum, or along the curve or sheet that the rows trace."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.names import no_such
from ssrmodels.models.gp.coordinates import Components, Coordinates, Form, Treatment, Unrolled
from ssrmodels.models.gp.sheets import unrollings
from ssrmodels.models.gp.wild import tamed

FORMS = ("plain", "rank", "log")
# Each table view's log odds for those forms, and whether its chain starts from the target's logarithm.
_TABLES = {"plain": ((0, -1, -2), False), "logarithms": ((0, -1, 2), True)}
# Priors that differ from the chain's. Spectra are nearly linear, and often a few bands hold all the signal.
SPECTRAL = {
    "detail": (-0.5, 0.4),
    "linear": (1.0, 2.5),
    "additive": (-6.0, 2.0),
    "rough": (-6.0, 2.0),
    "noise": (-4.0, 2.5),
}
WHOLE = {"spread": (0.0, 0.4)}
BANDED = {"spread": (1.0, 0.4)}
CURVED = {"linear": (-2.0, 1.5), "smooth": (0.0, 1.5), "smooth rate": (0.0, 1.5), "detail": (-0.5, 0.4)}
COMPONENTS, BANDS, BAND_COMPONENTS, WINDOW = 24, 16, 8, 11
# A wide table is also seen by its components. Past the most features, neighbouring columns share a relevance.
WIDE, MOST_FEATURES = 40, 200
_LEAST_CHANNELS = _LEAST_VALUES = 20
_MOST_DECOMPOSED = 250


@dataclass(frozen=True, eq=False)
class View:
    """Features, each of which has a relevance and takes one of its forms. A form is a block of `coordinates`.

    firsts: (features + 1,), where each feature's blocks start. odds: (features, 3), the log odds of its forms.
    hints: the log relevance to expect of each feature. shares: (features, columns), what each is made of.
    priors: those that differ from the chain's.
    """

    name: str
    coordinates: Coordinates
    firsts: Integers
    odds: Floats
    hints: Floats
    shares: Floats
    logarithm: bool = False
    priors: dict[str, tuple[float, float]] = field(default_factory=dict)

    def beside(self, other: View) -> View:
        return replace(
            self,
            coordinates=Coordinates(self.coordinates.maps + other.coordinates.maps),
            firsts=np.append(self.firsts, self.firsts[-1] + other.firsts[1:]),
            odds=np.vstack([self.odds, other.odds]),
            hints=np.append(self.hints, other.hints),
            shares=np.vstack([self.shares, other.shares]),
        )


def views(X: Floats, known: Flags, spectrum: Integers) -> list[View]:
    """The views that suit these rows, of which those that are `known` have labels. The labels play no part."""
    varying = np.flatnonzero(np.ptp(X, axis=0) > 0)
    if not len(varying):
        zero = np.zeros(1)
        nothing = Form(np.arange(1), "plain", zero, X[0, :1], zero + np.inf, zero, zero)
        return [_simple("plain", nothing, zero, np.ones((1, X.shape[1])))]
    found = []
    if np.isin(spectrum, varying).any():
        others = np.setdiff1d(varying, spectrum)
        beside = _tables(X, known, others)[:1]
        found = [view.beside(*beside) if beside else view for view in _spectra(X, known, spectrum)]
        if len(spectrum) > WIDE:
            return found
    found = _tables(X, known, varying) + found
    if len(varying) > WIDE:
        found.append(_components("components", X, _decomposed(known), Form.of(X, known, varying), WHOLE))
    return found + list(_sheets(X, known, varying))


def spectrum_columns(spectrum: Any, X: Floats, names: list[str]) -> Integers:
    """The positions of the columns that a user's `spectrum` stands for."""
    if isinstance(spectrum, str) and spectrum == "auto":
        return _find_spectrum(X)
    given = np.asarray([] if spectrum is None else spectrum)
    if given.ndim == 1 and given.dtype.kind in "OU":
        if unknown := [str(name) for name in given if name not in names]:
            raise ValueError(no_such("column", unknown[0], names))
        given = np.array([names.index(name) for name in given])
    inside = given.ndim == 1 and given.dtype.kind in "iu" and np.isin(given, range(X.shape[1])).all()
    if given.size and not (inside and len(set(given)) == len(given) >= 3):
        raise ValueError(
            f"spectrum must be 'auto', None, or three or more different columns of the {X.shape[1]}, "
            f"not {spectrum!r}."
        )
    return given.astype(np.intp)


def _find_spectrum(X: Floats) -> Integers:
    """The span of columns in which each is much like the next, and less like those farther on. It may be empty."""
    none = np.arange(0)
    if X.shape[1] < _LEAST_CHANNELS or len(X) < 5:
        return none
    usual = tamed(X - X[0])
    spreads = usual.std(axis=0) + 1e-300
    U = (usual - usual.mean(axis=0)) / spreads
    linked = ((U[:, 1:] * U[:, :-1]).mean(axis=0) > 0.8) & (np.abs(np.diff(np.log(spreads))) < 0.7)
    links = np.flatnonzero(linked & median_filter(linked, 9, mode="constant"))
    if len(links) < _LEAST_CHANNELS - 1 or 3 * len(links) < np.ptp(links):
        return none
    span = np.arange(links[0], links[-1] + 2)
    near, far = (
        np.median(np.square(U[:, span[lag:]] - U[:, span[:-lag]]).mean(axis=0)) for lag in (1, len(span) // 4)
    )
    return span if near < 0.6 * far else none


def _simple(name: str, source: Form | Components | Unrolled, hints: Floats, shares: np.ndarray) -> View:
    """A view in which every block is a feature with a single form."""
    coordinates = Coordinates([source])
    shares = shares / shares.sum(axis=1, keepdims=True)
    return View(
        name, coordinates, np.arange(len(hints) + 1), np.zeros((len(hints), len(FORMS))), hints, shares
    )


def _tables(X: Floats, known: Flags, columns: Integers) -> list[View]:
    if not len(columns):
        return []
    groups: list[Integers] = []
    flags = (X.min(axis=0) == X) | (X.max(axis=0) == X)
    for group in np.array_split(columns, min(len(columns), MOST_FEATURES)):
        # The two indicators of a category with two levels say one thing.
        pair = np.append(groups[-1], group) if groups else group
        if len(pair) == 2 and flags[:, pair].all() and len(np.unique(X[:, pair], axis=0)) == 2:
            groups[-1] = pair
        else:
            groups.append(group)
    counts = [1 if len(g) > 1 or flags[:, g].all() else 2 + (X[:, g].min() >= 0) for g in groups]
    forms = [Form.of(X, known, g, kind) for g, n in zip(groups, counts, strict=True) for kind in FORMS[:n]]
    shares = np.array([np.isin(np.arange(X.shape[1]), group) / len(group) for group in groups])
    offered, firsts = np.arange(len(FORMS)) < np.array(counts)[:, None], np.cumsum([0, *counts])
    coordinates, hints = Coordinates([*forms]), np.zeros(len(groups))
    return [
        View(name, coordinates, firsts, np.where(offered, odds, -np.inf), hints, shares, logarithm)
        for name, (odds, logarithm) in _TABLES.items()
    ]


def _spectra(X: Floats, known: Flags, spectrum: Integers) -> Iterator[View]:
    window = min(WINDOW, len(spectrum) // 8 * 2 + 1)
    rows = _decomposed(known)
    for snv, order in product((False, True), range(3 if window > 3 else 1)):
        treatment = Treatment(spectrum, snv, order, window)
        steps = ["SNV"] * snv + [[], ["first derivative"], ["second derivative"]][order]
        name = " + ".join(steps) or "spectrum"
        if np.ptp(treatment(X[rows])[0], axis=0).any():
            yield _components(name, X, rows, treatment, SPECTRAL | WHOLE)
            yield _components(f"{name}, in bands", X, rows, treatment, SPECTRAL | BANDED, bands=BANDS)


def _sheets(X: Floats, known: Flags, columns: Integers) -> Iterator[View]:
    """Columns with few values part the rows into clusters, which no path should cross. They stay as they are."""
    smooth = np.count_nonzero(np.diff(np.sort(X[:, columns], axis=0), axis=0), axis=0) >= _LEAST_VALUES
    if smooth.sum() < 2:
        return
    for number, unrolled in enumerate(unrollings(X, Form.of(X, known, columns[smooth])), start=1):
        hints = np.append(np.log(unrolled.places.var(axis=0)), 0)
        shares = np.tile(np.isin(np.arange(X.shape[1]), columns[smooth]), (len(hints), 1))
        standard = replace(unrolled, places=unrolled.places / unrolled.places.std(axis=0))
        view = replace(_simple(f"unrolled {number}", standard, hints, shares), priors=CURVED)
        yield view if smooth.all() else view.beside(_tables(X, known, columns[~smooth])[0])


def _decomposed(known: Flags) -> Integers:
    """The rows from which components are made: enough of them, and labelled ones first."""
    labelled, others = np.flatnonzero(known), np.flatnonzero(~known)
    return np.concatenate([rows[:: len(rows) // _MOST_DECOMPOSED + 1] for rows in (labelled, others)])


def _components(
    name: str, X: Floats, rows: Integers, source: Form | Treatment, priors: dict, bands: int = 0
) -> View:
    """Each leading component as a feature or, with `bands`, each band of columns with its components half whitened."""
    S = tamed(source(X[rows])[0])
    centre, width = S.mean(axis=0), S.shape[1]
    starts, loadings, hints, shares = [], [], [], []
    for band in np.array_split(np.arange(width), max(1, min(bands, width // 5))):
        sizes, axes = _principal(S[:, band] - centre[band], BAND_COMPONENTS if bands else COMPONENTS)
        for chosen in [slice(None)] if bands and len(sizes) else np.arange(len(sizes))[:, None]:
            loadings.append(axes[:, chosen] / np.sqrt(sizes[chosen] * sizes[chosen].sum()))
            starts.append(band[0])
            hints.append(np.log(sizes[chosen][0] / sizes[0]))
            shares.append(
                np.bincount(source.columns[band], np.square(axes[:, chosen]).sum(axis=1), X.shape[1])
            )
    components = Components(source, centre, np.array(starts), loadings)
    return replace(_simple(name, components, np.array(hints), np.array(shares)), priors=priors)


def _principal(S: Floats, most: int) -> tuple[Floats, Floats]:
    """The leading components' standard deviations, and their axes as columns."""
    wide = S.shape[1] > len(S)
    values, vectors = np.linalg.eigh(S @ S.T if wide else S.T @ S)
    leading = np.flatnonzero(values > 1e-13 * values[-1])[::-1][:most]
    sizes, axes = np.sqrt(values[leading]), vectors[:, leading]
    return sizes / np.sqrt(len(S)), S.T @ axes / sizes if wide else axes
