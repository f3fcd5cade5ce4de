"""The look that all plots share: page widths, small type, colours that survive colour blindness and print."""

import math
import os
import textwrap
from collections.abc import Callable, Sequence
from functools import wraps
from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from sweeps.errors import SweepError
from sweeps.summary.printing.labels import Labels
from sweeps.summary.printing.layout import one_line
from sweeps.summary.printing.table import refuse_to_replace

PAGE_INCHES = 6.5
MOST_PANELS = 48
INK, GREY, BLUE, ORANGE = "#222222", "#8a8a8a", "#0072b2", "#d55e00"
_COLOURS = [BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", INK, "#56b4e9", "#7f3c8d"]

_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 7.5,
    "axes.labelsize": 8,
    "figure.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "text.usetex": False,
    "text.parse_math": True,
    "figure.constrained_layout.wspace": 0.05,
    "savefig.dpi": 300,
    # Publishers refuse Matplotlib's default Type 3 fonts.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.hashsalt": "sweeps",
}

_SIGNED = (".pdf", ".png", ".svg", ".eps", ".ps")


class NothingToPlotError(SweepError):
    """No panel would have anything in it."""


class Plot(Figure):
    """A Matplotlib figure that needs no pyplot, and keeps its style when saved. `caption` describes it."""

    caption = ""
    labels = Labels()

    def savefig(self, fname: Any, *, overwrite: bool = False, **options: Any) -> None:
        """As Matplotlib's, but a file that is no figure of Matplotlib's is replaced only with `overwrite`."""
        # Only these formats record what made them.
        named = isinstance(fname, str | os.PathLike) and os.fspath(fname).lower().endswith(_SIGNED)
        if named and not overwrite:
            refuse_to_replace(fname, rb"(?s).*(Producer \(|Software\0|Creator: |<dc:title>)Matplotlib")
        with mpl.rc_context(_STYLE):
            super().savefig(fname, **options)

    def plain(self, text: str, width: int | None = None) -> str:
        """Users' text, but for the formulas of its display names. Those cannot be broken over lines."""
        shown = self.labels.typeset(one_line(text), plain)
        return plain(text, width) if shown == plain(text) else shown

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=130)
        return image.getvalue()


def styled[**P](draw: Callable[P, Plot]) -> Callable[P, Plot]:
    @wraps(draw)
    def wrapped(*args: P.args, **options: P.kwargs) -> Plot:
        with mpl.rc_context(_STYLE):
            return draw(*args, **options)

    return wrapped


def plain(text: str, width: int | None = None) -> str:
    """Users' text, wrapped if asked, with no dollar sign left to start Matplotlib's mathematics."""
    line = one_line(text)
    return (textwrap.fill(line, width, break_on_hyphens=False) if width else line).replace("$", r"\$")


def panels(
    labels: Labels,
    titles: Sequence[str],
    height: float,
    columns: int = 4,
    margin: float = 0.5,
    **sharing: bool,
) -> tuple[Plot, list[Axes]]:
    """A titled panel for each title, `height` inches tall, in rows that are as even as can be."""
    if not titles:
        raise NothingToPlotError("There is nothing to plot: no replication has finished with such a result.")
    if len(titles) > MOST_PANELS:
        raise SweepError(f"{len(titles)} panels are too many to read. Choose some with results.subset(...).")
    rows = math.ceil(len(titles) / columns)
    columns = math.ceil(len(titles) / rows)
    width = PAGE_INCHES if columns > 1 else 4.2
    figure = Plot(figsize=(width, rows * (height + 0.45) + margin), layout="constrained")
    figure.labels = labels
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)  # type: ignore[call-overload]
    for axes, title in zip(grid, titles, strict=False):
        # A fixed height spares Matplotlib from measuring every panel to place its title.
        axes.set_title(figure.plain(title, int(82 / columns)), y=1, pad=4)
    for index in range(len(titles), len(grid)):
        grid[index].remove()
        grid[index - columns].tick_params(labelbottom=True)
    return figure, grid[: len(titles)]


def finish(figure: Plot, caption: str, caveat: str, x: str = "", y: str = "") -> Plot:
    """Label the figure. The `caveat` is drawn in it, since a saved plot travels without its caption."""
    figure.caption = caption + caveat
    if x:
        figure.supxlabel(figure.plain(x, int(15 * figure.get_figwidth())))
    if y:
        figure.supylabel(figure.plain(y))
    if caveat:
        figure.text(1, 0, plain(caveat.strip(" []")), ha="right", va="bottom", color=ORANGE, size=7)
    return figure


def legend(figure: Plot, entries: Sequence[tuple[Artist | tuple, str]]) -> None:
    handles, labels = zip(*entries, strict=True)
    fitting = max(1, int(19 * figure.get_figwidth() / (max(map(len, labels)) + 7)))
    rows = math.ceil(len(entries) / fitting)
    figure.set_figheight(figure.get_figheight() + 0.16 * rows + 0.08)
    columns = math.ceil(len(entries) / rows)
    figure.legend(
        handles, map(figure.plain, labels), loc="outside upper center", ncols=columns, columnspacing=1.4
    )


def looks(methods: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each method's colour, marker and line. The cycles' lengths differ, so that no two methods match."""
    cycles = zip(methods, cycle(_COLOURS), cycle("osD^vPX"), strict=False)
    return {
        method: {"color": colour, "marker": marker, "linestyle": ("-", "--", ":")[i // len(_COLOURS) % 3]}
        for i, (method, colour, marker) in enumerate(cycles)
    }


def spans_decades(values: np.ndarray, ratio: float = 30) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size and known.min() > 0 and known.max() > ratio * known.min())


def say_scale(axis: Axis, words: str = "log scale") -> None:
    """On the panel's own axis, since its neighbours' may be linear."""
    axis.set_label_text(words, size=6.5, color="#555555", style="italic")
    axis.labelpad = 1


def number_ticks(axis: Axis, logarithmic: bool = False, most: int = 4) -> None:
    """Few ticks, each with its whole number, so that narrow panels need no offset or exponent apart."""
    if logarithmic:
        say_scale(axis)
        low, high = sorted(axis.get_view_interval())
        steps = (
            (1, 2, 5) if high < low * 10 ** (most / 3) else (1, 3) if high < low * 10 ** (most / 2) else (1,)
        )
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=most + 1 if len(steps) == 1 else 99))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:.6g}".replace("-", "−")))


def name_rows(figure: Plot, axes: Axes, names: Sequence[str]) -> None:
    """Names down the left edge of the first panel in each row. Ticks elsewhere would only cost time."""
    axes.set_ylim(len(names) - 0.4, -0.6)
    first = axes.get_subplotspec().is_first_col()  # type: ignore[union-attr]
    axes.set_yticks(range(len(names)) if first else [], list(map(figure.plain, names)) if first else [])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if len(names) > 4:
        stripes = [(0, row - 0.5, 1, 1) for row in range(0, len(names), 2)]
        boxes = [[(x, y), (x + w, y), (x + w, y + h), (x, y + h)] for x, y, w, h in stripes]
        shade = PolyCollection(boxes, facecolor="#f3f3f3", zorder=0, transform=axes.get_yaxis_transform())
        axes.add_collection(shade, autolim=False)
