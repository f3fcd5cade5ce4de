"""The comparison as an ordinary sweep over explicit folds, and what its results say of each labelled row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ssrmodels import GridCV
from ssrmodels.search import as_search
from sweeps.compare.domain import Domain
from sweeps.compare.models import BASELINE, COUNTERPARTS, DEFAULT, catalogue, gaussian_processes, named
from sweeps.compare.preparation import Preparation
from sweeps.compare.task import Task
from sweeps.compare.training import PreparedModel, Training
from sweeps.compare.verdict import HeldOut
from sweeps.spec.data import DataSet, Sample
from sweeps.summary import Results
from sweeps.sweep import Sweep

# The family fixes the inner folds, so that neither the file's name nor the target's spelling changes a result.
FAMILY = "compare"


@dataclass(frozen=True)
class FoldSamples:
    """Makes each fold one replication of a data set."""

    training: Training
    preparation: Preparation

    def __call__(self, streams: Callable[[int], np.random.Generator], fold: int) -> Sample:
        (X, y, groups), tested = self.training.lesson(fold), self.training.folds == fold
        preparation = clone(self.preparation).fit(X)
        X, X_test = preparation.transform(X), preparation.transform(self.training.X[tested])
        return Sample(X, y, X_test, self.training.y[tested], groups)


def make_sweep(task: Task, asked: Sequence[str], seed: int) -> Sweep:
    data, training = task.data, task.training
    models = catalogue(data.X.shape[1], training.inner_folds, data.preparation)
    names = named(asked, list(models)) if asked else models
    folds = DataSet(
        FoldSamples(training, data.preparation), "resampling", FAMILY, replications=len(training.trains)
    )
    return Sweep(
        {data.roles.target: folds},
        {name: models[name] for name in names if name not in COUNTERPARTS or not training.labelled.all()},
        replications=len(training.trains),
        folds=training.inner_folds,
        seed=seed,
        title=f"{data.roles.target} in {data.table.source}",
        baseline=BASELINE,
        show=("mae", "mse"),
    )


def seconds(training: Training, sweep: Sweep) -> float:
    """The sweep's rough time on one core."""
    X, y, _ = training.lesson(len(training.trains) - 1)
    known = int(np.isfinite(y).sum())
    searches = (as_search(method, sweep.folds, sweep.seed) for method in sweep.methods.values())
    return len(training.trains) * sum(
        each.workload(known, len(y) - known, X.shape[1]).seconds for each in searches
    )


def read_folds(
    training: Training, sweep: Sweep, results: Results
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Each model's held-out predictions and bounds (3, rows), and the error of each model that failed in a fold."""
    failed = results.selected[results.selected.status == "failed"]
    failures = dict(zip(failed.method, failed.error, strict=True))
    found = {name: np.full((3, len(training.y)), np.nan) for name in sweep.methods}
    parts = ["prediction", "lower", "upper"]
    for row in results.store.predictions(*sweep.data).select(["method", "replication", *parts]).to_pylist():
        for k, part in enumerate(parts):
            if row["method"] in found and row[part]:
                found[row["method"]][k, training.folds == row["replication"]] = row[part]
    for name, values in found.items():
        if not np.isfinite(values[0, training.folds >= 0]).all():
            failures.setdefault(name, "a prediction was not a finite number.")
    return {name: values for name, values in found.items() if name not in failures}, failures


def held_out(domain: Domain, values: dict[str, np.ndarray]) -> HeldOut:
    """The rows that the verdict rests on: those tested, but for any so far out that no error is offered for them."""
    training = domain.training
    rows = np.flatnonzero((training.folds >= 0) & ~domain.strays)
    y, predictions = training.y[rows], {name: each[0, rows] for name, each in values.items()}
    median, nearest = np.empty((2, len(training.y)))
    for fold, trains in enumerate(training.trains):
        tested, known = training.folds == fold, np.flatnonzero(trains & training.labelled)
        median[tested] = np.median(training.y[known])
        known = known[np.argsort(training.groups[known], kind="stable")]
        places = np.interp(training.groups[tested], training.groups[known], np.arange(len(known)))
        nearest[tested] = training.y[known[places.round().astype(int)]]
    errors = min((y - prediction for prediction in predictions.values()), key=lambda errors: errors @ errors)
    units = training.units(rows, y - predictions[DEFAULT] if DEFAULT in predictions else errors)
    folds = np.unique(training.folds[rows], return_inverse=True)[1]
    if not training.ordered:
        return HeldOut(y, units, folds, predictions, median[rows])
    forward = bool(np.any(training.folds[training.labelled] < 0))
    return HeldOut(y, units, folds, predictions, median[rows], nearest[rows], forward)


def final_fit(task: Task, sweep: Sweep, name: str) -> tuple[Any, PreparedModel]:
    """One of the sweep's methods with its seed, and its model as tuned and fitted on all the rows in use."""
    preparation, lesson = task.data.preparation, task.training.lesson()
    method = model = gaussian_processes(preparation) if name == DEFAULT else clone(sweep.methods[name])
    if name not in (DEFAULT, BASELINE):
        method.set_params(random_state=sweep.seed)
    if isinstance(method, GridCV):
        model = method.model_at(PreparedModel.of(preparation, method, *lesson).model.best_params_)
    return method, PreparedModel.of(preparation, model, *lesson)
