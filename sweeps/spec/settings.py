"""What a script says of a sweep, checked as far as can be without drawing a sample."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from ssrmodels.core.names import no_such
from sweeps.errors import SweepError
from sweeps.spec.data import DataSet, Sample
from sweeps.spec.metrics import BUILT_IN, Metric
from sweeps.spec.samples import as_dataset
from sweeps.store.schema import FIGURES, TAKEN, TIMES


@dataclass(frozen=True)
class Settings:
    """The fields of a `Sweep`, which describes them."""

    data: Mapping[str, DataSet | Sample | Callable[[np.random.Generator], Sample]]
    methods: Mapping[str, Any]
    replications: int = 100
    folds: Any = 10
    seed: int = 0
    _: KW_ONLY
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    scoring: Any = None
    solver: str | None = None
    time_fits: bool = False
    title: str | None = None
    baseline: str | Mapping[str, str] | None = None
    show: Sequence[str] = ("mse",)
    labels: Mapping[str, str] = field(default_factory=dict)
    published: Mapping[str, Mapping[str, Mapping[str, Any]]] | None = None
    script: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("replications", 1), ("folds", 2), ("seed", 0)):
            value = getattr(self, name)
            if name == "folds" and (isinstance(value, list) or hasattr(value, "get_n_splits")):
                continue
            if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
                raise SweepError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if self.solver not in (None, "auto", "osqp"):
            raise SweepError(f'solver must be "auto" or "osqp", not {self.solver!r}.')
        _check_names("data", self.data)
        _check_names("methods", self.methods)
        for name, data in self.data.items():
            as_dataset(name, data)
        for name, method in self.methods.items():
            if isinstance(method, type) or not all(hasattr(method, a) for a in ("fit", "get_params")):
                raise SweepError(
                    f"The method {name!r} is {method!r}. Give a scikit-learn regressor, such as SVR() or "
                    "GridCV(SVR())."
                )
        if self.metrics:
            _check_metrics(self.metrics)
        if isinstance(self.show, str):
            object.__setattr__(self, "show", (self.show,))
        for column in self.show:
            if not column.startswith("fit_"):
                check_known(
                    "column to show", column, [*self.all_metrics, "rmse", "r2", "cv_mae", *FIGURES, *TIMES]
                )
        pairs = self.baseline.items() if isinstance(self.baseline, Mapping) else [(self.baseline,)]
        for method in {name for pair in pairs for name in pair if name is not None}:
            check_known("baseline", method, self.methods)
        for name, label in self.labels.items():
            if not isinstance(label, str):
                raise SweepError(f"The label of {name!r} must be text, not {label!r}.")
        if self.published is not None:
            object.__setattr__(self, "published", _as_pairs(self.published))

    @property
    def all_metrics(self) -> dict[str, Metric]:
        return {**BUILT_IN, **self.metrics}

    def with_settings(self, **settings: Any) -> Self:
        """A copy with other settings. Those given as None stay as they are."""
        return replace(self, **{name: value for name, value in settings.items() if value is not None})


def check_known(kind: str, name: str, known: Iterable[str]) -> None:
    names = list(dict.fromkeys(known))
    if name not in names:
        raise SweepError(no_such(kind, name, names))


def _check_names(what: str, named: object) -> None:
    if not isinstance(named, Mapping) or not named:
        raise SweepError(f'{what} must be a dictionary with at least one entry, such as {{"a name": ...}}.')
    for name in named:
        if not isinstance(name, str) or not name.strip():
            raise SweepError(f"Each name in {what} must be text that is not blank, unlike {name!r}.")


def _check_metrics(metrics: Mapping[str, Metric]) -> None:
    _check_names("metrics", metrics)
    # SQL ignores the case of a column's name.
    taken = {*TAKEN, *BUILT_IN}
    for name, metric in metrics.items():
        if not isinstance(metric, Metric):
            raise SweepError(f"Give the metric {name!r} as Metric(function, lower_is_better=True or False).")
        if name.casefold() in taken or name.casefold().startswith("fit_"):
            raise SweepError(f"The metric's name {name!r} belongs to another column. Choose another.")
        taken.add(name.casefold())


def _as_pairs(published: Mapping[str, Any]) -> dict[str, Any]:
    def pair(figure: Any) -> list[float | None]:
        mean, bracket = figure if np.ndim(figure) else (figure, None)
        return [float(mean), None if bracket is None else float(bracket)]

    try:
        return {
            metric: {dataset: {m: pair(x) for m, x in row.items()} for dataset, row in rows.items()}
            for metric, rows in published.items()
        }
    except (AttributeError, TypeError, ValueError) as error:
        raise SweepError(
            "Give published as {metric: {data set: {method: mean or (mean, bracket)}}}."
        ) from error
