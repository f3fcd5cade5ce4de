"""A parameter grid in one canonical order, and the paths along which its cells share work."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ssrmodels.core.arrays import Integers
from ssrmodels.core.parameters import Parameter, declared


@dataclass(frozen=True)
class Axis:
    """A swept parameter, its values running from the most regularised to the least.

    `direction` is +1 if larger values regularise more, -1 if smaller ones do, and 0 if that is unknown; the
    values then ascend. Cells that differ only in `path` parameters share their work.
    """

    name: str
    values: tuple[Any, ...]
    direction: int = 0
    path: bool = False


@dataclass(frozen=True, eq=False)
class Path:
    """Cells that share `fixed` values, in an order in which each is close to the one before."""

    cells: Integers
    fixed: dict[str, Any]
    varied: dict[str, np.ndarray]


def axes_of(estimator: Any, grid: Mapping[str, Any] | None, fast: bool) -> tuple[Axis, ...]:
    """Check a grid, and order it. A cell is an index into the product of these axes, so the lowest wins a tie."""
    known, owner = declared(estimator), type(estimator).__name__
    grid = _default(estimator) if grid is None else grid
    if not isinstance(grid, Mapping):
        raise ValueError(f"param_grid must be a dict from parameter names to lists of values, not {grid!r}.")
    if not grid:
        raise ValueError(f"The grid for {owner} is empty. Name at least one parameter and its values.")
    names = estimator.get_params(deep=True)
    for name in grid:
        if name not in names:
            own = ", ".join(each for each in names if "__" not in each or "__" in str(name))
            raise ValueError(f"{owner} has no parameter {name!r}. It has: {own}.")
    axes = []
    for name in [*(name for name in known if name in grid), *sorted(set(grid) - set(known))]:
        parameter = known.get(name)
        values = _values(name, grid[name], parameter)
        direction = parameter.regularises if parameter else 0
        path = bool(fast and parameter and parameter.path and "__" not in name and None not in values)
        axes.append(Axis(name, values[::-1] if direction > 0 else values, direction, path))
    return tuple(axes)


def size(axes: tuple[Axis, ...]) -> int:
    return math.prod(len(axis.values) for axis in axes)


def positions(axes: tuple[Axis, ...], cells: Any) -> tuple[Any, ...]:
    """For each axis, the index of these cells' values."""
    return np.unravel_index(cells, [len(axis.values) for axis in axes]) if axes else ()


def values_at(axes: tuple[Axis, ...], cell: int) -> dict[str, Any]:
    return {axis.name: axis.values[index] for axis, index in zip(axes, positions(axes, cell), strict=True)}


def paths(axes: tuple[Axis, ...], cells: Integers) -> Iterator[Path]:
    """Group the cells. A path sweeps its first parameter back and forth, and its later ones more slowly."""
    indexed = list(zip(axes, positions(axes, cells), strict=True))
    group, rank = np.zeros((2, len(cells)), dtype=np.intp)
    for axis, index in indexed:
        if not axis.path:
            group = group * len(axis.values) + index
    for axis, index in reversed(indexed):
        if axis.path:
            rank = rank * len(axis.values) + np.where(rank % 2, len(axis.values) - 1 - index, index)
    order = np.lexsort((rank, group))
    columns = {axis.name: np.array(axis.values)[index] for axis, index in indexed if axis.path}
    edges = [0, *(np.flatnonzero(np.diff(group[order])) + 1).tolist(), len(order)]
    for start, stop in pairwise(edges):
        members = order[start:stop]
        fixed = {axis.name: axis.values[index[members[0]]] for axis, index in indexed if not axis.path}
        yield Path(cells[members], fixed, {name: column[members] for name, column in columns.items()})


def _default(estimator: Any) -> dict[str, Any]:
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return {f"{step}__{name}": values for name, values in _default(last).items()}
    own = {name: each.grid for name, each in declared(estimator).items() if each.grid and "__" not in name}
    if not own:
        raise ValueError(f"{type(estimator).__name__} has no default grid. Pass a param_grid.")
    if getattr(estimator, "kernel", None) == "linear":
        own.pop("sigma2", None)
    return own


def _values(name: str, given: Any, parameter: Parameter | None) -> tuple[Any, ...]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable) or hasattr(given, "fit"):
        raise ValueError(f"The grid's values for {name} must be a list, such as [{given!r}].")
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    if not values:
        raise ValueError(f"The grid for {name} is empty. Give it at least one value.")
    if parameter:
        for value in values:
            parameter.check(name, value)
        if not (parameter.integer or parameter.choices):
            values = [value if value is None else float(value) for value in values]
    keyed = {(0, value) if isinstance(value, Real) else (1, _text(value)): value for value in values}
    return tuple(keyed[key] for key in sorted(keyed))


def _text(value: Any) -> str:
    # scikit-learn shortens the repr of a long estimator, which would make two of them look alike.
    return repr((type(value), value.get_params()) if hasattr(value, "get_params") else value)
