"""The page for the person with the samples: in their units, under their ids and column names."""

import warnings
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO

import matplotlib as mpl
import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined
from matplotlib import dates
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sweeps.summary.plots.canvas import BLUE, GREY, INK, ORANGE, Plot, plain, styled
from sweeps.summary.printing.digits import fixed, place, significant
from sweeps.summary.printing.table import Table

_WIDTH = 7.0
_NAMED = 40  # The most rows whose ids fit along an axis.
_LISTED = 200
_BARS = 15
_DRAWN = 4000  # The most points in a plot; more would only hide each other.


@dataclass(frozen=True)
class Report:
    """`rows` has a line for each row of the file, in its order, with the columns below.

    id: as written, or the number from 1. prediction, lower, upper: the bounds may be NaN throughout.
    unlike_labelled, why: whether and why not to trust them. measured: NaN where unlabelled.
    held_out: by the model in use; NaN where unlabelled, and on labelled rows that no fold tested.
    suspect: why a labelled row was set aside, or "".

    `times` holds each row's date or number, under the name `time_name`; None if the rows have no time order.
    `relevance` is each column's share of what the model uses, by name; it may be empty. `wavelengths` gives, by
    name and in rising order, the position of those columns that form a spectrum, and `spectra` their values in
    each row. `next_rows` are the places in `rows` of those to measure next, best first. `findings` is the
    verdict in paragraphs, `table` the models' errors, and `reading` the lines on what was read. `rmse` is the
    error that the verdict quotes.
    """

    source: str
    target: str
    id_name: str
    model: str
    rmse: float
    rows: pd.DataFrame
    times: np.ndarray | None
    time_name: str | None
    relevance: pd.Series
    wavelengths: pd.Series
    next_rows: Sequence[int]
    findings: Sequence[str]
    table: Table
    reading: Sequence[str]
    spectra: np.ndarray | None = None


def page(report: Report) -> str:
    """One HTML page that needs no other file."""
    rows = _rows(report)
    unlabelled = rows[rows.measured.isna()]
    decimals = place(report.rmse, rows.prediction.median())
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["number"] = lambda value: fixed(value, decimals)
    template = environment.from_string((files("sweeps.compare") / "report.html.jinja").read_text("utf-8"))
    return template.render(
        report=report,
        labelled=len(rows) - len(unlabelled),
        unlabelled=len(unlabelled),
        agreement=_picture(agreement(report)),
        predictions=_picture(predictions(report)) if len(unlabelled) else None,
        relevance=[_picture(plot) for plot in _relevance(report)],
        suspects=list(rows[rows.suspect != ""].itertuples()),
        listed=list(unlabelled[:_LISTED].itertuples()),
        next_rows=list(rows.iloc[list(report.next_rows)].itertuples()),
    )


@styled
def agreement(report: Report) -> Plot:
    """Measured against held-out values, beside their differences."""
    figure = Plot(figsize=(_WIDTH, 3.1), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.3])
    rows = _rows(report).dropna(subset=["measured", "unseen"])
    rows["residual"] = rows.measured - rows.unseen
    along = "unseen" if report.times is None else "time"
    sound, suspect = _thinned(rows[rows.suspect == ""]), rows[rows.suspect != ""]
    panels = (left, "unseen", "measured"), (right, along, "residual")
    # A label that is wrong a hundredfold is drawn at the edge, or it would squash all the others.
    drawn = suspect.assign(**{n: _within(suspect[n], sound[n]) for n in ("unseen", "measured", "residual")})
    for axes, x, y in panels:
        axes.plot(sound[x], sound[y], **_dots(len(sound), BLUE))
        axes.plot(drawn[x], drawn[y], "x", color=ORANGE, markersize=4.5)
    ends = [*left.get_xlim(), *left.get_ylim()]
    left.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
    for axes, x, y in panels:
        named, spans = list[np.ndarray](), np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
        for row in suspect.residual.abs().nlargest(12).index:
            # Ids that would print over each other are left to the table.
            spot = np.array([drawn[x][row], drawn[y][row]]) / spans
            if any((abs(spot - other) < [0.25, 0.04]).all() for other in named):
                continue
            named.append(spot)
            is_off = drawn[x][row] != suspect[x][row] or drawn[y][row] != suspect[y][row]
            text = _short(suspect.id[row]) + " (off the scale)" * bool(is_off)
            shift, side = (5, "left") if drawn[x][row] < np.mean(axes.get_xlim()) else (-5, "right")
            look = {"textcoords": "offset points", "ha": side, "va": "center", "color": ORANGE, "size": 7}
            axes.annotate(text, (drawn[x][row], drawn[y][row]), (shift, 0), **look)
    left.axline((ends[0], ends[0]), slope=1, color=GREY, linewidth=0.7, zorder=0)
    predicted = plain(f"{report.target}, predicted without its own value", 48)
    left.set(xlabel=predicted, ylabel=plain(f"{report.target}, measured", 44))
    left.set_title(plain(f"{report.model}: RMSE {significant(report.rmse)}"), loc="left")
    right.axhline(0, color=GREY, linewidth=0.7, zorder=0)
    right.set(xlabel=predicted, ylabel="measured − predicted")
    if report.times is not None:
        _time_axis(right, report)
    figure.caption = (
        "Each point is a measured sample, predicted by a model that had not seen it. Points on the line are "
        "exact. The differences on the right should scatter evenly about zero"
        + (", with no drift over time." if report.times is not None else ", whatever the level.")
        + " Orange marks a suspect." * bool(len(suspect))
    )
    return figure


