"""NaN in y marks an unlabelled row. This module says who may see such rows, and fits any regressor on its own."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_consistent_length, column_or_1d

from ssrmodels.core.arrays import Flags, Floats, weights
from ssrmodels.core.folds import divide, group_codes
from ssrmodels.core.parameters import signature_of
from ssrmodels.core.rows import as_table, is_pairwise, own_copy, take

# The parameters in which our searches keep their candidates.
GRIDS = ("param_grid", "distributions")


def is_semi_supervised(estimator: Any) -> bool:
    """Whether the estimator, or the one it wraps, has a true `semi_supervised` attribute."""
    return any(getattr(layer, "semi_supervised", False) for layer in layers(estimator))


def visible(estimator: Any, y: Floats, weight: Floats) -> Flags:
    """The rows that an estimator may see. A label of no weight is as good as a row that was never given."""
    unlabelled = np.isnan(y)
    return (weight > 0) | unlabelled if unlabelled.any() and is_semi_supervised(estimator) else weight > 0


def targets(y: Any) -> Floats:
    """y as a vector of floats, with at least one label and no infinity. A masked value is no label."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype == np.float64):
        y = as_table(y) if np.ma.isMaskedArray(y) else y
        y = y.to_numpy(na_value=np.nan) if hasattr(y, "isna") and y.isna().any(axis=None) else y
        y = column_or_1d(y, warn=True).astype(np.float64)
    if not np.isfinite(y).all():
        if np.isinf(y).any():
            raise ValueError(
                f"y contains infinity, first in row {np.isinf(y).argmax()}. NaN marks a missing label."
            )
        if np.isnan(y).all():
            raise ValueError("y has no labels: every value is NaN.")
    return y


