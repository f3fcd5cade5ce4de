"""Plots of a results folder. Each is a Matplotlib figure: `figure.savefig("name.pdf")`, or `.png`."""

from collections.abc import Iterable, Sequence

from sweeps.errors import SweepError, choose
from sweeps.summary.plots import fits, grids, metrics
from sweeps.summary.plots.canvas import Plot
from sweeps.summary.scores import scores
from sweeps.summary.tables.analysis import analyse
from sweeps.summary.tables.ranking import ranking
from sweeps.summary.view import Baseline, ResultsView


class Plots:
    """What `results.plot` offers. To draw fewer data sets or methods, start from `results.subset(...)`."""

    def __init__(self, view: ResultsView) -> None:
        self._view = view

    def differences(
        self, metric: str | None = None, *, baseline: Baseline = None, test: str = "auto"
    ) -> Plot:
        """Paired differences from the baseline with their intervals, and any published difference."""
        view = self._view
        analysis = analyse(view, [view.metric(metric)], view.baselines(baseline), test)[0]
        if analysis.comparisons.empty:
            raise SweepError("There is no difference to plot: it takes a baseline and another method.")
        return metrics.differences(analysis)

    def distributions(self, metric: str | None = None) -> Plot:
        """Box plots of a metric over the replications."""
        return metrics.distributions(scores(self._view, metric))

    def ranks(self, metric: str | None = None, *, test: str = "nemenyi") -> Plot:
        """The critical-difference diagram."""
        values = scores(self._view, metric)
        return metrics.critical_difference(values, ranking(values, test))

    def curves(self, factor: str, metric: str | Sequence[str] | None = None) -> Plot:
        """Means over the levels of a factor, with a panel for each family, other factor and metric."""
        view = self._view
        names = [metric] if metric is None or isinstance(metric, str) else metric
        several, factor = [scores(view, name) for name in names], choose(factor, view.factors, "factor")
        if not several or not metrics.series(several[0], factor):
            raise SweepError(f"A curve needs a metric, and a family with at least two levels of {factor}.")
        return metrics.curves(
            several,
            factor,
            list({name: None for part in view.parts for name in part.store.manifest["methods"]}),
        )

    def heatmap(
        self, method: str, x: str | None = None, y: str | None = None, *, metric: str | None = None
    ) -> Plot:
        """A metric's mean over two of a method's parameters: by default, the two with the most values."""
        return grids.heatmap(self._view.subset(None, [method]), x, y, self._view.metric(metric))

    def choices(self) -> Plot:
        """How often each value of each parameter was chosen."""
        return grids.choices(self._view)

    def fits(self, dataset: str | None = None) -> Plot:
        """Each method's fit to one data set, by default the first, as in Figure 4.1 of Seok (2014)."""
        view = self._view.subset([dataset or self._view.datasets[0]], None)
        return fits.by_method(view, fits.first_fits(view))

    def tube(self, method: str | None = None, datasets: Iterable[str] | None = None) -> Plot:
        """A twin model's bounds on each data set of one feature. By default, the first model with bounds."""
        view = self._view.subset(datasets, method and [method])
        found = [fit for fit in fits.first_fits(view) if fit.lower.size]
        found = [fit for fit in found if fits.has_one_feature(view, fit.dataset)]
        if not found:
            raise SweepError(
                "A tube needs a model with bounds, such as NuTWSVR, on a data set of one feature."
            )
        return fits.tubes(view, [fit for fit in found if fit.method == found[0].method])
