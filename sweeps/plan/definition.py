"""A sweep made ready to run: every mistake that can be found on the driver is refused here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

import numpy as np

from ssrmodels.core.grid import Grid
from ssrmodels.search import as_search
from sweeps.errors import SweepError, blame
from sweeps.fingerprints.objects import Fingerprint, array_hash, fingerprint
from sweeps.ownership import files_read
from sweeps.plan.layout import Layout
from sweeps.spec.metrics import Metric
from sweeps.spec.samples import Arrays, Source, as_dataset
from sweeps.spec.sweep import Sweep
from sweeps.store.manifest import Kind

# The first replications are drawn on the driver, to check them and to notice when the data change.
_MOST_PROBES = 20
_MOST_PROBED_VALUES = 2_000_000


@dataclass(frozen=True)
class Method:
    name: str
    regressor: Any
    folds: int
    solver: str | None
    grid: Grid

    def search(self, seed: int = 0) -> Any:
        return as_search(self.regressor, folds=self.folds, seed=seed, solver=self.solver)


@dataclass(frozen=True)
class Definition:
    """`first` holds each data set's replication 0, and `files` the data files that were read to draw it."""

    sweep: Sweep
    sources: tuple[Source, ...]
    methods: tuple[Method, ...]
    first: tuple[Arrays, ...]
    files: tuple[str, ...]
    layout: Layout
    fingerprints: dict[Kind, dict[str, Fingerprint]]


def define(sweep: Sweep) -> Definition:
    sources = tuple(make_source(sweep, name) for name in sweep.data)
    methods = tuple(make_method(sweep, name) for name in sweep.methods)
    layout = Layout({s.name: s.replications for s in sources}, {m.name: m.grid for m in methods})
    probes = [_probe(source) for source in sources]
    for method in methods:
        search = method.search()
        for source, probe in zip(sources, probes, strict=True):
            with blame(f"The method {method.name!r}, on the data set {source.name!r}"):
                search.check(probe.first.X, probe.first.y, groups=probe.first.groups)
    for name, metric in sweep.metrics.items():
        with blame(f"The metric {name!r}"):
            _try_metric(metric, probes[0].first.y_test)
    fingerprints: dict[Kind, dict[str, Fingerprint]] = {
        "datasets": {source.name: probe.fingerprint for source, probe in zip(sources, probes, strict=True)},
        "methods": {method.name: _method_fingerprint(method) for method in methods},
        "metrics": {name: fingerprint({"function": m.function}) for name, m in sweep.metrics.items()},
    }
    files = tuple(sorted({file for probe in probes for file in probe.files}))
    return Definition(sweep, sources, methods, tuple(p.first for p in probes), files, layout, fingerprints)


def make_source(sweep: Sweep, name: str) -> Source:
    dataset = as_dataset(name, sweep.data[name])
    if dataset.design not in ("simulation", "resampling", "fixed"):
        raise SweepError(f'The design of {name!r} must be "simulation", "resampling" or "fixed".')
    if dataset.replications is not None and dataset.replications < 1:
        raise SweepError(f"The data set {name!r} needs at least 1 replication, not {dataset.replications}.")
    replications = min(sweep.replications, dataset.replications or sweep.replications)
    return Source(name, dataset, int(sweep.seed), int(replications))


def make_method(sweep: Sweep, name: str) -> Method:
    method = Method(name, sweep.methods[name], int(sweep.folds), sweep.solver, Grid(()))
    with blame(f"The method {name!r}"):
        grid = method.search().stored_grid()
    return replace(method, grid=grid)


def sample_hash(sample: Arrays) -> str:
    return array_hash(sample.X, sample.y, sample.X_test, sample.y_test, sample.groups)


@dataclass(frozen=True)
class _Probe:
    first: Arrays
    files: frozenset[str]
    fingerprint: Fingerprint


def _probe(source: Source) -> _Probe:
    def draw(replication: int) -> Arrays:
        with blame(f"The data set {source.name!r}" + (f", in replication {replication}" * bool(replication))):
            return source.sample(replication)

    with files_read() as files:
        first = draw(0)
        count = min(
            source.replications, _MOST_PROBES, _MOST_PROBED_VALUES // (first.X.size + first.X_test.size)
        )
        hashes = [sample_hash(draw(replication)) for replication in range(max(count, 1))]
    if hashes[0] != sample_hash(first):
        raise SweepError(
            f"The data set {source.name!r} gave two different samples from the same seed, so methods would "
            "not see the same rows. Take all its randomness from the generator that it is given."
        )
    dataset = source.dataset
    settings = {"seed": source.seed, "factors": repr(sorted(dataset.factors.items()))}
    # Taken after drawing, when whatever is read on first use has been read.
    found = fingerprint({**settings, "": dataset.draw}, movable=True)
    found.entries |= _file_hashes(files)
    found.entries |= {f"the sample of replication {n}": f"hash {text}" for n, text in enumerate(hashes)}
    return _Probe(first, frozenset(files), found)


def _file_hashes(files: set[str]) -> Mapping[str, str]:
    by_name: dict[str, list[str]] = {}
    for path in files:
        with open(path, "rb") as file:
            by_name.setdefault(Path(path).name, []).append(file_digest(file, "sha256").hexdigest()[:16])
    return {
        f"the file {name}": f"hash {'+'.join(sorted(hashes))}" for name, hashes in sorted(by_name.items())
    }


def _method_fingerprint(method: Method) -> Fingerprint:
    """All that decides a cell's figures, apart from its own grid point."""
    search = method.search()
    swept = sorted(axis.name for axis in method.grid.axes)
    parts = {"folds": method.folds, "scale": search.scaling(), "the swept parameters": swept}
    parts |= {"": search.estimator, "search": search}
    if not swept:
        parts["grid"] = {axis.name: axis.values for axis in search.grid().axes}
    described = [f"search.{name}" for name in ("estimator", "param_grid", "cv", "scale", "random_state")]
    return fingerprint(parts, skip={*described, *(name.replace("__", ".") for name in swept)})


def _try_metric(metric: Metric, truth: np.ndarray) -> None:
    metric.score(truth.copy(), np.array([truth, np.roll(truth, 1)]))
