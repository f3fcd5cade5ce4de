"""Fit one path of cells in one round: along the path for our models, and by `fit` and `predict` for any other."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from ssrmodels.core.arrays import Floats
from ssrmodels.core.grid import Path
from ssrmodels.core.labels import fit_on, is_semi_supervised, last_layer, layers, predict_with
from ssrmodels.core.model import Regressor, is_fast
from ssrmodels.core.rows import as_table, own_copy, take
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.search.inner import in_units, outermost, with_few_folds
from ssrmodels.search.job import Data, Round


@dataclass(frozen=True, eq=False)
class Steps:
    """What is done to rows on their way to the last step: a choice of a kernel's columns, then a pipeline's steps."""

    columns: np.ndarray | None = None
    fitted: list[Any] = field(default_factory=list)
    reader: Regressor | None = None

    def __call__(self, X: Any) -> Any:
        X = X if self.columns is None else take(X, slice(None), self.columns)
        X = own_copy(X) if self.fitted else X
        for step in self.fitted:
            X = step.transform(X)
        return as_table(X) if self.reader is None else self.reader._features(X, reset=False)


NO_STEPS = Steps()


@dataclass(frozen=True, eq=False)
class Fitted:
    """The cells `part` of a path, after one round. `held_out` is in the user's units, and `fits` in `target`'s."""

    part: slice
    held_out: Floats
    fits: Fits
    target: Scaling
    steps: Steps


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def fit_round(
    data: Data, round: Round, steps: list[Any], paths: list[tuple[Any, Path]], strict: bool
) -> Iterator[list[Fitted]]:
    """Fit last steps of one kind along their paths. Unless `strict`, a failure spoils only its own cell."""
    fitter = _Together(round) if round.shared else _Alone(data, round, steps, paths[0][0])
    for model, path in paths:
        yield _guarded(fitter, model, path, 0, strict)


def _guarded(fitter: _Together | _Alone, model: Any, path: Path, first: int, strict: bool) -> list[Fitted]:
    count = len(path.cells)
    try:
        return [Fitted(slice(first, first + count), *fitter.fit(model, path))]
    except Exception as error:
        if strict:
            raise
        if count > 1:
            alone = (_guarded(fitter, model, path.part(slice(k, k + 1)), k, strict) for k in range(count))
            return [fitted for each in alone for fitted in each]
        nothing = np.full((1, len(fitter.round.places)), np.nan)
        failed = Fits(nothing, None, errors={0: describe(error)})
        return [Fitted(slice(first, first + 1), nothing, failed, Scaling([0.0], [1.0]), NO_STEPS)]


@dataclass(frozen=True, eq=False)
class _Together:
    round: Round

    def fit(self, model: Any, path: Path) -> tuple[Floats, Fits, Scaling, Steps]:
        assert self.round.shared is not None
        splits, target = self.round.shared
        fits = _along(model, splits, path, splits.final)
        held = slice(None) if len(self.round.places) == len(splits.fold) else splits.fold >= 0
        return target.undo(fits.held_out[:, held], splits.fold[held]), fits, target, NO_STEPS


class _Alone:
    """One split, with a pipeline's earlier steps fitted on its own rows, once for all the cells."""

    def __init__(self, data: Data, round: Round, steps: list[Any], model: Any) -> None:
        self.data, self.round, self.unfitted = data, round, steps
        self.reader = copy.copy(model) if is_fast(model) else None
        rows = np.delete(np.arange(len(data.y)), round.held) if round.rows is None else round.rows
        self.rows = rows if is_semi_supervised(model) else rows[~np.isnan(data.y[rows])]

    def fit(self, model: Any, path: Path) -> tuple[Floats, Fits, Scaling, Steps]:
        if isinstance(ready := self._ready, Exception):
            raise ready
        splits, target, steps, X_held = ready
        if self.reader:
            model.check_size(len(splits.X))
            fits = _along(model, splits, path, self.round.final)
        else:
            fits = self._plainly(model, splits)
        assert fits.functions is not None
        held_out = np.empty((len(path.cells), 0)) if self.round.final else target.undo(fits.functions(X_held))
        if not self.round.final:
            fits = Fits(held_out, None, kkt=fits.kkt, errors=fits.errors)
        return held_out, fits, target, steps

    @cached_property
    def _ready(self) -> tuple[Splits, Scaling, Steps, Any] | Exception:
        try:
            return self._prepare()
        except Exception as error:  # Kept, so that the steps do not fail anew for each cell.
            return error

    def _prepare(self) -> tuple[Splits, Scaling, Steps, Any]:
        data, columns = self.data.of_rows(self.rows), self.rows if self.data.pairwise else None
        # Summed as among shared splits, since a tree's ties turn on the targets' last bits.
        times = np.bincount(self.rows, minlength=len(self.data.y)) * ~np.isnan(self.data.y)
        scaling = self.data.scaling(times[None] > 0) if times.max() == 1 else None
        splits, target = data.splits(np.full(times.sum(), -1), 1, True, scaling)
        X, fitted, reader = data.X, [clone(step) for step in self.unfitted], self.reader
        for step in fitted:
            y = _labels(splits)
            X = (
                step.fit_transform(X, y)
                if hasattr(step, "fit_transform")
                else step.fit(own_copy(X), y).transform(X)
            )
        if reader:
            X = reader._features(X, reset=True)
        steps = Steps(columns, fitted, reader)
        X_held = None if self.round.final else steps(take(self.data.X, self.round.held))
        return replace(splits, X=as_table(X)), target, steps, X_held

    def _plainly(self, model: Any, splits: Splits) -> Fits:
        fitted = in_units(clone(model), splits.target, 0)
        weight = None if self.data.weight is None else splits.weight[0]
        if not self.round.final and outermost(fitted):
            groups = splits.labelled if splits.groups is None else splits.groups[splits.labelled]
            with_few_folds(fitted, len(set(groups.tolist())))
        fit_on(fitted, splits.X, _labels(splits), splits.groups, weight)
        inner = last_layer(fitted)
        own = vars(inner) if isinstance(inner, Regressor) else {}
        kkt = np.array([own["kkt_"]]) if "kkt_" in own else None
        if not self.round.final:
            return Fits(np.empty(0), _Predictions(fitted), kkt=kkt)
        return Fits(
            np.empty(0),
            _Predictions(fitted),
            _Bounds(fitted) if hasattr(fitted, "predict_bounds") else None,
            kkt=kkt,
            by_osqp=np.array([own["solver_"] == "osqp"]) if "solver_" in own else None,
            n_support=np.array([len(inner.support_)]) if hasattr(inner, "support_") else None,
            learned=_columns([fitted]),
        )