@styled
def predictions(report: Report) -> Plot:
    """The unlabelled rows' predictions with their bounds: over time, or from the lowest to the highest."""
    figure = Plot(figsize=(_WIDTH, 3), layout="constrained")
    axes, rows = figure.subplots(), _rows(report)
    known, shown = rows[rows.measured.notna() & (rows.suspect == "")], rows[rows.measured.isna()]
    if report.times is None:
        shown = _thinned(shown.sort_values("prediction")).assign(time=lambda frame: range(1, len(frame) + 1))
        span = known.measured.min(), known.measured.max()
        axes.axhspan(*span, color="#f1f1f1", zorder=0, label="range of the measured values")
        axes.set_xlabel("samples without a lab value, from the lowest prediction to the highest")
        named = shown if len(shown) <= _NAMED else shown[:0]
        axes.set_xticks(named.time, map(_short, named.id), rotation=90)
    else:
        shown, known = _thinned(shown), _thinned(known)
        axes.plot(known.time, known.measured, label="measured", zorder=3, **_dots(len(known) * 3, INK))
        _time_axis(axes, report)
    # A broken row's prediction must not squash the others either.
    alike = shown[~shown.unlike_labelled] if not shown.unlike_labelled.all() else shown
    usual = pd.concat([known.measured, alike.prediction, alike.lower, alike.upper])
    drawn = shown.assign(**{n: _within(shown[n], usual, 0.3) for n in ("prediction", "lower", "upper")})
    is_off = drawn.prediction != shown.prediction
    look: dict = {"facecolors": "none", "edgecolors": ORANGE, "marker": "D", "clip_on": False}
    axes.scatter(drawn.time[is_off], drawn.prediction[is_off], 40, **look)
    width = np.clip(250 / len(shown), 0.3, 2.5)
    for unlike, colour, label in (False, BLUE, "predicted"), (True, ORANGE, "unlike any measured sample"):
        if len(part := drawn[drawn.unlike_labelled == unlike]):
            axes.vlines(part.time, part.lower, part.upper, color=colour, alpha=0.3, linewidth=width)
            axes.plot(part.time, part.prediction, label=label, **_dots(len(shown) * 3, colour))
    if not drawn.equals(shown):  # Bounds that were cut run to the edge.
        axes.margins(y=0.01)
    axes.set_ylabel(plain(report.target, 44))
    for handle in figure.legend(loc="outside upper left", ncols=4).get_lines():
        handle.set(markersize=4, alpha=1)
    has_bounds = shown.lower.notna().any()
    figure.caption = "Each dot is a prediction" + (", and each bar its bounds." if has_bounds else ".")
    figure.caption += " A diamond marks one that lies off the scale." * bool(is_off.any())
    return figure


def _relevance(report: Report) -> Iterator[Plot]:
    if not report.relevance.sum() > 0:
        return
    shares = report.relevance / report.relevance.sum()
    others = shares.drop(report.wavelengths.index, errors="ignore")
    if channels := len(shares) - len(others):
        yield _spectrum(report, shares)
        others = pd.concat([others, pd.Series({f"the spectrum's {channels} columns": 1 - others.sum()})])
    if len(others) > bool(channels):
        yield _bars(others.sort_values(ascending=False))


