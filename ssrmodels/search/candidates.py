"""From what a user typed, a dict of lists, a list of such dicts or distributions, to a checked `Grid`."""

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ssrmodels.core.grid import Axis, Grid
from ssrmodels.core.identity import identity, plain
from ssrmodels.core.model import Model, is_fast
from ssrmodels.core.names import no_such
from ssrmodels.core.parameters import Parameter, declared, explain_gamma
from ssrmodels.core.rows import is_pairwise

MOST_CELLS = 10_000_000
MOST_DRAWS = 100_000
# Draws are rounded, since their last bits differ between processors.
_DIGITS = 10
_TRIES_FOR_A_DRAW = 20


def last_step(estimator: Any) -> tuple[str, list[Any], Any]:
    """The prefix of a pipeline's last parameters, its earlier steps and its last. Any other estimator is its own."""
    if type(estimator) is not Pipeline or {"groups", "sample_weight"} & {*(estimator.transform_input or ())}:
        return "", [], estimator
    *earlier, (name, last) = estimator.steps
    prefix, inner, last = last_step(last)
    return (
        f"{name}__{prefix}",
        [step for _, step in earlier if step not in (None, "passthrough")] + inner,
        last,
    )


def default_grid(estimator: Any) -> dict[str, Any]:
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return {f"{step}__{name}": values for name, values in default_grid(last).items()}
    if not (own := isinstance(estimator, Model) and estimator.default_grid()):
        raise ValueError(f"{type(estimator).__name__} has no default grid. Pass a param_grid.")
    return own


def product_of(estimator: Any, param_grid: Any) -> Grid:
    """Every combination of a dict's values, or of those of each dict in a list."""
    grids = [_axes(estimator, grid) for grid in _dicts(estimator, param_grid, "param_grid")]
    if (size := sum(Grid(axes).size for axes in grids)) > MOST_CELLS:
        raise ValueError(f"The grid has {size:,} cells, and the limit is {MOST_CELLS:,}.")
    if len(grids) == 1:
        return Grid(grids[0])
    shapes = ([len(axis.values) for axis in axes] for axes in grids)
    positions = [np.indices(shape).reshape(len(shape), math.prod(shape)) for shape in shapes]
    return _joined(estimator, grids, positions)


def drawn_from(estimator: Any, distributions: Any, count: int, seed: int) -> Grid:
    """The first `count` different draws. Each parameter has a stream of its own, so more draws only add to them."""
    if not isinstance(count, Integral) or not 0 < count <= MOST_DRAWS:
        raise ValueError(f"n_iter must be a whole number from 1 to {MOST_DRAWS:,}, not {count!r}.")
    dicts = _dicts(estimator, distributions, "distributions")
    # Lists are checked whole, and put in order, so that neither luck nor their spelling matters.
    lists = [_axes(estimator, {n: v for n, v in each.items() if not _is_distribution(v)}) for each in dicts]
    if all(len(axes) == len(each) for axes, each in zip(lists, dicts, strict=True)) and (
        sum(Grid(axes).size for axes in lists) <= count
    ):
        return product_of(estimator, dicts)
    sources = [{**each, **{a.name: a.values for a in axes}} for each, axes in zip(dicts, lists, strict=True)]
    streams = [{name: _stream(name, own[name], [seed, k]) for name in own} for k, own in enumerate(sources)]
    chooser, seen = np.random.default_rng(seed), set()
    draws: list[list[dict[str, Any]]] = [[] for _ in dicts]
    for _ in range(_TRIES_FOR_A_DRAW * count):
        k = int(chooser.random() * len(dicts))
        draw = {name: next(stream) for name, stream in streams[k].items()}
        if (key := frozenset((name, _key(value)) for name, value in draw.items())) not in seen:
            seen.add(key)
            draws[k].append(draw)
        if len(seen) == count:
            break
    grids, positions = [], []
    for own in filter(None, draws):
        grids.append(axes := _axes(estimator, {name: [draw[name] for draw in own] for name in own[0]}))
        rows = [_positions(axis, [draw[axis.name] for draw in own]) for axis in axes]
        positions.append(np.array(rows, dtype=np.intp).reshape(len(axes), len(own)))
    return _joined(estimator, grids, positions)


