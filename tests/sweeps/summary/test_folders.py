"""Several folders as one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from sweeps import Metric, SweepError, load
from sweeps.cli import app
from tests.sweeps.summary.scripted import GRID, bowl, run, scripted

TWO = {"d": {}, "e": {}}
ONE = Metric(lambda y, p: 1)
OTHER = Metric(lambda y, p: 2)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    path = tmp_path_factory.mktemp("first")
    run(scripted(TWO, {"A": GRID, "B": {"other": [0, 1]}}, 3, metrics={"m": ONE}), path)
    return path


def test_folders_give_what_one_sweep_of_them_all_gives(first, tmp_path):
    shared, new = {"B": {"other": [0, 1]}}, {"C": {"other": ["x", "y"], "C": [1, 4]}}
    run(scripted(TWO, shared | new, 3), tmp_path / "second")
    both = load([first, tmp_path / "second"])
    whole = run(scripted(TWO, {"A": GRID} | shared | new, 3), tmp_path / "whole")
    for table in (lambda r: r.table(), lambda r: r.gap(), lambda r: r.one_standard_error().means()):
        pd.testing.assert_frame_equal(table(both).frame, table(whole).frame)
    assert len(both.cells) == len(whole.cells)
    assert both.choices()["count"].tolist() == whole.choices()["count"].tolist()
    assert both.plot.heatmap("C").axes
    with pytest.raises(SweepError, match="no metric 'm'"):
        both.means("m")
    with pytest.raises(SweepError, match="several folders"):
        both.report()
    folders = [str(first), str(tmp_path / "second")]
    assert CliRunner().invoke(app, ["table", *folders]).stdout == f"{whole.table()}\n"
    count = CliRunner().invoke(app, ["query", *folders, "SELECT count(*) FROM cells"]).stdout
    assert count.split()[-1] == str(len(whole.cells))


def test_what_no_folder_planned_is_not_unfinished(first, tmp_path):
    run(scripted({"d": {}}, {"C": {}}, 5), tmp_path / "second")
    both = load([first, tmp_path / "second"])
    frame = both.table().frame
    assert both.finished
    assert frame["n"].tolist() == [3, 3, 5, 3, 3, 0]
    assert frame["pairs"].dropna().tolist() == [3, 3, 3]
    assert "finished" in both.status()
    assert str(first) in Path(both.report(tmp_path / "page.html")).read_text("utf-8")


@pytest.mark.parametrize(
    ("sweep", "cause"),
    [
        (scripted(TWO, {"C": {}}, 2, seed=1), "the data set 'd' has another X in replication 0"),
        (scripted({"e": {}, "d": {}}, {"C": {}}, 2), "has another X"),
        (scripted({"d": {"design": "resampling"}}, {"C": {}}, 2), "another design"),
        (scripted({"z": {}}, {"A": {"C": [1, 2]}}, 2), "the method 'A' differs"),
        (scripted(TWO, {"B": {"other": [0, 1]}}, 2, lambda cell: 2 * bowl(cell)), "the method 'B'"),
        (scripted(TWO, {"C": {}}, 2, metrics={"m": OTHER}), "the metric 'm' differs"),
    ],
)
def test_a_name_that_means_two_things_is_refused(first, tmp_path, sweep, cause):
    run(sweep, tmp_path)
    with pytest.raises(SweepError, match=cause):
        load([first, tmp_path])


@pytest.mark.parametrize("name", ["a\\b[1]", "a*", "a?", "a'b\"", "a\\b", "x=1", "{a,b}"])
def test_a_folders_name_is_no_pattern(tmp_path, name):
    for decoy in ("a/b[1]", "a/b1", "a/b", "ab"):
        shutil.copytree(Path(__file__).parents[1] / "store/format_1/folder", tmp_path / decoy)
    results = run(scripted(None, {"A": {}}, 2), tmp_path / name)
    assert results.query("SELECT count(*) FROM cells").iloc[0, 0] == len(results.cells) == 2


def test_a_stray_file_is_named_and_never_counted(made):
    results = made()
    file = Path(results.store.files("cells")[0])
    shutil.copy(file, file.with_name("copy.parquet"))
    assert len(load(file.parents[1]).cells) == 12
    assert "cells/copy.parquet" in results.status()
    assert "copy.parquet" in results.overview(width=999)
