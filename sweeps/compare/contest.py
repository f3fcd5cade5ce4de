"""The comparison as an ordinary sweep, and what its results say of each labelled row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from ssrmodels.labels import fit_on
from ssrmodels.search import as_search
from sweeps.compare.models import AVERAGES, BASELINE, TWINS, catalogue, named
from sweeps.compare.predictor import Choice, Predictor, Settings
from sweeps.compare.problem import Problem
from sweeps.compare.verdict import HeldOut
from sweeps.datasets import outer_folds
from sweeps.plan.definition import make_source
from sweeps.spec.sweep import Sweep
from sweeps.summary import Results

# The family fixes the folds, so that neither the file's name nor the target's spelling changes a result.
FAMILY = "compare"
# A model that was not asked for by name is left out if it would take longer than this on one core.
PATIENCE_SECONDS = 600


def entrants(problem: Problem, asked: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The models to compare, and why each of the others that was due is left out."""
    models = catalogue(problem.X.shape[1], problem.inner_folds)
    share = (problem.outer_folds - 1) / problem.outer_folds
    shape = round(problem.n_labelled * share), problem.n_unlabelled, problem.X.shape[1]
    names, left_out = [], {}
    for name in named(asked, list(models)) if asked else models:
        load = as_search(models[name], problem.inner_folds, 0).workload(*shape)
        if name in TWINS and not problem.n_unlabelled:
            left_out[name] = "no unlabelled rows"
        elif (
            not asked
            and name != "PLS"
            and name != BASELINE
            and (
                load.seconds * problem.outer_folds > PATIENCE_SECONDS
                or (TWINS | AVERAGES).get(name) in left_out
            )
        ):
            left_out[name] = "too slow for so many rows, unless named in --models"
        else:
            names.append(name)
    return names, left_out


def make_sweep(problem: Problem, names: Sequence[str], seed: int) -> Sweep:
    models = catalogue(problem.X.shape[1], problem.inner_folds)
    data = outer_folds(problem.training, folds=problem.outer_folds, scale=problem.preparation)
    return Sweep(
        {problem.roles.target: replace(data, family=FAMILY)},
        {name: models[name] for name in names},
        replications=problem.outer_folds,
        folds=problem.inner_folds,
        seed=seed,
        title=f"{problem.roles.target} in {problem.table.source}",
        show=("mae", "mse"),
    )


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
        values = {axis["name"]: axis["values"][axis["values"].index(cell[axis["column"]])] for axis in axes}
        by_fold.append(Choice(name, values, source.search_seed(fold)))

    winner, tuned = held.best(names), {}
    search = as_search(sweep.methods[winner], sweep.folds, sweep.seed)
    if search.axes():
        tuned = fit_on(
            search, clone(problem.preparation).fit_transform(rows.X), rows.y, rows.groups
        ).best_params_
    settings = Settings(
        problem.roles.target,
        problem.roles.features,
        problem.preparation.steps,
        problem.preparation.window,
        sweep.folds,
        Choice(winner, tuned, sweep.seed),
        tuple(by_fold),
        problem.roles.id,
        problem.table.options.missing,
        problem.table.width,
    )
    predictions = np.full(len(rows.y), np.nan)
    predictions[np.isfinite(rows.y)] = held.of_picks(picks)
    return Predictor(settings, rows.X, rows.y, rows.groups, _folds(problem, sweep), predictions)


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
