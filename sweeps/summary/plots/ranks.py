"""The critical-difference diagram."""

from matplotlib.lines import Line2D

from sweeps.summary.plots import canvas
from sweeps.summary.plots.canvas import BLUE, INK, Plot
from sweeps.summary.scores import Scores
from sweeps.summary.tables.ranking import Ranking


def cliques(found: Ranking) -> list[tuple[int, int]]:
    """The longest runs of methods, as places in the order of rank, whose ends are not resolved."""
    order, runs = found.order, list[tuple[int, int]]()
    for first in range(len(order)):
        last = max(i for i in range(first, len(order)) if not found.differs(order[first], order[i]))
        if last > first and (not runs or last > runs[-1][1]):
            runs.append((first, last))
    return runs


@canvas.styled
def critical_difference(scores: Scores, found: Ranking) -> Plot:
    ranks, k, bars = found.test.mean_ranks[found.order], len(found.methods), cliques(found)
    left = (k + 1) // 2
    first_row = 1 + 0.5 * len(bars)
    depth, distance = first_row + left - 0.5, found.test.critical_difference
    figure = Plot(figsize=(canvas.PAGE_INCHES, 0.17 * (depth + 3) + 0.3), layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    end, pad = max(k, 1 + distance), 0.04 * (k - 1)
    axes.set(xlim=(1 - pad, end + pad), ylim=(depth, -3))
    axes.plot([1, k], [0, 0], color=INK, linewidth=0.8)
    for tick in range(1, k + 1, -(-k // 20)):
        axes.plot([tick, tick], [0, -0.25], color=INK, linewidth=0.8)
        axes.text(tick, -0.4, str(tick), ha="center", va="bottom", size=7)
    axes.add_line(Line2D([1, 1 + distance], [-1.8, -1.8], color=INK, marker="|", linewidth=0.8))
    axes.text(1, -2.1, f"critical difference {distance:.2f}", va="bottom", size=7)
    for place, (rank, index) in enumerate(zip(ranks, found.order, strict=True)):
        row, x, side = (place, 1 - pad, "right") if place < left else (k - 1 - place, k + pad, "left")
        axes.plot([rank, rank, x], [0, first_row + row, first_row + row], color=INK, linewidth=0.6)
        axes.text(
            x, first_row + row, f" {canvas.plain(found.methods[index])} ({rank:.2f}) ", ha=side, va="center"
        )
    for row, (first, last) in enumerate(bars):
        ends = [ranks[first] - pad / 5, ranks[last] + pad / 5]
        axes.plot(ends, [0.5 + 0.5 * row] * 2, color=BLUE, linewidth=2.5, solid_capstyle="butt")
    subject = f"Mean rank by {scores.label} over {found.test.blocks} independent data sets"
    caption = (
        f"{subject}; 1 is best. A bar joins methods that Nemenyi's test at 5% does not tell apart, or all of "
        f"them if Friedman's test does not reject ({found.describe_test()})."
    )
    return canvas.finish(figure, caption, scores.marks, x=subject)
