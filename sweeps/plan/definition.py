"""A sweep made ready to run: every mistake that can be found on the driver is refused here."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ssrmodels.core.grid import Grid
from ssrmodels.search import Default, as_search, settings
from sweeps.errors import SweepError, blame
from sweeps.ownership import files_read
from sweeps.plan.changes import BY_DEFAULT
from sweeps.plan.layout import Layout
from sweeps.readers.features import equal_columns
from sweeps.spec.samples import Arrays, Source, as_dataset
from sweeps.spec.settings import Settings
from sweeps.store.digest import same
from sweeps.store.manifest import Kind
from sweeps.store.schema import LOSSES

# The first replications are drawn on the driver, to check them and to learn which files they read.
_MOST_PROBES = 20
_MOST_PROBED_VALUES = 2_000_000


@dataclass(frozen=True)
class Method:
    """`loss` is the key, in `LOSSES`, of what it selects on."""

    name: str
    regressor: Any
    folds: Any
    solver: str | None
    scoring: Any
    grid: Grid
    loss: str = "mse"

    def search(self, seed: int = 0) -> Any:
        return as_search(self.regressor, self.folds, seed, solver=self.solver, scoring=self.scoring)

    @cached_property
    def example(self) -> Any:
        """A search to ask about, and never to fit."""
        return self.search()


@dataclass(frozen=True)
class Probe:
    """A data set's replication 0, the data files that its first samples read, and the time to draw one."""

    first: Arrays
    files: frozenset[str]
    seconds: float


@dataclass(frozen=True)
class Definition:
    """`declared` holds, for each name, the parameters that its stored cells must have had."""

    sweep: Settings
    sources: tuple[Source, ...]
    methods: tuple[Method, ...]
    probes: tuple[Probe, ...]
    layout: Layout
    declared: dict[Kind, dict[str, dict[str, str]]]


def define(sweep: Settings) -> Definition:
    sources = tuple(make_source(sweep, name) for name in sweep.data)
    methods = tuple(make_method(sweep, name) for name in sweep.methods)
    layout = Layout(
        {source.name: source.replications for source in sources},
        {method.name: method.grid for method in methods},
        [LOSSES[method.loss][0] for method in methods],
    )
    probes = tuple(map(_probe, sources))
    for method in methods:
        for source, probe in zip(sources, probes, strict=True):
            with blame(f"The method {method.name!r}, on the data set {source.name!r}"):
                _try_search(method.example, probe.first)
    for name, metric in sweep.metrics.items():
        with blame(f"The metric {name!r}"):
            truth = probes[0].first.y_test
            metric.score(truth, np.array([truth, np.roll(truth, 1)]))
    return Definition(sweep, sources, methods, probes, layout, declare(sweep, sources, methods))


def make_source(sweep: Settings, name: str) -> Source:
    dataset = as_dataset(name, sweep.data[name])
    if dataset.design not in ("simulation", "resampling", "fixed"):
        raise SweepError(f'The design of {name!r} must be "simulation", "resampling" or "fixed".')
    if dataset.replications is not None and dataset.replications < 1:
        raise SweepError(f"The data set {name!r} needs at least 1 replication, not {dataset.replications}.")
    replications = min(sweep.replications, dataset.replications or sweep.replications)
    return Source(name, dataset, int(sweep.seed), int(replications))


def make_method(sweep: Settings, name: str) -> Method:
    method = Method(name, sweep.methods[name], sweep.folds, sweep.solver, _scoring(sweep), Grid())
    with blame(f"The method {name!r}"):
        search = method.search()
        grid = search.stored_grid()
        grid.points(np.arange(1))  # Refuses a value that is listed twice.
        return replace(method, grid=grid, loss=search.criterion().key)