def _dicts(estimator: Any, given: Any, name: str) -> list[Mapping[str, Any]]:
    dicts = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, Mapping) for each in dicts):
        raise ValueError(
            f"{name} must be a dict from parameter names to values, or a list of such dicts, not {given!r}."
        )
    if not any(dicts):
        owner = type(estimator).__name__
        raise ValueError(f"The grid for {owner} is empty. Name at least one parameter and its values.")
    return dicts


@dataclass(frozen=True, eq=False)
class _Variant:
    """An estimator with some of a grid's own estimators in place, which decide what other parameters it has."""

    estimator: Any
    names: Mapping[str, Any]
    declared: Mapping[str, Parameter]

    def takes(self, name: str, values: list[Any]) -> bool:
        if name in self.names:
            return True
        explain_gamma(self.estimator, str(name), values)
        try:  # Some libraries list only the parameters that were set.
            (changed := clone(self.estimator)).set_params(**{name: values[0]})
        except AttributeError, TypeError, ValueError:
            return False
        return name in changed.get_params(deep=True)

    def has_path(self, name: str) -> bool:
        prefix, _, last = last_step(self.estimator)
        own = is_fast(last) and name.startswith(prefix) and last.parameters.get(name.removeprefix(prefix))
        return bool(own and own.path)


def _axes(estimator: Any, grid: Mapping[str, Any]) -> tuple[Axis, ...]:
    """Check one dict of lists, and order it: declared parameters first, as their model lists them."""
    lists = {name: _listed(name, given) for name, given in grid.items()}
    variants = list(_variants(estimator, lists))
    for variant, name in itertools.product(variants, lists):
        if not variant.takes(name, lists[name]):
            known = [each for each in variant.names if "__" not in each or "__" in str(name)]
            raise ValueError(no_such(f"{type(estimator).__name__} parameter", name, known))
    for variant in variants:
        for name, parameter in variant.declared.items():
            for value in lists.get(name, [variant.names[name]] if name in variant.names else []):
                parameter.check(name, value)
    axes = []
    for name in _in_order(lists, variants[0].declared):
        values, parameters = lists[name], [variant.declared.get(name) for variant in variants]
        kernels = [value for value in values if isinstance(value, str)] if name.endswith("kernel") else []
        if any((kernel == "precomputed") != is_pairwise(estimator) for kernel in kernels):
            raise ValueError(
                f"{name}='precomputed' changes what X is. Set it on the estimator, not in a grid."
            )
        if all(each and not (each.integer or each.choices) for each in parameters):
            values = [value if value is None else float(value) for value in values]
        direction = _agreed(each.regularises if each else 0 for each in parameters)
        path = all(variant.has_path(name) for variant in variants) and None not in values
        axes.append(Axis(name, _sorted(name, values, direction), direction, path))
    return tuple(axes)


def _variants(estimator: Any, lists: Mapping[str, list[Any]]) -> Iterator[_Variant]:
    swapped = [name for name in lists if any(str(other).startswith(f"{name}__") for other in lists)]
    for values in itertools.product(*(lists[name] for name in swapped)):
        chosen = {name: clone(value, safe=False) for name, value in zip(swapped, values, strict=True)}
        variant = clone(estimator).set_params(**chosen) if chosen else estimator
        yield _Variant(variant, variant.get_params(deep=True), declared(variant))


