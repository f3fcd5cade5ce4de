"""Take the cells of a grid through every round, on one core or several, and pool their held-out errors."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed

from ssrmodels.core import limits
from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.grid import Grid, Path
from ssrmodels.core.labels import is_semi_supervised
from ssrmodels.core.model import FitError, is_fast
from ssrmodels.search.candidates import last_step
from ssrmodels.search.fitting import Fitted, fit_round
from ssrmodels.search.job import Data, Job, Round

# Rounds that are not shared run one after the other, so this many held-out predictions wait for the last.
_MOST_WAITING = 1 << 24
_TASKS_PER_CORE = 4


@dataclass(frozen=True, eq=False)
class Scored:
    """Some cells of one path, in the user's units. A failed cell has NaN in `cv`, and its cause in `errors`.

    `kkt` is the worst residual of each cell's fits, and `final` the fit on every label, if there is one.
    """

    cells: Integers
    held_out: Floats
    cv: dict[str, Floats]
    errors: dict[int, str]
    kkt: Floats
    final: Fitted | None = None


@dataclass(frozen=True, eq=False)
class _Batch:
    """Last steps and their paths, which all follow the same earlier `steps` through the same `rounds`."""

    steps: list[Any]
    rounds: list[Round]
    fast: bool
    paths: list[tuple[Any, Path]] = field(default_factory=list)


def score(grid: Grid, cells: Integers, job: Job, strict: bool) -> Iterator[Scored]:
    """Score the cells, path by path. A failure is raised if `strict`, and otherwise spoils only its own cell."""
    cores = job.data.cores
    batches = list(_batches(grid, cells, job))
    if cores > 1:
        batches = [piece for batch in batches for piece in _pieces(batch, cores, len(batches))]
    done = _in_turn(batches, job, strict) if cores == 1 else _at_once(batches, job, strict, cores)
    for batch in batches:
        for (_, path), *fitted in zip(batch.paths, *islice(done, len(batch.rounds)), strict=True):
            yield from _pooled(path, batch.rounds, fitted, job, strict)


def judged(held_out: Floats, errors: dict[int, str], job: Job) -> dict[str, Floats]:
    """The losses of held-out predictions. Whatever has none is added to `errors`, and has NaN for them all."""
    if not job.folds:
        return {
            name + se: np.full(1, np.nan) for name in ("mse", "mae", job.criterion.key) for se in ("", "_se")
        }
    with np.errstate(invalid="ignore", over="ignore"):
        cv, failures = job.criterion.errors(held_out, job.truth)
    if not math.isfinite(cv["mse"].sum()):
        broken = np.flatnonzero(~np.isfinite(cv["mse"])).tolist()
        failures |= dict.fromkeys(broken, "a held-out prediction is NaN or infinite")
    errors.update(failures | errors)
    for column in cv.values() if errors else ():
        column[list(errors)] = np.nan
    return cv


@dataclass(frozen=True, eq=False)
class _Variant:
    """The estimator with some of a cell's values. `declared` maps the names that its last step can take later."""

    prefix: str
    steps: list[Any]
    last: Any
    declared: dict[str, str]
    fast: bool
    semi_supervised: bool

    @classmethod
    def of(cls, estimator: Any) -> _Variant:
        prefix, steps, last = last_step(estimator)
        fast = is_fast(last)
        declared = {prefix + name: name for name in last.parameters} if fast else {}
        return cls(prefix, steps, last, declared, fast, is_semi_supervised(last))


def _batches(grid: Grid, cells: Integers, job: Job) -> Iterator[_Batch]:
    variants: dict[Any, _Variant] = {}
    batches: dict[Any, _Batch] = {}

    def variant_at(values: dict[str, Any]) -> _Variant:
        if (key := _key(values)) not in variants:
            variants[key] = _Variant.of(job.model_at(values))
        return variants[key]

    for path in grid.paths(cells):
        # Cells that differ only in what a model declares share one estimator, and so the work of its pilot.
        objects = {
            name: value for name, value in path.fixed.items() if not isinstance(value, float | int | str)
        }
        names = variant_at(objects).declared
        rest = {name: value for name, value in path.fixed.items() if name in objects or name not in names}
        variant = variant_at(rest)
        model = copy.copy(variant.last) if variant.fast else variant.last
        if variant.fast:
            vars(model).update({names[name]: value for name, value in path.fixed.items() if name not in rest})
        earlier = {name: value for name, value in rest.items() if not name.startswith(variant.prefix)}
        if variant.prefix.count("__") == 1:
            earlier.pop(variant.prefix.removesuffix("__"), None)
        key = variant.prefix, variant.fast, variant.semi_supervised, _key(earlier)
        if key not in batches:
            rounds = job.together if variant.fast and not variant.prefix else job.apart
            batches[key] = _Batch(variant.steps, rounds, variant.fast)
        varied = {name.removeprefix(variant.prefix): column for name, column in path.varied.items()}
        batches[key].paths.append((model, Path(path.cells, path.fixed, varied)))
    for batch in batches.values():
        waiting = sum(len(path.cells) for _, path in batch.paths) * len(job.held[0]) * (len(batch.rounds) > 1)
        yield from _dealt(batch, math.ceil(waiting / _MOST_WAITING))