def declare(
    sweep: Settings, sources: tuple[Source, ...], methods: tuple[Method, ...]
) -> dict[Kind, dict[str, dict[str, str]]]:
    def of_method(method: Method) -> dict[str, Any]:
        own = {key.replace("__", "."): value for key, value in settings(method.example).items()}
        # A list of grids may gain one that sweeps something else.
        swept = {"the swept parameters": sorted(axis.name for axis in method.grid.axes)}
        return {"folds": own.pop("cv")} | (swept if method.grid.listed is None else {}) | own

    def texts(values: dict[str, Any]) -> dict[str, str]:
        return {
            key: repr(v.value) + BY_DEFAULT if isinstance(v, Default) else repr(v)
            for key, v in values.items()
        }

    return {
        "datasets": {
            s.name: texts({"seed": s.seed, "factors": repr(sorted(s.dataset.factors.items()))})
            for s in sources
        },
        "methods": {method.name: texts(of_method(method)) for method in methods},
        "metrics": {name: {} for name in sweep.metrics},
    }


def _scoring(sweep: Settings) -> Any:
    """The sweep's `scoring`, with one of its own metrics made into a loss."""
    metric = sweep.metrics.get(sweep.scoring) if isinstance(sweep.scoring, str) else None
    if metric and metric.lower_is_better is None:
        raise SweepError(f"The metric {sweep.scoring!r} has no better end, so no search can select on it.")
    if metric is None:
        return sweep.scoring

    def loss(y: np.ndarray, prediction: np.ndarray) -> float:
        return metric.score(y, prediction[None])[0] * (1 if metric.lower_is_better else -1)

    loss.__name__ = loss.__qualname__ = sweep.scoring
    return loss


def _probe(source: Source) -> Probe:
    def draw(replication: int) -> Arrays:
        with blame(f"The data set {source.name!r}" + (f", in replication {replication}" * bool(replication))):
            return source.sample(replication)

    with files_read() as files:
        first = draw(0)
        start = time.perf_counter()
        again = draw(0).digest()
        seconds = time.perf_counter() - start
        most = min(
            _MOST_PROBES, _MOST_PROBED_VALUES // (first.X.size + first.X_test.size), int(0.2 / seconds)
        )
        for replication in range(1, min(source.replications, most)):
            draw(replication)
    if source.dataset.design != "simulation" or first.has_names:
        _refuse_leak(source.name, first)
    if not same(again, first.digest()):
        raise SweepError(
            f"The data set {source.name!r} gave two different samples from the same seed, so methods would "
            "not see the same rows. Take all its randomness from the generator that it is given."
        )
    return Probe(first, frozenset(files), seconds)


def _refuse_leak(name: str, sample: Arrays) -> None:
    """A simulation may fairly have y = x. In real rows, such a column is the target itself."""
    numbers = [X.select_dtypes("number") if sample.has_names else X for X in (sample.X, sample.X_test)]
    arrays = [X.to_numpy(float, na_value=np.nan) if sample.has_names else X for X in numbers]
    for column in set(equal_columns(arrays[0], sample.y)) & set(equal_columns(arrays[1], sample.y_test)):
        which = repr(numbers[0].columns[column]) if sample.has_names else column
        raise SweepError(
            f"The data set {name!r}: column {which} of X is the target itself. Leave it out of X."
        )


def _try_search(search: Any, sample: Arrays) -> None:
    search.check(sample.X, sample.y, groups=sample.groups, sample_weight=sample.sample_weight)
    numbers = sample.as_numbers()
    if numbers and np.isnan(numbers.X_test).any() and not np.isnan(numbers.X).any():
        # A method that refuses a gap among its training rows cannot predict a row that has one.
        numbers.X[np.isfinite(sample.y).argmax()] = np.nan
        try:
            search.check(numbers.X, sample.y, groups=sample.groups, sample_weight=sample.sample_weight)
        except ValueError:
            row, column = np.argwhere(np.isnan(numbers.X_test))[0]
            raise SweepError(
                f"X_test is NaN in row {row}, column {column}. Drop or fill such rows."
            ) from None
