"""Take the cells of a grid through every round, on one core or several, and pool their held-out errors."""

import copy
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed

from ssrmodels.core import limits
from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.grid import Grid, Path
from ssrmodels.core.model import FitError, is_fast
from ssrmodels.search.candidates import last_step
from ssrmodels.search.fitting import Fitted, fit_round
from ssrmodels.search.job import Job, Round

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
    paths: list[tuple[Any, Path]]


def score(
    estimator: Any, grid: Grid, cells: Integers, job: Job, strict: bool, cores: int = 1
) -> Iterator[Scored]:
    """Score the cells, path by path. A failure is raised if `strict`, and otherwise spoils only its own cell."""
    batches = list(_batches(estimator, grid, cells, job))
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
    for k in np.flatnonzero(~np.isfinite(cv["mse"])).tolist():
        failures[k] = "a held-out prediction is NaN or infinite"
    errors.update(failures | errors)
    for column in cv.values() if errors else ():
        column[list(errors)] = np.nan
    return cv


def _batches(estimator: Any, grid: Grid, cells: Integers, job: Job) -> Iterator[_Batch]:
    prefix, last = last_step(estimator)
    variants: dict[Any, Any] = {}
    batches: dict[Any, _Batch] = {}
    for path in grid.paths(cells):
        # Cells that differ only in what a model declares share one estimator, and so the work of its pilot.
        swapped = path.fixed.get(prefix.removesuffix("__"), last)
        names = {prefix + name: name for name in swapped.parameters} if is_fast(swapped) else {}
        own = {names[n]: v for n, v in path.fixed.items() if n in names and not hasattr(v, "get_params")}
        rest = {name: value for name, value in path.fixed.items() if names.get(name) not in own}
        if (key := _key(rest)) not in variants:
            variants[key] = job.model_at(rest)
        whole = variants[key]
        own_prefix, model = last_step(whole)
        steps = (
            [step for _, step in whole.steps[:-1] if step not in (None, "passthrough")] if own_prefix else []
        )
        if own:
            vars(model := copy.copy(model)).update(own)
        varied = {name.removeprefix(prefix): column for name, column in path.varied.items()}
        shares = not prefix and is_fast(model)
        earlier = {
            name: value for name, value in rest.items() if prefix and not f"{name}__".startswith(prefix)
        }
        batch = batches.setdefault(
            (shares, _key(earlier)), _Batch(steps, job.together if shares else job.apart, [])
        )
        batch.paths.append((model, Path(path.cells, path.fixed, varied)))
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
    return [_Batch(batch.steps, batch.rounds, paths[part]) for part in _slices(len(paths), count)]


def _slices(length: int, count: int) -> list[slice]:
    edges = np.linspace(0, length, min(count, length) + 1).round().astype(int)
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def _pieces(batch: _Batch, cores: int, batches: int) -> list[_Batch]:
    """Enough tasks to keep the cores busy, the least regularised and slowest first."""
    # Each piece fits the earlier steps again.
    wanted = math.ceil(cores * (1 if batch.steps else _TASKS_PER_CORE) / (batches * len(batch.rounds)))
    if batch.rounds[0].shared:
        wanted = max(wanted, len(batch.paths))
    return _dealt(batch, wanted)[::-1]


def _in_turn(batches: list[_Batch], job: Job, strict: bool) -> Iterator[Any]:
    for batch in batches:
        for round in batch.rounds:
            fitted = fit_round(job, round, batch.steps, batch.paths, strict)
            # A split's copy of the rows is dropped before the next is made. Fitted models wait to be asked for.
            yield fitted if round.shared or round.final else list(fitted)


def _at_once(batches: list[_Batch], job: Job, strict: bool, cores: int) -> Iterator[Any]:
    """Our solver lets go of Python's lock, so threads will do for it. Other libraries get processes."""
    tasks = [(round, batch.steps, batch.paths) for batch in batches for round in batch.rounds]
    if not all(is_fast(model) for batch in batches for model, _ in batch.paths):
        return iter(Parallel(cores)(delayed(_task)(job.lean(), strict, *task) for task in tasks))
    threads = ThreadPoolExecutor(cores, initializer=partial(set_config, **get_config()))
    try:
        with limits.blas_threads(len(job.data.y), math.inf):
            return iter(list(threads.map(lambda task: _task(job, strict, *task), tasks)))
    finally:
        threads.shutdown(cancel_futures=True)


def _task(job: Job, strict: bool, round: Round, steps: list[Any], paths: Any) -> list[list[Fitted]]:
    return list(fit_round(job, round, steps, paths, strict))


def _pooled(
    path: Path, rounds: list[Round], found: list[list[Fitted]], job: Job, strict: bool
) -> Iterator[Scored]:
    count, errors = len(path.cells), {}
    held_out, kkt = np.empty((count, len(job.held[0]))), np.full(count, np.nan)
    for round, pieces in zip(rounds, found, strict=True):
        for fitted in pieces:
            held_out[fitted.part, round.places] = fitted.held_out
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
