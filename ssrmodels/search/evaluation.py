"""Everything that a sweep stores about some cells of one replication."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.model import FitError
from ssrmodels.core.selection import contenders, tied
from ssrmodels.core.splits import Fits, Functions
from ssrmodels.search.fitting import Fitted, Steps, describe
from ssrmodels.search.job import Job
from ssrmodels.search.scoring import Scored


@dataclass(frozen=True, eq=False)
class Finalist:
    """A cell that selection could pick: its held-out prediction of each row (or NaN), and its test bounds."""

    held_out: Floats
    lower: Floats | None = None
    upper: Floats | None = None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One entry for each of `cells`. A failed cell has its cause in `error`, and NaN for its numbers.

    cv: each loss, and under its name with "_se" its standard error.
    predictions: (cells, test rows), from the fit on all training rows, which `solver` made.
    test_error: why they are not finite. That does not fail a cell, or the test rows would have a say in selection.
    kkt: the worst residual of the cell's fits. folds: the first split that holds out each training row, or -1.
    finalists: keyed by position.
    """

    cells: Integers
    folds: Integers
    cv: dict[str, Floats]
    n_support: Floats
    kkt: Floats
    predictions: Floats
    solver: np.ndarray
    error: np.ndarray
    test_error: np.ndarray
    learned: dict[str, Floats] = field(default_factory=dict)
    finalists: dict[int, Finalist] = field(default_factory=dict)


def evaluate(
    scored: Iterable[Scored], cells: Integers, job: Job, X_test: Any, read: Any, strict: bool, confirm: bool
) -> Evaluation:
    """Predict the test rows with every cell. With `confirm`, OSQP makes the final fit of each finalist again."""
    n_support, kkt = np.full((2, len(cells)), np.nan)
    solver, error, test_error = np.full((3, len(cells)), None, dtype=object)
    predictions, folds = np.full((len(cells), X_test.shape[0]), np.nan), job.by_row(job.held[1], -1)
    out = Evaluation(cells, folds, {}, n_support, kkt, predictions, solver, error, test_error)
    recorder = _Recorder(out, job, cache(lambda: job.features(read(X_test))), strict)
    # Only paths that hold a contender are kept, since each may hold on to a large matrix.
    kept: dict[int, tuple[Scored, int]] = {}
    least = np.inf
    for path in scored:
        places = np.searchsorted(cells, path.cells)
        recorder.record(places, path)
        losses = path.cv[job.criterion.key]
        least = np.fmin(least, np.fmin.reduce(losses))
        near = np.flatnonzero(tied(losses, least) if job.folds else [not path.errors])
        kept.update({int(places[k]): (path, k) for k in near.tolist()})
        if len(near) and len(kept) > 1:
            alive = np.fromiter(kept, dtype=np.intp)
            alive = alive[contenders(np.zeros_like(alive), alive, out.cv[job.criterion.key][alive])]
            kept = {place: kept[place] for place in alive.tolist()}
    for place, (path, k) in kept.items():
        recorder.finalise(place, path, k, confirm)
    return out


class _Recorder:
    def __init__(self, out: Evaluation, job: Job, test_rows: Callable[[], Any], strict: bool) -> None:
        self.out, self.job, self.test_rows, self.strict = out, job, test_rows, strict
        self._latest: tuple[Steps | None, Any] = None, None

    def record(self, places: Integers, path: Scored) -> None:
        out = self.out
        assert path.final is not None
        out.kkt[places] = path.kkt
        self._fill(out.cv, places, path.cv)
        if len(path.errors) < len(places):
            self._describe(places, path.final, path.final.fits)
        for k, text in path.errors.items():
            out.error[places[k]], out.test_error[places[k]] = text, None
            for column in (out.n_support, out.predictions, *out.learned.values()):
                column[places[k]] = np.nan

    def finalise(self, place: int, path: Scored, k: int, confirm: bool) -> None:
        out, final, criterion = self.out, path.final, self.job.criterion
        assert final is not None
        fits, own = final.fits, k
        again = fits.confirm(k) if confirm and fits.confirm and out.solver[place] != "osqp" else None
        # Where OSQP cannot finish, the first solution stands: it has passed the same check.
        if again and not again.errors:
            fits, own = again, 0
            self._describe(np.array([place]), final, fits)
        if criterion.key == "loss" and self.job.folds:
            out.cv["loss_se"][place] = criterion.standard_error(path.held_out[k], self.job.truth)
        bounds = None if fits.bounds is None else self._on_test_rows(fits.bounds, final, np.array([place]))
        edges = () if bounds is None else bounds[:, own]
        out.finalists[place] = Finalist(self.job.by_row(path.held_out[k], np.nan), *edges)

    def _describe(self, places: Integers, final: Fitted, fits: Fits) -> None:
        out = self.out
        assert fits.functions is not None
        out.test_error[places] = None
        predictions = self._on_test_rows(fits.functions, final, places)
        out.predictions[places] = np.nan if predictions is None else predictions
        if predictions is not None:
            for place in places[~np.isfinite(out.predictions[places]).all(axis=1)]:
                out.test_error[place] = "a test prediction is NaN or infinite"
                if self.strict:
                    raise FitError(out.test_error[place])
        if fits.kkt is not None:
            out.kkt[places] = np.fmax(out.kkt[places], fits.kkt)
        if fits.by_osqp is not None:
            out.solver[places] = np.where(fits.by_osqp, "osqp", "active-set").tolist()
        if fits.n_support is not None:
            out.n_support[places] = fits.n_support
        widths = {name: values * final.target.spread[-1] for name, values in fits.widths.items()}
        self._fill(out.learned, places, fits.learned | widths)

    def _on_test_rows(self, functions: Functions, final: Fitted, places: Integers) -> Floats | None:
        try:
            if self._latest[0] is not final.steps:
                self._latest = final.steps, final.steps(self.test_rows())
            return final.target.undo(functions(self._latest[1]))
        except Exception as error:
            if self.strict:
                raise
            self.out.test_error[places] = f"predicting the test rows raised {describe(error)}"
            return None

    def _fill(self, columns: dict[str, Floats], places: Integers, found: dict[str, Floats]) -> None:
        for name, values in found.items():
            if name not in columns:
                columns[name] = np.full(len(self.out.cells), np.nan)
            columns[name][places] = values
