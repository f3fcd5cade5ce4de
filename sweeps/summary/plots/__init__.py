"""Plots of a results folder. Each is a Matplotlib figure: `figure.savefig("name.pdf")`, or `.png`."""

from collections.abc import Iterable, Sequence

from sweeps.errors import SweepError
from sweeps.summary.names import choose
from sweeps.summary.plots import curves, errors, fits, grids, ranks
from sweeps.summary.plots.canvas import Plot
from sweeps.summary.scores import factors, scores
from sweeps.summary.source import Baseline, Source
from sweeps.summary.tables.analysis import analyse
from sweeps.summary.tables.ranking import ranking


class Plots:
    """What `results.plot` offers. To draw fewer data sets or methods, start from `results.subset(...)`."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def differences(
        self, metric: str | None = None, *, baseline: Baseline = None, test: str = "auto"
    ) -> Plot:
        """Paired differences from the baseline with their intervals, and any published difference."""
        source = self._source
        analysis = analyse(source, [source.metric(metric)], source.baselines(baseline), test)[0]
        if analysis.comparisons.empty:
            raise SweepError("There is no difference to plot: it takes a baseline and another method.")
        return errors.differences(analysis)

    def distributions(self, metric: str | None = None) -> Plot:
        """Box plots of a metric over the replications."""
        return errors.distributions(scores(self._source, metric))

    def ranks(self, metric: str | None = None) -> Plot:
        """The critical-difference diagram."""
        values = scores(self._source, metric)
        return ranks.critical_difference(values, ranking(values))

    def curves(self, factor: str, metric: str | Sequence[str] | None = None) -> Plot:
        """Means over the levels of a factor, with a panel for each family, other factor and metric."""
        source = self._source
        metrics = [metric] if metric is None or isinstance(metric, str) else metric
        several, factor = (
            [scores(source, name) for name in metrics],
            choose(factor, factors(source), "factor"),
        )
        if not several or not curves.series(several[0], factor):
            raise SweepError(f"A curve needs a metric, and a family with at least two levels of {factor}.")
        return curves.curves(several, factor, list(source.store.manifest["methods"]))

    def heatmap(
        self, method: str, x: str | None = None, y: str | None = None, *, metric: str | None = None
    ) -> Plot:
        """A metric's mean over two of a method's parameters: by default, the two with the most values."""
        return grids.heatmap(self._source.subset(None, [method]), x, y, self._source.metric(metric))

    def choices(self) -> Plot:
        """How often each value of each parameter was chosen."""
        return grids.choices(self._source)

    def fits(self, dataset: str | None = None) -> Plot:
        """Each method's fit to one data set, by default the first, as in Figure 4.1 of Seok (2014)."""
        source = self._source.subset([dataset or self._source.datasets[0]], None)
        return fits.by_method(source, fits.first_fits(source))

    def tube(self, method: str | None = None, datasets: Iterable[str] | None = None) -> Plot:
        """A twin model's bounds on each data set of one feature. By default, the first model with bounds."""
        source = self._source.subset(datasets, method and [method])
        found = [fit for fit in fits.first_fits(source) if fit.lower.size]
        found = [fit for fit in found if fits.has_one_feature(source, fit.dataset)]
        if not found:
            raise SweepError(
                "A tube needs a model with bounds, such as NuTWSVR, on a data set of one feature."
            )
        return fits.tubes(source, [fit for fit in found if fit.method == found[0].method])
