"""The commands table, report and query."""

import io
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from sweeps import SweepError
from sweeps.cli import app
from tests.sweeps.summary.scripted import GRID, run, scripted


def printed(command, results, *arguments):
    done = CliRunner().invoke(
        app, [command, results.store.folder.location, *arguments], catch_exceptions=False
    )
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("format", ["text", "markdown", "latex", "csv"])
def test_table_prints_what_python_gives(fitted, format):
    options = "--metric", "MSE", "--metric", "r", "--baseline", "twin", "--spread", "sd", "--format", format
    expected = fitted.table(["mse", "r"], baseline="twin", spread="sd")
    assert printed("table", fitted, *options) == expected.render(format)


@pytest.mark.parametrize("kind", ["means", "comparisons", "ranks", "tuning", "gap", "failures"])
def test_each_kind_of_table(awkward, kind):
    assert printed("table", awkward, "--kind", kind) == f"{getattr(awkward, kind)()}\n"


def test_options_narrow_the_table_or_are_refused(fitted):
    options = "--dataset", "noisy", "--method", "twin", "--method", "SVR", "--one-se", "--format", "csv"
    frame = pd.read_csv(io.StringIO(printed("table", fitted, "--metric", "mse", *options)))
    expected = (
        fitted.one_standard_error().selected.query("dataset == 'noisy'").groupby("method")["mse"].mean()
    )
    assert frame["mean"].tolist() == pytest.approx(expected[["twin", "SVR"]].tolist())
    with pytest.raises(SweepError, match="--baseline has no effect on --kind tuning"):
        printed("table", fitted, "--kind", "tuning", "--baseline", "SVR")


def test_a_table_waits_for_no_heavy_library(plain):
    script = "import sys; from sweeps.cli import app; app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    words = subprocess.check_output(
        [sys.executable, "-c", script, "table", plain.store.folder.location], text=True
    )
    assert "duckdb" in words.split()
    assert not {"matplotlib", "sklearn", "numba", "ray", "scipy.stats"} & set(words.split())


def test_report_prints_where_it_wrote(made):
    results = made(methods={"A": {}})
    assert printed("report", results) == f"{results.store.folder.location}/report.html\n"
    assert results.store.folder.read("report.html").startswith(b"<!doctype html>")


def test_query_sees_each_view_in_a_folder_of_any_name(awkward):
    sql = "SELECT (SELECT count(*) FROM cells), (SELECT count(*) FROM Selected), (SELECT sum(cells) FROM timings)"
    assert awkward.query(sql).iloc[0].tolist() == [
        len(awkward.cells),
        len(awkward.selected),
        len(awkward.cells),
    ]
    assert len(awkward.subset(methods=["=1+1"]).query("SELECT DISTINCT method FROM predictions")) == 1


def test_query_prints_each_format(awkward):
    sql = "SELECT DISTINCT method, NULL::INT AS nil, -2 AS n, 1.5e-7 AS x FROM cells WHERE method = '=1+1'"
    assert printed("query", awkward, sql, "--format", "csv") == "method,nil,n,x\n'=1+1,,-2,1.5e-07\n"
    assert printed("query", awkward, sql).splitlines()[-1].split() == ["=1+1", "-2", "1.5e-7"]
    assert printed("query", awkward, sql, "--format", "markdown").startswith("| method | nil |")
    assert r"1.5${\times}10^{-7}$" in printed("query", awkward, sql, "--format", "latex")


def test_a_long_answer_streams_as_csv_and_is_refused_otherwise(awkward):
    assert printed("query", awkward, "FROM range(25000)", "--format", "csv").count("\n") == 25001
    with pytest.raises(SweepError, match="LIMIT"):
        printed("query", awkward, "FROM range(25000)")


def test_cells_outside_the_present_definition_are_left_out(tmp_path):
    run(scripted(None, {"A": GRID}, 2), tmp_path)
    results = run(scripted(None, {"A": GRID | {"C": [0.25, 4.0]}}, 2), tmp_path)
    assert results.query("SELECT max(C) AS C FROM cells")["C"][0] == results.cells["C"].max() == 4


def test_bad_sql_is_a_short_message_and_no_extension_is_fetched(plain):
    results = plain
    with pytest.raises(SweepError, match=r"(?s)msee.*mse"):
        results.query("SELECT msee FROM cells")
    assert not results.query("SELECT current_setting('autoinstall_known_extensions')").iloc[0, 0]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: data[:4] + bytes(500) + data[504:]]
)
def test_a_damaged_file_is_named(made, tmp_path, damage):
    results = made()
    file = max(tmp_path.glob("*/cells/*.parquet"), key=lambda path: path.stat().st_size)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(SweepError, match=f"{file.name} is damaged"):
        results.query("FROM cells")
