"""A sweep, and all that can be done with one."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import fields
from typing import Any

from ssrmodels.core.parameters import powers_of_two as powers_of_two
from sweeps.errors import SweepError
from sweeps.plan.definition import make_source
from sweeps.run import driver, replay
from sweeps.run.executors import Executor
from sweeps.run.forecast import Forecast, forecast
from sweeps.spec.data import Sample
from sweeps.spec.settings import Settings, check_known
from sweeps.store.folder import Folder, Location
from sweeps.summary import Results, load

# A script that ran itself while a command loads it would ignore the command's options, --dry-run among them.
LOADING: ContextVar[bool] = ContextVar("loading", default=False)


class Sweep(Settings):
    """Every method, on every replication of every data set.

    Parameters
    ----------
    data : by name, a function of a random generator that returns a `Sample`; a `DataSet`; or one `Sample`.
    methods : by name, a search such as `GridCV`, whose seed the sweep supplies, or any regressor.
    replications : how many samples to draw of each data set.
    folds : of the cross-validation that selects a cell, for each method that names no splitter of its own.
    seed : with a data set's name and the replication, it fixes the sample and the folds.
    metrics : by name, test metrics beside the built-in ones.
    scoring : the loss to select on, for each search without its own: a metric's name, a scikit-learn
        scorer's name, or `f(y, prediction)`. By default "mse".
    solver : "auto" or "osqp", in place of each model's own.
    time_fits : whether to time one cold fit of each selected cell, as `fit_seconds`.
    title, baseline, show, labels, published : for the summary. `baseline` is a method (by default the first),
        or a mapping from methods to their own. `show` lists the columns to tabulate, `labels` gives names to
        display, and `published` holds figures to print beside ours, as
        {metric: {data set: {method: mean or (mean, bracket)}}}.
    script : the path or study that `sweeps replay` loads. It is found without being given.
    """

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
        callbacks: Sequence[Any] = (),
    ) -> Results:
        """Compute whatever the folder `out` still lacks, and return its results.

        `executor` is "ray", "serial" or "auto". `address` joins a running Ray cluster, `workers` limits the
        trials that run at once, and a cell fails once it has taken `timeout` seconds. `redo` names methods,
        data sets or metrics to archive and compute again. `progress` is shown on standard error.
        `callbacks` are Ray Tune's.
        """
        if LOADING.get():
            raise SweepError(
                'it runs its sweep when loaded. Put that call under `if __name__ == "__main__":`.'
            )
        folder, chosen = Folder(out), Executor(executor, address, workers, timeout, callbacks)
        driver.run(self, folder, chosen, _names(redo), retry_failed, progress)
        return load(folder.location)

    def dry_run(
        self,
        out: Location,
        *,
        executor: str = "ray",
        address: str | None = None,
        workers: int | None = None,
        redo: str | Iterable[str] = (),
        retry_failed: bool = False,
    ) -> Forecast:
        """Count what `run` would keep, compute and invalidate. Nothing is written, and Ray is not started."""
        cores = Executor(executor, address, workers).cores
        return forecast(self, Folder(out), cores, _names(redo), retry_failed)

    def sample(self, dataset: str, replication: int = 0) -> Sample:
        """The rows that every method is given in that replication."""
        check_known("data set", dataset, self.data)
        source = make_source(self, dataset)
        if replication not in range(source.replications):
            raise SweepError(
                f"{dataset!r} has the replications 0 to {source.replications - 1}, not {replication}."
            )
        drawn = source.sample(replication)
        return Sample(**{field.name: getattr(drawn, field.name) for field in fields(Sample)})

    def refit(self, out: Location, dataset: str, method: str, replication: int = 0) -> Any:
        """The model that the results in `out` selected, fitted on that replication's training rows."""
        return replay.refit(self, out, dataset, method, replication)

    def replay(self, dataset: str, method: str, replication: int = 0, **point: Any) -> dict[str, Any]:
        """Compute one cell in this process and return its figures. Errors are raised, and nothing is stored."""
        return replay.cell_at(self, dataset, method, replication, point).run()


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
