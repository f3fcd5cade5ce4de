"""What a script writes: the definition of a sweep."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from difflib import get_close_matches
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from ssrmodels.core.parameters import powers_of_two as powers_of_two
from sweeps.errors import SweepError
from sweeps.spec.data import DataSet, Sample
from sweeps.spec.metrics import BUILT_IN, Metric
from sweeps.spec.samples import as_dataset
from sweeps.store.folder import Location
from sweeps.store.schema import FIGURES, FIXED_COLUMNS, TIMES

if TYPE_CHECKING:
    from sweeps.run.forecast import Forecast
    from sweeps.summary import Results


@dataclass(frozen=True)
class Sweep:
    """Every method, on every replication of every data set.

    Parameters
    ----------
    data : by name, a function of a random generator that returns a `Sample`; a `DataSet`; or one `Sample`.
    methods : by name, a `GridCV`, whose folds and seed the sweep supplies, or any regressor.
    replications : how many samples to draw of each data set.
    folds : of the cross-validation that selects a cell.
    seed : with a data set's name and the replication, it fixes the sample and the folds.
    metrics : by name, test metrics beside the built-in ones.
    solver : "auto" or "osqp", in place of each model's own.
    title, baseline, show, published : for the summary. `baseline` is a method (by default the first), or
        a mapping from methods to their own. `show` lists the columns to tabulate, and `published` holds
        figures to print beside ours, as {metric: {data set: {method: mean or (mean, bracket)}}}.
    script : the path or study that `sweeps replay` loads. It is found without being given.
    """

    data: Mapping[str, DataSet | Sample | Callable[[np.random.Generator], Sample]]
    methods: Mapping[str, Any]
    replications: int = 100
    folds: int = 10
    seed: int = 0
    _: KW_ONLY
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    solver: str | None = None
    title: str | None = None
    baseline: str | Mapping[str, str] | None = None
    show: Sequence[str] = ("mse",)
    published: Mapping[str, Mapping[str, Mapping[str, Any]]] | None = None
    script: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("replications", 1), ("folds", 2), ("seed", 0)):
            value = getattr(self, name)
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
                check_known("show", column, [*self.all_metrics, *FIGURES, *TIMES])
        pairs = self.baseline.items() if isinstance(self.baseline, Mapping) else [(self.baseline,)]
        for method in {name for pair in pairs for name in pair if name is not None}:
            check_known("baseline", method, self.methods)
        if self.published is not None:
            object.__setattr__(self, "published", _as_pairs(self.published))

    @property
    def all_metrics(self) -> dict[str, Metric]:
        return {**BUILT_IN, **self.metrics}

    def with_settings(self, **settings: Any) -> "Sweep":
        """A copy with other settings. Those given as None stay as they are."""
        return replace(self, **{name: value for name, value in settings.items() if value is not None})

    def run(
        self,
        out: Location,
        *,
        executor: str = "ray",
        address: str | None = None,
        workers: int | None = None,
        timeout: float | None = None,
        redo: str | Iterable[str] = (),
        retry_failed: bool = False,
        progress: bool = True,
    ) -> "Results":
        """Compute whatever the folder `out` still lacks, and return its results.

        `executor` is "ray", "serial" or "auto". `address` joins a running Ray cluster, `workers` limits the
        trials that run at once, and a cell fails once it has taken `timeout` seconds. `redo` names methods,
        data sets or metrics to archive and compute again. `progress` is shown on standard error.
        """
        from sweeps.run.options import Options
        from sweeps.run.runner import run

        location = run(
            self, out, Options(executor, address, workers, timeout, _names(redo), retry_failed, progress)
        )

        from sweeps.summary import load

        return load(location)

    def dry_run(
        self,
        out: Location,
        *,
        executor: str = "ray",
        address: str | None = None,
        workers: int | None = None,
        redo: str | Iterable[str] = (),
        retry_failed: bool = False,
    ) -> "Forecast":
        """Count what `run` would keep, compute and invalidate. Nothing is written, and Ray is not started."""
        from sweeps.run.forecast import forecast
        from sweeps.run.options import Options

        return forecast(self, out, Options(executor, address, workers, None, _names(redo), retry_failed))

    def replay(self, dataset: str, method: str, replication: int = 0, **point: Any) -> dict[str, Any]:
        """Compute one cell in this process and return its figures. Errors are raised, and nothing is stored."""
        from sweeps.run.replay import cell_at

        return cell_at(self, dataset, method, replication, point).run()


def check_known(what: str, name: str, known: Iterable[str]) -> None:
    names = list(known)
    if name not in names:
        close = get_close_matches(str(name), names, n=1)
        listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {listed}."
        raise SweepError(f"{what}: there is no {name!r}. {hint}")


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _check_names(what: str, named: object) -> None:
    if not isinstance(named, Mapping) or not named:
        raise SweepError(f'{what} must be a dictionary with at least one entry, such as {{"a name": ...}}.')
    for name in named:
        if not isinstance(name, str) or not name.strip():
            raise SweepError(f"Each name in {what} must be text that is not blank, unlike {name!r}.")


def _check_metrics(metrics: Mapping[str, Metric]) -> None:
    _check_names("metrics", metrics)
    # SQL ignores the case of a column's name.
    taken = {*FIXED_COLUMNS, *BUILT_IN, *TIMES}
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