def _joined(estimator: Any, grids: Sequence[tuple[Axis, ...]], positions: Sequence[np.ndarray]) -> Grid:
    """One grid from several, given the cells of each as positions on its own axes."""
    alike: dict[str, list[Axis]] = {}
    for axis in itertools.chain(*grids):
        alike.setdefault(axis.name, []).append(axis)
    axes = []
    for name in _in_order(alike, declared(estimator)):
        direction = _agreed(axis.direction for axis in alike[name])
        values = _sorted(name, [value for axis in alike[name] for value in axis.values], direction)
        axes.append(Axis(name, values, direction, all(axis.path for axis in alike[name])))
    columns = []
    for own, cells in zip(grids, positions, strict=True):
        indexed = {axis.name: (axis.values, index) for axis, index in zip(own, cells, strict=True)}
        column = np.full((len(axes), cells.shape[1]), -1)
        for row, axis in zip(column, axes, strict=True):
            if axis.name in indexed:
                values, index = indexed[axis.name]
                row[:] = _positions(axis, values)[index]
        columns.append(column)
    listed = np.hstack(columns)
    listed = listed[:, np.lexsort(listed[::-1])]
    return Grid(tuple(axes), listed[:, np.append(True, np.diff(listed).any(axis=0))])


def _in_order(names: Iterable[str], known: Iterable[str]) -> list[str]:
    given = set(names)
    return [*(name for name in known if name in given), *sorted(given.difference(known))]


def _agreed(directions: Iterable[int]) -> int:
    first, *others = set(directions)
    return 0 if others else first


def _listed(name: str, given: Any) -> list[Any]:
    if _is_distribution(given):
        raise ValueError(f"The grid's values for {name} must be a list. RandomCV draws from distributions.")
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable) or hasattr(given, "fit"):
        raise ValueError(f"The grid's values for {name} must be a list, such as [{given!r}].")
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    if not values:
        raise ValueError(f"The grid for {name} is empty. Give it at least one value.")
    return values


def _key(value: Any) -> tuple[Any, ...]:
    """Orders values, and tells 1 from 1.0: to a forest, one is a feature and the other is all of them."""
    if isinstance(value, float | Real) and value == value:
        return 0, value, type(value).__name__
    return 1, type(value).__name__ if hasattr(value, "get_params") else "", identity(value)


def _sorted(name: str, values: Iterable[Any], direction: int) -> tuple[Any, ...]:
    keyed: dict[tuple[Any, ...], Any] = {}
    for value in values:
        first = keyed.setdefault(_key(value), value)
        if first is not value and _code(first) != _code(value):
            raise ValueError(f"The grid for {name} has two values called {plain(value)}. Rename one.")
    return tuple(keyed[key] for key in sorted(keyed, reverse=direction > 0))


def _code(value: Any) -> Any:
    """What could differ between two values of one identity."""
    if code := getattr(value, "__code__", None):
        return code.co_code, code.co_consts, code.co_names
    return None if isinstance(value, list | tuple) else value if isinstance(value, type) else type(value)


def _positions(axis: Axis, values: Iterable[Any]) -> np.ndarray:
    index = {_key(value): position for position, value in enumerate(axis.values)}
    # A model of ours has had its whole numbers made floats.
    return np.array([index[key] if (key := _key(v)) in index else index[_key(float(v))] for v in values])


def _is_distribution(source: Any) -> bool:
    return any(hasattr(source, method) for method in ("rvs", "icdf", "get_sampler"))


def _stream(name: str, source: Any, seed: list[int]) -> Iterator[Any]:
    """Endless draws from a list, from one of SciPy's distributions or from one of Tune's."""
    rng = np.random.default_rng([*seed, zlib.crc32(str(name).encode())])
    while True:
        if isinstance(source, tuple):
            yield source[int(rng.random() * len(source))]
            continue
        if hasattr(source, "rvs"):
            values = np.ravel(source.rvs(size=64, random_state=rng)).tolist()
        elif hasattr(source, "icdf"):
            values = source.icdf(rng.random(64)).tolist()
        else:
            values = [source.sample(random_state=rng)]
        for value in values:
            value = value.item() if isinstance(value, np.generic) else value
            yield float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
