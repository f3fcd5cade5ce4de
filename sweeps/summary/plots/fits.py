"""Replication 0's fitted functions and tubes, over the rows that they were fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sweeps.errors import SweepError
from sweeps.summary.plots import canvas
from sweeps.summary.plots.canvas import BLUE, GREY, INK, ORANGE, Plot
from sweeps.summary.printing.digits import significant
from sweeps.summary.sql import connect
from sweeps.summary.view import UNIT, ResultsView

_MOST_POINTS = 2000
_LISTS = ("y_test", "prediction", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Fit:
    """A selected cell's predictions on the test rows. Bounds are empty for a model without any."""

    dataset: str
    method: str
    replications: int
    y_test: np.ndarray
    prediction: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def first_fits(view: ResultsView) -> list[Fit]:
    if view.rule:
        raise SweepError(
            f"The {view.rule} picks cells whose predictions are not stored. Plot the usual choice."
        )
    counts = {name: _replications(view, name) for name in view.datasets}
    good = view.good
    keys = good.loc[good["replication"] < good["dataset"].map(counts), [*UNIT, "point"]]
    if keys.empty:
        return []
    with connect(view, ("predictions",)) as connection:
        connection.register("keys", keys)
        found = connection.sql(
            f"""
            SELECT dataset, method, count(*), {", ".join(f"flatten(list({c} ORDER BY replication))" for c in _LISTS)}
            FROM (FROM predictions WHERE replication < {max(counts.values())})
            SEMI JOIN keys USING (dataset, method, replication, point) GROUP BY ALL
            """
        ).to_arrow_table()
    fits = [Fit(*row) for row in zip(*(column.to_numpy() for column in found.columns), strict=True)]
    return sorted(fits, key=lambda fit: (view.datasets.index(fit.dataset), view.methods.index(fit.method)))


def _replications(view: ResultsView, dataset: str) -> int:
    """Curves need the inputs, which only the first replication keeps. A scatter pools small test sets."""
    entry = view.manifest["datasets"][dataset]
    if has_one_feature(view, dataset) or entry["design"] != "resampling":
        return 1
    # One pass over the rows, for outer folds.
    return round((entry["n_labelled"] + entry["n_test"]) / entry["n_test"]) if entry["n_test"] < 50 else 1


def has_one_feature(view: ResultsView, dataset: str) -> bool:
    return view.manifest["datasets"][dataset]["n_features"] == 1


def by_method(view: ResultsView, fits: Sequence[Fit]) -> Plot:
    """`fits` are of one data set."""
    subject = f"The selected fits on {view.labels(fits[0].dataset if fits else '')}"
    return _functions(view, fits, [view.labels(fit.method) for fit in fits], subject)


def tubes(view: ResultsView, fits: Sequence[Fit]) -> Plot:
    """`fits` are of one method, and have bounds."""
    widths = (float(np.mean(fit.upper - fit.lower)) for fit in fits)
    titles = [
        f"{view.labels(fit.dataset)}: width {significant(w, 2)}" for fit, w in zip(fits, widths, strict=True)
    ]
    return _functions(view, fits, titles, f"The tube of {view.labels(fits[0].method)}, and its mean width")


@canvas.styled
def _functions(view: ResultsView, fits: Sequence[Fit], titles: Sequence[str], subject: str) -> Plot:
    """Curves over the one feature, or with more features, predictions against test targets."""
    holders = {dataset: part.store for part in view.parts for dataset, _ in part.planned}
    inputs = {
        name: holders[name].inputs(name) for name in {f.dataset for f in fits} if has_one_feature(view, name)
    }
    # Sparse rows and text are not stored.
    curves = all(fit.dataset in inputs and inputs[fit.dataset]["X"] for fit in fits)
    columns = 2 if len(fits) == 4 else 3 if len(fits) <= 9 else 4
    related = len({view.manifest["datasets"][fit.dataset]["family"] or fit.dataset for fit in fits}) == 1
    height = 1.9 if min(columns, len(fits)) <= 2 else 1.4
    figure, grid = canvas.panels(view.labels, titles, height, columns, sharex=related, sharey=related)
    entries: dict[str, Artist] = {}
    for axes, fit in zip(grid, fits, strict=True):
        entries |= _curve(axes, fit, inputs[fit.dataset]) if curves else _scatter(axes, fit)
        canvas.number_ticks(axes.xaxis)
        canvas.number_ticks(axes.yaxis, most=5)
    canvas.legend(figure, [(artist, name) for name, artist in entries.items()])
    x, y = ("x", "y") if curves else ("Test target", "Prediction")
    n = max(fit.replications for fit in fits)
    first = "replication" if n == 1 else f"{n} replications"
    return canvas.finish(figure, f"{subject}, in the first {first}.", view.caveat, x=x, y=y)


def _curve(axes: Axes, fit: Fit, inputs: dict[str, list]) -> dict[str, Artist]:
    x, y, x_test = (np.array(inputs[name], float).ravel() for name in ("X", "y", "X_test"))
    order = _thinned(np.argsort(x_test))
    at, truth = x_test[order], fit.y_test[order]
    labelled, unlabelled = _thinned(np.flatnonzero(~np.isnan(y))), _thinned(np.flatnonzero(np.isnan(y)))
    drawn: dict[str, Artist] = {}
    look = {"marker": "*", "ms": 5, "color": INK} if len(labelled) <= 60 else {"marker": ".", "color": GREY}
    (drawn["labelled"],) = axes.plot(x[labelled], y[labelled], linestyle="", mew=0, **look)
    if len(unlabelled):
        # Their targets are unknown, to the store as to the model, so they sit on the axis.
        (drawn["unlabelled (x only)"],) = axes.plot(
            x[unlabelled], np.full(len(unlabelled), 0.025), "o", ms=2.5, mfc="none", mec=GREY, mew=0.5,
            transform=axes.get_xaxis_transform(),
        )  # fmt: skip
        axes.margins(y=0.1)
    # Sorted by x, noisy targets turn at two points in three, and a function's values at hardly any.
    steps = np.sign(np.diff(truth))
    if len(truth) >= 20 and np.mean(steps[1:] * steps[:-1] < 0) < 0.2:
        (drawn["true function"],) = axes.plot(at, truth, color=INK, linewidth=0.9)
    else:
        (drawn["test rows"],) = axes.plot(at, truth, "+", color="#009e73", markersize=3, mew=0.5)
    (drawn["fitted"],) = axes.plot(at, fit.prediction[order], "--", color=ORANGE, linewidth=1.3)
    if fit.lower.size:
        drawn["tube"] = axes.fill_between(at, fit.lower[order], fit.upper[order], color=BLUE, alpha=0.2, lw=0)
    return drawn


def _scatter(axes: Axes, fit: Fit) -> dict[str, Artist]:
    rows = _thinned(np.argsort(fit.y_test))
    ends = fit.y_test[rows[[0, -1]]]
    (points,) = axes.plot(fit.y_test[rows], fit.prediction[rows], ".", color=BLUE, mew=0, ms=4.5, alpha=0.7)
    return {"test rows": points, "perfect prediction": axes.plot(ends, ends, color=INK, linewidth=0.7)[0]}


def _thinned(rows: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, when there are more than a panel can show."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_POINTS)).round().astype(int)]
