"""Everything that a sweep stores about some cells of one replication."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.model import FitError
from ssrmodels.core.splits import Fits
from ssrmodels.search.scoring import Job, Scored, contenders, describe


@dataclass(frozen=True, eq=False)
class Finalist:
    """A cell that selection could pick: its held-out predictions (NaN on unlabelled rows) and test bounds."""

    held_out: Floats
    lower: Floats | None = None
    upper: Floats | None = None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One entry for each of `cells`. A failed cell has its cause in `error`, and NaN for its numbers.

    `predictions` (cells, test rows) come from the fit on all training rows, which `solver` made. `kkt` is
    the worst residual of the cell's fits. `finalists` is keyed by position.
    """

    cells: Integers
    cv_mse: Floats
    cv_se: Floats
    n_support: Floats
    kkt: Floats
    predictions: Floats
    solver: np.ndarray
    error: np.ndarray
    learned: dict[str, Floats] = field(default_factory=dict)
    finalists: dict[int, Finalist] = field(default_factory=dict)


def evaluate(
    scored: Iterable[Scored], cells: Integers, job: Job, X_test: Any, y: Floats, strict: bool
) -> Evaluation:
    """Predict the test rows with every cell, and let OSQP make the final fit of each finalist."""
    cv_mse, cv_se, n_support, kkt = np.full((4, len(cells)), np.nan)
    solver, error = np.full((2, len(cells)), None, dtype=object)
    predictions = np.full((len(cells), len(X_test)), np.nan)
    out = Evaluation(cells, cv_mse, cv_se, n_support, kkt, predictions, solver, error)
    recorder = _Recorder(out, job, job.inputs(X_test), strict)
    # Only paths that hold a contender are kept, since each may hold on to a large matrix.
    kept: dict[int, tuple[Scored, int]] = {}
    for path in scored:
        places = np.searchsorted(cells, path.cells)
        cv_mse[places], cv_se[places] = path.cv_mse, path.cv_se
        recorder.record(places, lambda path=path: path.fits, path.errors)  # type: ignore[misc]
        kept.update({place: (path, k) for k, place in enumerate(places.tolist())})
        alive = np.fromiter(kept, dtype=np.intp)
        kept = {place: kept[place] for place in alive[contenders(alive, cv_mse[alive])].tolist()}
    for place, (path, k) in kept.items():
        recorder.finalise(place, path, k, y)
    return out


@dataclass(frozen=True, eq=False)
class _Recorder:
    out: Evaluation
    job: Job
    X_test: Any
    strict: bool

    def record(self, places: Integers, make: Callable[[], Fits], errors: dict[int, str]) -> Fits | None:
        out, fits = self.out, None
        try:
            fits = make()
            errors = errors | fits.errors
            if fits.functions is not None:
                out.predictions[places] = self.job.target.undo(fits.functions(self.X_test))
        except Exception as error:
            if self.strict:
                raise
            errors = dict.fromkeys(range(len(places)), describe(error))
        broken = np.flatnonzero(~np.isfinite(out.predictions[places]).all(axis=1)).tolist()
        errors = dict.fromkeys(broken, "a test prediction is NaN or infinite") | errors
        if fits is not None:
            self._describe(places, fits)
        for k, text in errors.items():
            if self.strict:
                raise FitError(text)
            out.error[places[k]] = text
            for column in (out.cv_mse, out.cv_se, out.n_support, out.predictions, *out.learned.values()):
                column[places[k]] = np.nan
        return fits

    def finalise(self, place: int, path: Scored, k: int, y: Floats) -> None:
        fits, own, confirm = path.fits, k, path.fits.confirm
        if confirm is not None and self.out.solver[place] != "osqp":
            fits, own = self.record(np.array([place]), lambda: confirm(k), {}) or fits, 0
        if self.out.error[place] is None:
            held_out = np.full(len(y), np.nan)
            held_out[~np.isnan(y)] = path.held_out[k]
            bounds = () if fits.bounds is None else self.job.target.undo(fits.bounds(self.X_test)[:, own])
            self.out.finalists[place] = Finalist(held_out, *bounds)

    def _describe(self, places: Integers, fits: Fits) -> None:
        out = self.out
        if fits.kkt is not None:
            out.kkt[places] = np.fmax(out.kkt[places], fits.kkt)
        if fits.by_osqp is not None:
            out.solver[places] = np.where(fits.by_osqp, "osqp", "active-set").tolist()
        if fits.n_support is not None:
            out.n_support[places] = fits.n_support
        widths = {name: values * self.job.target.spread[-1] for name, values in fits.widths.items()}
        for name, values in (fits.learned | widths).items():
            if name not in out.learned:
                out.learned[name] = np.full(len(out.cells), np.nan)
            out.learned[name][places] = values