def _key(values: dict[str, Any]) -> tuple[Any, ...]:
    return tuple((name, id(value)) for name, value in values.items())


def _dealt(batch: _Batch, count: int) -> list[_Batch]:
    """A batch in about `count` pieces. A path is cut only if there are too few."""
    if count <= 1:
        return [batch]
    each = max(1, count // len(batch.paths))
    paths = [
        (model, path.part(part)) for model, path in batch.paths for part in _slices(len(path.cells), each)
    ]
    return [replace(batch, paths=paths[part]) for part in _slices(len(paths), count)]


def _slices(length: int, count: int) -> list[slice]:
    edges = np.linspace(0, length, min(count, length) + 1).round().astype(int)
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def _pieces(batch: _Batch, cores: int, batches: int) -> list[_Batch]:
    """Enough tasks to keep the cores busy, the least regularised and slowest first."""
    tasks = batches * len(batch.rounds)
    if batch.rounds[0].shared:
        wanted = max(len(batch.paths), math.ceil(_TASKS_PER_CORE * cores / tasks))
    elif batch.steps:
        # Each piece fits the earlier steps again, so there are only enough to give every core as many.
        wanted = cores // math.gcd(cores, tasks) if tasks < _TASKS_PER_CORE**2 * cores else 1
    else:
        wanted = math.ceil(_TASKS_PER_CORE**2 * cores / tasks)
    return _dealt(batch, wanted)[::-1]


def _in_turn(batches: list[_Batch], job: Job, strict: bool) -> Iterator[Any]:
    for batch in batches:
        for round in batch.rounds:
            fitted = fit_round(job.data, round, batch.steps, batch.paths, strict)
            # A split's copy of the rows is dropped before the next is made. Fitted models wait to be asked for.
            yield fitted if round.shared or round.final else list(fitted)


def _at_once(batches: list[_Batch], job: Job, strict: bool, cores: int) -> Iterator[Any]:
    """Our solver lets go of Python's lock, so threads will do for it. Other libraries get processes."""
    tasks = [(round, batch.steps, batch.paths) for batch in batches for round in batch.rounds]
    if not all(batch.fast for batch in batches):
        return iter(Parallel(cores)(delayed(_task)(job.data, strict, *task) for task in tasks))
    with limits.blas_threads(len(job.data.y), math.inf):
        return iter(in_threads(lambda task: _task(job.data, strict, *task), tasks, cores))


def in_threads[T](function: Callable[[Any], T], items: Iterable[Any], cores: int) -> list[T]:
    if cores == 1:
        return list(map(function, items))
    threads = ThreadPoolExecutor(cores, initializer=partial(set_config, **get_config()))
    try:
        return list(threads.map(function, items))
    finally:
        threads.shutdown(cancel_futures=True)


def _task(data: Data, strict: bool, round: Round, steps: list[Any], paths: Any) -> list[list[Fitted]]:
    return list(fit_round(data, round, steps, paths, strict))


def _pooled(
    path: Path, rounds: list[Round], found: list[list[Fitted]], job: Job, strict: bool
) -> Iterator[Scored]:
    count, errors = len(path.cells), {}
    held_out, kkt = np.empty((count, len(job.held[0]))), np.full(count, np.nan)
    for round, pieces in zip(rounds, found, strict=True):
        for fitted in pieces:
            held_out[fitted.part, round.places if len(rounds) > 1 else slice(None)] = fitted.held_out
            errors.update({fitted.part.start + k: text for k, text in fitted.fits.errors.items()})
            if fitted.fits.kkt is not None:
                kkt[fitted.part] = np.fmax(kkt[fitted.part], fitted.fits.kkt)
    cv = judged(held_out, errors, job)
    if errors and strict:
        raise FitError(next(iter(errors.values())))
    if not job.final:
        yield Scored(path.cells, held_out, cv, errors, kkt)
        return
    for final in found[-1]:
        own, first = final.part, final.part.start
        failed = {k - first: text for k, text in errors.items() if first <= k < own.stop}
        yield Scored(
            path.cells[own], held_out[own], {n: v[own] for n, v in cv.items()}, failed, kkt[own], final
        )