def _along(model: Any, splits: Splits, path: Path, final: bool) -> Fits:
    fits = model.fit_grid(splits, path.varied, len(path.cells))
    if not (final and hasattr(model, "fit_columns")):
        return fits
    # The user's method describes a fitted model, so each cell gets one.
    weight, fitted = splits.weight[-1], []
    for k in range(len(path.cells)):
        one = copy.copy(model)
        vars(one).update({name: column[k].item() for name, column in path.varied.items()})
        given = None if np.isin(weight, (0, 1)).all() else weight
        fitted.append(fit_on(one, splits.X, _labels(splits), splits.groups, given))
    return replace(fits, learned=fits.learned | _columns(fitted))


def _labels(splits: Splits) -> Floats:
    return np.where(splits.weight[-1] > 0, splits.y[-1], np.nan)


def _columns(models: list[Any]) -> dict[str, Floats]:
    """What each fitted model's `fit_columns` gives, wherever in a wrapper it is."""
    columns: dict[str, Floats] = {}
    for k, model in enumerate(models):
        # An ensemble keeps only an unfitted pattern of its members.
        fitted = takewhile(lambda layer: not hasattr(layer, "estimators_"), layers(model))
        for layer in (layer for layer in fitted if hasattr(layer, "fit_columns")):
            for name, value in layer.fit_columns().items():
                if not (isinstance(name, str) and name.isidentifier() and isinstance(value, Real | np.bool_)):
                    raise ValueError(
                        f"fit_columns must give a number for each plain name, not {name!r}: {value!r}."
                    )
                columns.setdefault(name, np.full(len(models), np.nan))[k] = value
    return columns


@dataclass(frozen=True, eq=False)
class _Predictions:
    estimator: Any

    def __call__(self, X: Any) -> Floats:
        return predict_with(self.estimator, X)[None]


@dataclass(frozen=True, eq=False)
class _Bounds:
    estimator: Any

    def __call__(self, X: Any) -> Floats:
        return np.stack(self.estimator.predict_bounds(own_copy(X)))[:, None]
