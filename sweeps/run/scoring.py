"""Cross-validating, fitting and testing some cells of one replication, as columns."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ssrmodels import warm_up
from sweeps.plan.code import Function, traced
from sweeps.plan.definition import Method
from sweeps.plan.witnesses import NOISE
from sweeps.spec.metrics import BUILT_IN, Metric
from sweeps.spec.samples import Arrays
from sweeps.store.manifest import Kind
from sweeps.store.schema import LOSSES

_LONGEST_ERROR = 1000
# How far a prediction may move, as a share of the targets' spread, with the cells that are solved beside it
# or with the processor.
_SOLVED_NOISE, _PLAIN_NOISE = 1e-5, 1e-9

Ran = dict[tuple[Kind, str], set[Function]]


@dataclass(frozen=True)
class Scored:
    """`figures` holds columns over the cells, and `finalists` rows of predictions, by position."""

    errors: np.ndarray
    ok: np.ndarray
    solvers: np.ndarray
    figures: dict[str, np.ndarray] = field(default_factory=dict)
    finalists: dict[int, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Scorer:
    """With `strict`, a failure is raised. With `ran`, the user's code that runs is noted there."""

    metrics: Mapping[str, Metric]
    time_fits: bool = False
    strict: bool = False
    ran: Ran | None = None

    @property
    def _witness(self) -> bool:
        return self.ran is not None and not self.strict

    def score(self, sample: Arrays, method: Method, seed: int, cells: np.ndarray) -> Scored:
        """The search is never shown the test targets."""
        search = method.search(seed)
        with self._traced("methods", method.name):
            sample, found = self.evaluate(search, sample, cells)
        ok = np.equal(found.error, None)  # type: ignore[call-overload]
        errors = np.where(ok, found.test_error, found.error)
        figures = {
            column: found.cv[key]
            for loss, columns in LOSSES.items()
            for key, column in zip((loss, f"{loss}_se"), columns, strict=True)
            if key in found.cv
        }
        predictions = found.predictions if ok.all() else found.predictions[ok]
        for name in self.metrics:
            figures[name] = np.full(len(cells), np.nan)
            with self._traced("metrics", name):
                figures[name][ok], errors[ok] = self._measure(name, sample.y_test, predictions, errors[ok])
        figures |= {"n_support": found.n_support, "kkt": found.kkt}
        figures |= {f"fit_{name}": values for name, values in found.learned.items()}
        if self._witness:
            solved = np.isfinite(found.kkt) | any(axis.path for axis in method.grid.axes)
            figures |= self._noise(sample, found.predictions, figures, solved)
        elif self.time_fits:
            figures["fit_seconds"] = np.full(len(cells), np.nan)
            if np.isfinite(found.kkt).any():
                warm_up()
            for at in found.finalists:
                start = time.perf_counter()
                refit(search, cells[at], sample)
                figures["fit_seconds"][at] = time.perf_counter() - start
        shared = {"y_test": sample.y_test, "y": sample.y, "fold": found.folds}
        # The prediction is copied, as a view would keep every other cell's alive.
        finalists = {
            at: shared | vars(finalist) | {"prediction": found.predictions[at].copy()}
            for at, finalist in found.finalists.items()
        }
        return Scored(errors, ok, found.solver, figures, finalists)

    def evaluate(self, search: Any, sample: Arrays, cells: np.ndarray) -> tuple[Arrays, Any]:
        """A frame of numbers goes as an array to a method that cannot take the frame."""

        def of(rows: Arrays, strict: bool) -> Any:
            given = {"groups": rows.groups, "sample_weight": rows.sample_weight, "confirm": not self._witness}
            return search.evaluate(rows.X, rows.y, rows.X_test, cells=cells, strict=strict, **given)

        if sample.has_names and (numbers := sample.as_numbers()):
            if np.equal((found := of(sample, False)).error, None).any():  # type: ignore[call-overload]
                return sample, found
            sample = numbers
        return sample, of(sample, self.strict)

    def _measure(
        self, name: str, truth: np.ndarray, predictions: np.ndarray, notes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A metric that raises must not fail its cell, or the test rows would have a say in selection."""
        try:
            with np.errstate(all="ignore"):
                return self.metrics[name].score(truth, predictions), notes
        except Exception as error:
            if self.strict:
                raise
            if len(predictions) <= 1:
                note = f"The metric {name} raised {type(error).__name__}: {error}"
                return np.full(len(notes), np.nan), np.array([own or note for own in notes], dtype=object)
        apart = [self._measure(name, truth, predictions[[i]], notes[[i]]) for i in range(len(notes))]
        return np.concatenate([values for values, _ in apart]), np.concatenate([note for _, note in apart])

    def _noise(
        self, sample: Arrays, predictions: np.ndarray, figures: Mapping[str, np.ndarray], solved: np.ndarray
    ) -> dict[str, np.ndarray]:
        """How far the predictions may move, and how far shaking them by that much moves each metric."""
        size = np.nanstd(sample.y) + np.sqrt(np.nan_to_num(figures["cv_mse"]))
        noise = np.where(solved, _SOLVED_NOISE, _PLAIN_NOISE) * size + 1e-12 * np.nanmax(np.abs(sample.y))
        found, notes = {NOISE: noise}, np.full(len(noise), None)
        # Outwards from the targets moves an error most, upwards a bias, and at random anything else.
        shakes = (
            np.sign(predictions - sample.y_test),
            1,
            np.random.default_rng(0).normal(size=predictions.shape),
        )
        for name in ("mse", "mae", *self.metrics.keys() - BUILT_IN.keys()):
            shaken = [
                self._measure(name, sample.y_test, predictions + noise[:, None] * s, notes)[0] for s in shakes
            ]
            with np.errstate(all="ignore"):
                moved = 2 * np.abs(np.array(shaken) - figures[name]).max(axis=0)
            found[NOISE + name] = np.where(
                (np.isnan(shaken) != np.isnan(figures[name])).any(axis=0), np.inf, moved
            )
        return found

    def _traced(self, kind: Kind, name: str) -> AbstractContextManager[None]:
        if self.ran is None or (kind == "metrics" and name in BUILT_IN):
            return nullcontext()
        return traced(self.ran.setdefault((kind, name), set()))


def refit(search: Any, cell: int, sample: Arrays) -> Any:
    return search.refit(
        int(cell), sample.X, sample.y, groups=sample.groups, sample_weight=sample.sample_weight
    )


def failed(count: int, error: str) -> Scored:
    figures = {"cv_mse": np.full(count, np.nan)}
    return Scored(
        np.array([error] * count, dtype=object), np.zeros(count, dtype=bool), np.full(count, None), figures
    )


def columns_of(results: Sequence[Scored]) -> dict[str, Any]:
    """The columns that say what each cell gave."""
    ok = np.concatenate([scored.ok for scored in results])
    size = len(results[0].ok)
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for scored in results for name in scored.figures):
        values = np.concatenate([scored.figures.get(name, np.full(size, np.nan)) for scored in results])
        columns[name] = pa.array(values, pa.float64(), mask=np.isnan(values) | ~ok)
    finalist = np.zeros(len(ok), dtype=bool)
    finalist[[n * size + at for n, scored in enumerate(results) for at in scored.finalists]] = True
    errors = np.concatenate([scored.errors for scored in results])
    noted = np.not_equal(errors, None)  # type: ignore[call-overload]
    errors[noted] = [error[:_LONGEST_ERROR].encode(errors="replace").decode() for error in errors[noted]]
    return columns | {
        "solver": pa.array(np.concatenate([scored.solvers for scored in results]), pa.string()),
        "status": pa.array(["failed", "ok"]).take(ok.astype(np.int8)),
        "error": pa.array(errors, pa.string()),
        "finalist": finalist,
    }
