"""No method gains by the results that it lacks, and no sample counts twice."""

import io

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from ssrmodels import GridCV
from sweeps import DataSet, Metric, Sample, Sweep
from tests.sweeps.summary.scripted import interrupted, luck, run, scripted


def fragile(how):
    """B is far the better, but for replication 1. C is steady, and the worst."""

    def error(cell):
        if (cell.method, cell.replication) == ("B", 1):
            if how == "failed":
                raise RuntimeError("too hard")
            return 1 if not cell.test else 1e4 if how == "infinite" else 1e6
        return {"A": 1, "B": 0.1, "C": 2}[cell.method] + 0.01 * luck(
            cell.dataset, cell.method, cell.replication
        )

    return error


def capped(y, prediction):
    error = np.mean((y - prediction) ** 2)
    return error if error < 100 else np.inf if error < 1e5 else np.nan


@pytest.fixture(scope="module", params=["failed", "infinite", "undefined"])
def lacking(request, tmp_path_factory):
    datasets = {f"d{i}": {} for i in range(3)}
    datasets |= {f"f{i}": {"family": "f", "factors": {"level": i, "kind": "x"}} for i in range(2)}
    metrics = {"loss": Metric(capped), "score": Metric(lambda y, p: -capped(y, p), lower_is_better=False)}
    published = {"loss": {"d0": {"A": 1.0, "B": 0.1}}}
    options = {"metrics": metrics, "show": ["loss"], "published": published}
    sweep = scripted(datasets, {name: {} for name in "ABC"}, 5, fragile(request.param), **options)
    return request.param, run(sweep, tmp_path_factory.mktemp("lacking"))


@pytest.mark.parametrize("metric", ["loss", "score"])
def test_a_lost_replication_counts_as_the_worst(lacking, metric):
    how, results = lacking
    for by in (None, "kind"):
        frame = results.table(metric, by=by).frame
        assert set(frame.loc[frame["best"], "method"]) == {"A"}
        assert (frame[how] == (frame["method"] == "B")).all()
        assert frame.dropna(subset="verdict").groupby("method")["verdict"].agg(set).to_dict() == {
            "B": {"incomplete"},
            "C": {"worse"},
        }
    for test in ("paired", "wilcoxon"):
        assert set(results.comparisons(metric, baseline="B", test=test).frame["verdict"]) == {"incomplete"}
    assert results.ranks(metric).frame["method"].tolist() == ["A", "C", "B"]


def test_sentences_marks_and_plots_say_what_is_lacking(lacking):
    how, results = lacking
    findings = " ".join(results.findings())
    assert "5 replications of B" in findings
    assert "better" not in findings
    assert "compatible" not in findings
    text = str(results.means(marks=True, digits=0))
    assert "†" not in text.partition("Significantly")[0]
    assert ("inf" in text.split()) == (how == "infinite")
    boxes, curves = results.plot.distributions(), results.plot.curves("level")
    assert [text.get_text() for text in boxes.axes[0].texts] == ["+1 failed or not finite"]
    assert np.isnan(curves.axes[0].lines[1].get_ydata()).all()
    curves.savefig(io.BytesIO(), format="png", dpi=30)


def test_a_method_that_loses_where_it_has_results_is_still_worse(made):
    def error(cell):
        return fragile("failed")(cell) + 5 * (cell.method == "B")

    assert made(error=error).comparisons().frame["verdict"].tolist() == ["worse"]


def test_the_best_of_an_unfinished_run_is_judged_on_shared_replications(tmp_path):
    def error(cell):
        return (1 if cell.replication < 2 else 100) * {"A": 1, "B": 2}[cell.method]

    run(scripted(None, {"A": {}}, 4, error), tmp_path)
    run(scripted(None, {"B": {}}, 2, error), tmp_path)
    frame = interrupted(scripted(None, None, 4, error), tmp_path).means().frame
    assert frame[["mean", "best"]].round(6).values.tolist() == [[50.5, True], [2, False]]


def line(seed):
    X = np.random.default_rng(seed).normal(size=(30, 2))
    return X[:, :1], X.sum(axis=1)


def ridges(draw, out, replications=9, **options):
    data = DataSet(lambda streams, replication: draw(streams(replication), replication), **options)
    methods = {"A": GridCV(Ridge(), {"alpha": [0.1, 2, 4, 8]}), "B": Ridge(30)}
    return run(Sweep({"d": data}, methods, replications, 3), out)


def split(X, y):
    return Sample(X[:20], y[:20], X[20:], y[20:])


@pytest.mark.parametrize("design", ["simulation", "resampling"])
def test_one_sample_drawn_again_and_again_is_a_fixed_split(tmp_path, design):
    results = ridges(lambda rng, _: split(*line(0)), tmp_path, design=design)
    assert "one fixed split" in " ".join(str(results.comparisons()).split())
    assert "one fixed split" in " ".join(results.findings())


def test_a_few_samples_drawn_many_times_count_once_each(tmp_path):
    results = ridges(lambda rng, replication: split(*line(replication % 3)), tmp_path)
    rows = results.selected
    means = rows.groupby([rows["replication"] % 3, "method"])["mse"].mean().unstack()
    row = results.table().frame.iloc[1]
    assert (row["n"], row["pairs"]) == (3, 3)
    assert (row["se"], row["p"]) == pytest.approx(
        (means["B"].sem(), stats.ttest_rel(means["B"], means["A"]).pvalue)
    )
    assert results.gap().frame["pairs"].tolist() == [3]


def test_a_function_that_splits_the_same_rows_gets_the_corrected_test(tmp_path):
    def draw(rng, _):
        order = rng.permutation(30)
        return split(*(part[order] for part in line(0)))

    assert ridges(draw, tmp_path / "a", 3).comparisons().frame["test"][0] == "corrected resampled t-test"
    fresh = ridges(lambda rng, _: split(*line(rng)), tmp_path / "b", 3)
    assert fresh.comparisons().frame["test"][0] == "paired t-test"


def test_data_sets_with_the_same_samples_are_one_for_ranks(tmp_path):
    data = {name: split(*line(seed)) for name, seed in zip("abcd", (0, 0, 1, 2), strict=True)}
    results = run(Sweep(data, {"A": Ridge(), "B": Ridge(30)}, 1, 2), tmp_path)
    assert set(results.ranks().frame["data_sets"]) == {3}


def test_a_narrowed_grid_has_its_share_of_the_time(tmp_path):
    whole = run(scripted(None, {"A": {"C": [1, 2, 4, 8]}}, 1), tmp_path).means("seconds")
    results = run(scripted(None, {"A": {"C": [1]}}, 1), tmp_path)
    narrowed, each = results.means("seconds"), results.query("SELECT sum(seconds) / sum(cells) FROM timings")
    assert narrowed.frame["mean"][0] == pytest.approx(each.iloc[0, 0])
    assert "shared out" in str(narrowed)
    assert "shared out" not in str(whole)