def fit_on(estimator: Any, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Any:
    """Fit any regressor, on copies. Only a semi-supervised one gets the unlabelled rows.

    `groups` reach whatever cross-validates inside it. If they or the weights cannot, that is an error.
    """
    X, y = as_table(X), targets(y)
    if is_ours(type(estimator)):
        return estimator.fit(X, y, **fit_arguments(estimator, X, y, groups, sample_weight))
    if groups is not None or X.shape[0] != len(y):
        check_consistent_length(X, y, groups)
    weight, width = weights(sample_weight, y), X.shape[1:]
    seen = visible(estimator, y, weight)
    X, y = take(X, seen, seen if width == y.shape and is_pairwise(estimator) else None), y[seen]
    groups = None if groups is None else np.asarray(groups)[seen]
    sample_weight = None if sample_weight is None else np.where(np.isnan(y), 1.0, weight[seen])
    given = fit_arguments(estimator, X, y, groups, sample_weight)
    with config_context(enable_metadata_routing=False) if given else nullcontext():
        estimator.fit(X, y, **given)
    for layer in layers(estimator):
        if _tunes(layer) and np.isnan(getattr(layer, "best_score_", 0.0)):
            raise ValueError(f"{type(layer).__name__} scored every candidate as NaN, and took the first.")
    if X.shape[1:] == width:
        return estimator
    # It knows only the labelled rows' columns of a kernel, and will be given them all.
    return make_pipeline(FunctionTransformer(take, kw_args={"rows": slice(None), "columns": seen}), estimator)


def predict_with(estimator: Any, X: Any) -> Floats:
    """Any regressor's predictions, made from a copy."""
    found = estimator.predict(X if is_ours(type(estimator)) else own_copy(X))
    predicted = found.filled(np.nan) if isinstance(found, np.ma.MaskedArray) else np.array(found, dtype=float)
    if predicted.size != X.shape[0]:
        name = type(estimator).__name__
        raise ValueError(f"{name} gave {predicted.size} predictions for {X.shape[0]} rows.")
    return predicted.ravel()


def fit_arguments(estimator: Any, X: Any, y: Floats, groups: Any, sample_weight: Any) -> dict[str, Any]:
    """The keywords for `fit`. Another library's search has its `cv` replaced by splits that keep groups whole."""
    given = {}
    if sample_weight is not None:
        if (name := _keyword(estimator, "sample_weight")) is None:
            raise ValueError(f"{type(last_layer(estimator)).__name__} takes no sample_weight.")
        given[name] = np.array(sample_weight, dtype=float)
    if groups is not None and (name := _keyword(estimator, "groups")):
        given[name] = np.array(groups)
    if is_ours(type(estimator)):
        return given
    reached = set()
    for layer in layers(estimator):
        if groups is not None and _takes(layer, "groups") and _keyword(estimator, "groups"):
            reached |= set(map(id, parts(layer)))
        elif hasattr(layer, "cv") and not is_ours(type(layer)):
            _prepare_folds(layer, X, y, groups)
            reached.add(id(layer))
        if not _hands_on_its_rows(layer):
            break
    unreached = [] if groups is None else [part for part in parts(estimator) if id(part) not in reached]
    apart = [part for part in unreached if _tunes(part) or (_tunes_a_pilot(part) and np.isnan(y).any())]
    if apart and _repeat(np.asarray(groups)[~np.isnan(y)]):
        raise ValueError(
            f"groups cannot reach the {type(apart[0]).__name__} inside {type(estimator).__name__}, whose folds "
            "would then split them. Put the search outermost, with GridCV, or let `fit` take groups."
        )
    return given


def layers(estimator: Any) -> Iterator[Any]:
    """An estimator, the one that it wraps or ends in, and so on inwards. Of a fitted one, the fitted copies."""
    while estimator is not None:
        yield estimator
        if isinstance(estimator, Pipeline):
            estimator = estimator.steps[-1][1]
        elif isinstance(estimator, FrozenEstimator):
            return
        else:
            fitted = getattr(estimator, "__dict__", {})
            inner = [fitted.get(name) for name in ("best_estimator_", "regressor_", "estimator_")]
            inner += [getattr(estimator, name, None) for name in ("estimator", "regressor")]
            estimator = next((each for each in inner if hasattr(each, "fit")), None)


def last_layer(estimator: Any) -> Any:
    return list(layers(estimator))[-1]


def parts(value: Any, grids: bool = False) -> Iterator[Any]:
    """Every estimator and splitter in a value, but for frozen ones. With `grids`, also our searches' candidates."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from parts(item, grids)
    elif not (value is None or isinstance(value, float | int | str | bytes | type | FrozenEstimator)):
        if hasattr(value, "get_params") or hasattr(value, "split"):
            yield value
        if hasattr(value, "get_params"):
            skipped = GRIDS if not grids and any(map(is_ours, type(value).__mro__)) else ()
            inner = [part for name, part in value.get_params(deep=False).items() if name not in skipped]
            yield from parts(inner, grids)


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("ssrmodels.")


def _prepare_folds(search: Any, X: Any, y: Floats, groups: Any) -> None:
    if np.isnan(y).any() and getattr(search, "scoring", None) is not None:
        raise ValueError(
            f"{type(search).__name__} would score the unlabelled rows, get NaN, and take its first candidate. "
            "Tune a semi-supervised model with GridCV or RandomCV, which take the same scoring."
        )
    cv = 5 if search.cv is None and _tunes(search) else search.cv
    if groups is None or not (isinstance(cv, Integral) or hasattr(cv, "get_n_splits")):
        return
    labelled = np.asarray(groups)[~np.isnan(y)]
    if isinstance(cv, Integral):
        if not _repeat(labelled):
            return
        cv = max(2, min(int(cv), group_codes(labelled).max() + 1))
    rows = np.arange(len(y))
    folds = divide(X, y, groups, cv, 0, np.ones(len(y), dtype=bool))
    search.cv = [
        (np.delete(rows, fold.test) if fold.train is None else fold.train, fold.test) for fold in folds
    ]


def _repeat(groups: np.ndarray) -> bool:
    return len(set(groups.tolist())) < len(groups)


def _tunes(part: Any) -> bool:
    """Whether this is a search, ours or another library's."""
    return hasattr(part, "cv") and hasattr(part, "refit")


def _tunes_a_pilot(part: Any) -> bool:
    return hasattr(part, "helper") and _tunes(part.helper())


def _takes(estimator: Any, name: str) -> bool:
    return name in _arguments(getattr(type(estimator), "fit", None))


def _hands_on_its_rows(layer: Any) -> bool:
    """Whether a wrapper fits what it wraps once, on the same rows, with any keywords that it was given."""
    return isinstance(layer, Pipeline) or (_takes(layer, "**") and not isinstance(layer, MetaEstimatorMixin))


@lru_cache(maxsize=256)
def _arguments(fit: Any) -> frozenset[str]:
    parameters = signature_of(fit).parameters.values() if callable(fit) else ()
    return frozenset("**" if each.kind is each.VAR_KEYWORD else each.name for each in parameters)


def _keyword(estimator: Any, name: str) -> str | None:
    """The keyword of `fit` by which an argument reaches a layer that takes it."""
    prefix = ""
    for layer in layers(estimator):
        if _takes(layer, name):
            return prefix + name
        if isinstance(layer, Pipeline):
            prefix += f"{layer.steps[-1][0]}__"
        elif not (_hands_on_its_rows(layer) or (name == "sample_weight" and _tunes(layer))):
            break
    return None
