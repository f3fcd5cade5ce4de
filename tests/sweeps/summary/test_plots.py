"""Plots hold the right numbers, and save."""

import io
from types import SimpleNamespace

import numpy as np
import pytest

from sweeps import SweepError
from sweeps.summary.plots.metrics import cliques

PLOTS = {
    "differences": lambda plot: plot.differences(),
    "distributions": lambda plot: plot.distributions(),
    "curves": lambda plot: plot.curves("sd", ["fit_epsilon1", "fit_epsilon2"]),
    "heatmap": lambda plot: plot.heatmap("SVR"),
    "choices": lambda plot: plot.choices(),
    "fits": lambda plot: plot.fits(),
    "tube": lambda plot: plot.tube(),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_saves_as_pdf_with_real_fonts(fitted, tmp_path, name):
    PLOTS[name](fitted.plot).savefig(tmp_path / "plot.pdf")
    content = (tmp_path / "plot.pdf").read_bytes()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content


def test_differences_are_drawn_where_the_table_has_them(made, tmp_path):
    results = made(published={"mse": {"d": {"A": [1, None], "B": [1.5, None]}}})
    figure, row = results.plot.differences(), results.comparisons().frame.iloc[0]
    assert [line.get_xdata()[0] for line in figure.axes[0].lines] == pytest.approx(
        [0, row["difference"], 0.5]
    )
    assert figure.axes[0].collections[0].get_segments()[0][:, 0] == pytest.approx(
        [row["lower"], row["upper"]]
    )
    figure.savefig(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("metric", "best"), [("cv_mse", "min"), ("r", "max")])
def test_a_heat_map_shows_the_best_mean_over_the_other_parameters(unfinished, metric, best):
    cells = unfinished.cells.query("method == 'B' and replication < 3")
    means = cells.groupby(["nu", "C", "sigma2"])[metric].mean()
    figure = unfinished.plot.heatmap("B", "C", "nu", metric=metric)
    expected = means.groupby(["nu", "C"]).agg(best).unstack()
    np.testing.assert_allclose(figure.axes[0].collections[0].get_array(), expected)
    assert "unfinished run" in [text.get_text() for text in figure.texts]


def test_curves_pass_through_the_means(wide):
    axes = wide.plot.curves("labels").axes[1]
    frame = wide.means().frame.query("method == 'LapRLS mean 2' and dataset.str.startswith('swiss')")
    assert axes.get_title() == "swiss-roll"
    np.testing.assert_allclose(axes.lines[2].get_xydata(), np.c_[[10, 20, 40, 80], frame["mean"]])


def test_a_fit_shows_labelled_and_unlabelled_rows_and_both_curves(fitted):
    labelled, unlabelled, truth, fit = (line.get_xydata() for line in fitted.plot.fits("noisy").axes[0].lines)
    assert (len(labelled), len(unlabelled)) == (40, 20)
    np.testing.assert_allclose(truth[:, 1], np.sin(4 * truth[:, 0]))
    mse = fitted.selected.query("dataset == 'noisy' and method == 'SVR'")["mse"].iloc[0]
    assert np.mean((fit[:, 1] - truth[:, 1]) ** 2) == pytest.approx(mse)


def test_the_tube_follows_the_noise(fitted):
    quiet, noisy = (float(axes.get_title().split()[-1]) for axes in fitted.plot.tube().axes)
    assert noisy > 3 * quiet > 0


def test_bars_join_methods_that_are_not_told_apart():
    ranks = np.array([1.3, 2.2, 3.0, 3.1, 5.0])
    assert cliques(SimpleNamespace(methods="abcde", differs=ranks - ranks[:, None] > 1)) == [(0, 1), (1, 3)]


def test_an_axis_says_when_it_is_logarithmic(made):
    datasets = {f"f{n}": {"family": "f", "factors": {"n": n}} for n in (10, 100, 1000)}
    grid = {"C": [1, 10, 100], "other": [1, 2, 9]}
    results = made(datasets, {"A": grid}, 2, lambda cell: cell.C * 100.0 ** (cell.dataset + cell.replication))
    heatmap = results.plot.heatmap("A", "C", "other")
    assert (heatmap.axes[0].get_xlabel(), heatmap.axes[0].get_ylabel()) == ("log scale", "not to scale")
    figures = results.plot.curves("n"), results.plot.distributions(), heatmap
    axes = [axis for figure in figures for panel in figure.axes for axis in (panel.xaxis, panel.yaxis)]
    assert [axis.get_label_text() for axis in axes if axis.get_scale() == "log"] == ["log scale"] * 8


@pytest.mark.parametrize("suffix", ["pdf", "png", "svg", "eps"])
def test_a_plot_replaces_a_figure_and_nothing_else(plain, tmp_path, suffix):
    figure, path = plain.plot.differences(), tmp_path / f"paper.{suffix}"
    path.write_text("mine")
    with pytest.raises(SweepError, match="left alone"):
        figure.savefig(path)
    assert path.read_text() == "mine"
    figure.savefig(path, overwrite=True, dpi=30)
    figure.savefig(path, dpi=30)


def test_a_wide_study_fits_a_page(wide):
    for figure in (wide.plot.differences(), wide.plot.distributions(), wide.plot.ranks()):
        assert figure.get_figwidth() <= 6.5
        assert figure.get_figheight() <= 9


def test_names_stay_text(awkward):
    import matplotlib as mpl

    for figure in (awkward.plot.ranks(), awkward.plot.curves("$n")):
        image = io.StringIO()
        with mpl.rc_context({"svg.fonttype": "none"}):
            figure.savefig(image, format="svg")
        for shown in ("a_b &amp; &lt;i&gt;50%&lt;/i&gt; {x}", "=1+1", "$y$ \\z", "_ν-σ²"):
            assert shown in image.getvalue()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda plot: plot.heatmap("twin"), "two swept parameters, and twin has 1"),
        (lambda plot: plot.heatmap("SVR", "nu"), "Choose from"),
        (lambda plot: plot.heatmap("SVR", metric="seconds"), "only the selected cells"),
        (lambda plot: plot.tube("SVR"), "model with bounds"),
        (lambda plot: plot.curves("labels"), "no factor 'labels'. Choose from 'sd'"),
    ],
)
def test_what_cannot_be_drawn_is_named(fitted, call, message):
    with pytest.raises(SweepError, match=message):
        call(fitted.plot)
