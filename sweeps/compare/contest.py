"""The comparison as an ordinary sweep, and what its results say of each labelled row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ssrmodels.search import GridCV, Search, as_search
from sweeps.compare.models import TWINS, catalogue, named
from sweeps.compare.predictor import Predictor, Settings
from sweeps.compare.problem import Problem
from sweeps.compare.verdict import HeldOut
from sweeps.datasets import outer_folds
from sweeps.plan.definition import make_source
from sweeps.sweep import Sweep
from sweeps.summary import Results

# The family fixes the folds, so that neither the file's name nor the target's spelling changes a result.
FAMILY = "compare"


def entrants(problem: Problem, asked: Sequence[str]) -> dict[str, Any]:
    """The models to compare, by name."""
    models = catalogue(problem.X.shape[1], problem.inner_folds)
    names = named(asked, list(models)) if asked else models
    return {name: models[name] for name in names if problem.n_unlabelled or name not in TWINS}


def make_sweep(problem: Problem, models: dict[str, Any], seed: int) -> Sweep:
    data = outer_folds(problem.training, folds=problem.outer_folds, scale=problem.preparation)
    return Sweep(
        {problem.roles.target: replace(data, family=FAMILY)},
        models,
        replications=problem.outer_folds,
        folds=problem.inner_folds,
        seed=seed,
        title=f"{problem.roles.target} in {problem.table.source}",
        show=("mae", "mse"),
    )


def seconds(problem: Problem, sweep: Sweep) -> float:
    """The sweep's rough time on one core."""
    trained = problem.n_labelled - problem.n_labelled // problem.outer_folds
    searches = (as_search(method, sweep.folds, sweep.seed) for method in sweep.methods.values())
    loads = (search.workload(trained, problem.n_unlabelled, problem.X.shape[1]) for search in searches)
    return problem.outer_folds * sum(load.seconds for load in loads)


def held_out(problem: Problem, sweep: Sweep, results: Results) -> tuple[HeldOut, dict[str, str]]:
    """Every model's prediction of each labelled row, and the error of each model that failed in a fold."""
    y, groups = problem.training.y, problem.training.groups
    assert groups is not None
    folds = _folds(problem, sweep)[np.isfinite(y)]
    selected = results.selected
    failed = selected[selected.status == "failed"]
    failures = dict(zip(failed.method, failed.error, strict=True))
    predictions = {name: np.full(len(folds), np.nan) for name in sweep.methods if name not in failures}
    stored = results.store.predictions(problem.roles.target).select(["method", "replication", "prediction"])
    for row in stored.to_pylist():
        if row["method"] in predictions:
            predictions[row["method"]][folds == row["replication"]] = row["prediction"]
    return HeldOut(y[np.isfinite(y)], groups[np.isfinite(y)], folds, predictions), failures


def make_predictor(problem: Problem, sweep: Sweep, results: Results, held: HeldOut) -> Predictor:
    """The winner tuned on all rows, and for its intervals each fold's pick as the sweep tuned it."""
    rows, names, source = problem.training, list(held.predictions), make_source(sweep, problem.roles.target)
    assert rows.groups is not None
    picks, selected = held.picks(names), results.selected.set_index(["method", "replication"])
    by_fold = []
    for fold, name in enumerate(picks):
        cell, axes = selected.loc[name, fold], results.manifest["methods"][name]["axes"]
        # Parameters share columns of floats, so the axis gives a whole number its type back.
        values = {axis["name"]: axis["values"][axis["values"].index(cell[axis["column"]])] for axis in axes}
        by_fold.append(_with(as_search(sweep.methods[name], sweep.folds, source.search_seed(fold)), values))

    search, tuned = as_search(sweep.methods[held.best(names)], sweep.folds, sweep.seed), {}
    if isinstance(search, GridCV):
        prepared = clone(problem.preparation).fit_transform(rows.X)
        tuned = search.fit(prepared, rows.y, rows.groups).best_params_
    settings = Settings(
        problem.roles.target,
        _with(search, tuned),
        by_fold,
        problem.preparation,
        problem.roles.id,
        problem.table.options.missing,
        problem.table.width,
        problem.roles.features,
    )
    predictions = np.full(len(rows.y), np.nan)
    predictions[np.isfinite(rows.y)] = held.of_picks(picks)
    return Predictor(settings, rows.X, rows.y, rows.groups, _folds(problem, sweep), predictions)


def _with(search: Search, values: dict[str, Any]) -> Any:
    """The estimator of a search's cell. An average has one cell, which is the whole search."""
    return search if search.grid().axes and not values else clone(search.estimator).set_params(**values)


def _folds(problem: Problem, sweep: Sweep) -> np.ndarray:
    """For each training row, the replication that does not train on it, or -1."""
    # Splits ignore the features, so the same draw on a column of row numbers shows where each row goes.
    numbers = np.arange(len(problem.training.y))
    numbered = outer_folds(replace(problem.training, X=numbers[:, None]), folds=problem.outer_folds)
    source = replace(make_source(sweep, problem.roles.target), dataset=replace(numbered, family=FAMILY))
    folds = np.full(len(numbers), -1)
    for fold in range(problem.outer_folds):
        folds[~np.isin(numbers, source.sample(fold).X)] = fold
    return folds