@styled
def _spectrum(report: Report, shares: pd.Series) -> Plot:
    figure = Plot(figsize=(_WIDTH, 2 if report.spectra is None else 3.3), layout="constrained")
    *above, axes = figure.subplots(1 + (report.spectra is not None), sharex=True, squeeze=False).flat
    at, shares = report.wavelengths.to_numpy(float), shares.reindex(report.wavelengths.index, fill_value=0)
    if report.spectra is not None:
        drawn = report.spectra[:: -(-len(report.spectra) // 30)]
        above[0].plot(at, drawn.T, color=GREY, linewidth=0.4, alpha=0.6)
        above[0].set_ylabel("some of the spectra")
    axes.fill_between(at, shares, color=BLUE, linewidth=0.6)
    peaks = shares.rolling(max(3, len(at) // 6), center=True, min_periods=1).max()
    for name, share in shares[(shares == peaks) & (shares > 1.5 * shares.mean())].nlargest(4).items():
        spot = report.wavelengths[name], share
        axes.annotate(_short(name), spot, (0, 2), textcoords="offset points", ha="center", size=7)
    first, last = map(_short, shares.index[[0, -1]])
    axes.set(
        xlabel=f"columns {first} to {last}", ylabel="share of relevance", ylim=(0, 1.2 * shares.max() or 1)
    )
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    figure.caption = (
        "Where in the spectrum the model looks. Neighbouring channels can stand in for each other."
    )
    return figure


@styled
def _bars(shares: pd.Series) -> Plot:
    shown = shares[:_BARS]
    figure = Plot(figsize=(_WIDTH * 0.7, 0.55 + 0.19 * len(shown)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(shown)), shown, color=BLUE, tick_label=[_short(n, 40) for n in shown.index])
    axes.bar_label(bars, [f"{share:.0%}" for share in shown], padding=3, size=7)
    axes.set(xlabel="share of relevance", xticks=[], ylim=(len(shown) - 0.5, -0.6))
    axes.spines["bottom"].set_visible(False)
    rest = f" The other {len(shares) - _BARS} columns have {shares[_BARS:].sum():.0%} between them."
    figure.caption = "How much the model leans on each column. Columns that move together share their part."
    figure.caption += rest * (len(shares) > _BARS)
    return figure


def _rows(report: Report) -> pd.DataFrame:
    """The rows with their time, and `unseen`, a prediction made without the row's own label."""
    rows = report.rows.reset_index(drop=True)
    # A row that was set aside is in no model, so its ordinary prediction is a held-out one.
    unseen = rows.held_out.fillna(rows.prediction.where(rows.suspect != ""))
    times = np.arange(len(rows)) if report.times is None else np.asarray(report.times)
    moments = pd.Series(dates.date2num(times) if times.dtype.kind == "M" else times)
    # Rows that share a date are spread over it, or their bounds would hide each other.
    same, step = moments.groupby(moments), moments.drop_duplicates().sort_values().diff().min()
    return rows.assign(
        unseen=unseen, time=moments + np.nan_to_num(step) * same.cumcount() / same.transform("size")
    )


def _time_axis(axes: Axes, report: Report) -> None:
    axes.set_xlabel(plain(report.time_name or "row of the file"))
    if np.asarray(report.times).dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(maxticks=8))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _within(values: ArrayLike, others: pd.Series, reach: float = 0.6) -> np.ndarray:
    """The values, moved in to at most `reach` times the others' range from them."""
    margin = reach * (others.max() - others.min()) or np.inf
    return np.clip(np.asarray(values), others.min() - margin, others.max() + margin)


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[:: max(1, -(-len(rows) // _DRAWN))]


def _dots(count: int, colour: str) -> dict:
    size = np.clip(40 / np.sqrt(count or 1), 1.5, 4.5)
    look = {"markersize": size, "markeredgewidth": 0, "alpha": 0.85 if count < 300 else 0.6}
    return {"linestyle": "", "marker": "o", "color": colour, **look}


def _short(name: object, most: int = 18) -> str:
    text = str(name)
    return plain(text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}")


def _picture(plot: Plot) -> dict[str, object]:
    image = BytesIO()
    # The browser draws the text, as it has fonts for ids in any script.
    with mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot.savefig(image, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return {
        "caption": plot.caption,
        "data": b64encode(image.getvalue()).decode(),
        "inches": plot.get_figwidth(),
    }
