"""The view that a sweep takes of any method: a search with the sweep's folds, seed, solver and loss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from ssrmodels.core.grid import Grid
from ssrmodels.core.identity import identity, is_default, literal
from ssrmodels.core.labels import GRIDS, is_ours, parts
from ssrmodels.core.model import Model
from ssrmodels.core.parameters import declared
from ssrmodels.search.base import Search
from ssrmodels.search.inner import lacks_seed

# These change no result.
_IDLE = ("n_jobs", "verbose", "memory")


@dataclass(frozen=True)
class Default:
    """A parameter's value that the user did not choose, and that an upgrade may change."""

    value: Any


class _OneCell(Search):
    """A plain regressor, seen as a search with nothing to choose."""

    def _candidates(self) -> Grid:
        values = self.estimator.get_params(deep=True)
        for name, parameter in declared(self.estimator).items():
            if name in values:
                parameter.check(name, values[name])
        return Grid()


def as_search(method: Any, folds: Any, seed: int, solver: str | None = None, scoring: Any = None) -> Search:
    """A copy of a search or of any regressor, with a sweep's settings.

    `folds` and `scoring` serve a method that names no splitter or loss of its own. The seed reaches every search and
    model of this package, nested ones included, and any other estimator or splitter whose `random_state` is unset.
    """
    if isinstance(method, type) or not all(
        hasattr(method, name) for name in ("fit", "predict", "get_params")
    ):
        raise ValueError(
            f"A method must be a GridCV or a scikit-learn regressor, such as SVR(), not {method!r}."
        )
    search = clone(method)
    if isinstance(search, Search):
        search.cv = folds if isinstance(search.cv, Integral) else search.cv
        search.scoring = scoring if search.scoring is None else search.scoring
        if _changes_a_search(type(search)):
            search = _OneCell(search, cv=search.cv, scale=False, scoring=search.scoring)
    else:
        search = _OneCell(search, cv=folds, scale=False, scoring=scoring)
    for part in parts(search, grids=True) if solver else ():
        if isinstance(part, Model) and "solver" in part.parameters:
            part.parameters["solver"].check("solver", solver)
            part.solver = solver
    # Every replication has the same cells, so random ones are drawn before the seed is replaced.
    search.random_state = 0 if search.random_state is None else search.random_state
    vars(search)["_fixed_grid"] = search.grid()
    for part in parts(search):
        if isinstance(part, Search):
            part.n_jobs = None  # A trial has one core.
        if (
            lacks_seed(part)
            or isinstance(part, Search)
            or (is_ours(type(part)) and hasattr(part, "random_state"))
        ):
            part.random_state = seed % 2**32
    return search


def settings(search: Search) -> dict[str, Any]:
    """What a search declares, apart from its stored grid, as plain values. The sweep's seed is left out.

    The loss is among them only if it shapes the cells themselves, through a pilot, an inner search or an average.
    """
    stored, criterion = search.stored_grid(), search.criterion()
    found = {
        "cv": search.cv if isinstance(search.cv, int) else identity(search.cv),
        "scale": search.scaling(),
    }
    if search.grid().size != stored.size or search.grid().axes != stored.axes:
        found |= {"search": type(search).__name__, "param_grid": _text_of(search.grid())}
    inner = parts([search.estimator, [axis.values for axis in stored.axes]])
    tunes = "param_grid" in found or any(
        isinstance(part, Search) or hasattr(part, "helper") for part in inner
    )
    if criterion.key == "loss" or (criterion.key != "mse" and tunes):
        found["scoring"] = criterion.name
    # A parameter that only some cells set keeps its value in the others.
    everywhere = [stored.listed is None or stored.listed[k].min() >= 0 for k in range(len(stored.axes))]
    swept = tuple(f"{axis.name}__" for axis, whole in zip(stored.axes, everywhere, strict=True) if whole)
    for name, value in _declared(search.estimator, ""):
        if not f"{name}__".startswith(swept) and not (
            name.endswith("random_state") and value == search.random_state
        ):
            found[name or "estimator"] = value
    return found


def _declared(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Functions and other objects appear by name, so that nothing that they hold is written down."""
    value = value.item() if isinstance(value, np.generic) else value
    prefix = f"{name}__" if name else ""
    if value is None or isinstance(value, bool | int | float | str):
        yield name, value
    elif literal(value) or isinstance(value, np.ndarray):
        yield name, identity(value)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield name, type(value).__name__
        for key, part in value.get_params(deep=False).items():
            if isinstance(value, Search) and key in GRIDS:
                yield prefix + key, _text_of(value.grid())
            elif key == "steps":
                yield prefix + key, literal([step for step, _ in part])
                yield from (entry for step, each in part for entry in _declared(each, prefix + step))
            elif key not in _IDLE:
                for path, plain in _declared(part, prefix + key):
                    yield path, Default(plain) if is_default(value, key, part) else plain
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _declared(part, f"{prefix}{key}")
    else:
        yield name, getattr(value, "__name__", type(value).__name__)


def _text_of(grid: Grid) -> str:
    if grid.listed is None and all(literal(axis.values) for axis in grid.axes):
        return "; ".join(f"{axis.name} in {literal(axis.values)}" for axis in grid.axes)
    digest = int(grid.points(np.arange(grid.size)).sum()) % 2**32
    return f"{grid.size} cells of {', '.join(axis.name for axis in grid.axes)} ({digest:08x})"


def _changes_a_search(cls: type) -> bool:
    """Whether a user's subclass overrides anything, so that only its own `fit` and `predict` speak for it."""
    ours = next(base for base in cls.__mro__ if is_ours(base))
    names = (name for name in dir(ours) if not name.startswith(("__", "_abc_", "set_")))
    return any(name in vars(base) for name in names for base in cls.__mro__[: cls.__mro__.index(ours)])
