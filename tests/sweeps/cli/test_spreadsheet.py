"""The commands compare, predict and suggest, as a chemist runs them."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.spectra import spectra


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """The command, in a folder that holds nir.csv."""

    def sweeps(line):
        command = [sys.executable, "-m", "sweeps.cli", *line.split()]
        return subprocess.run(command, cwd=sweeps.folder, capture_output=True, encoding="utf-8", timeout=300)

    sweeps.folder = tmp_path_factory.mktemp("lab")
    table, sweeps.truth = spectra(rows=80, labelled=30, channels=50)
    table.loc[0, "sample"] = "=cmd()"
    table["<b>moisture"] = table.protein * 0 + np.random.default_rng(0).normal(size=80)
    table.to_csv(sweeps.folder / "nir.csv", index=False)
    return sweeps


@pytest.fixture(scope="module")
def compared(sweeps):
    ended = sweeps("compare nir.csv --target Protein")
    assert ended.returncode == 0, ended.stderr
    return " ".join(ended.stdout.split())


def test_it_says_what_it_read_and_what_it_found(compared):
    for words in (
        "protein: 30 rows labelled, 50 unlabelled",
        "50 number columns: 1100 ... 1198",
        "<b>moisture: filled on labelled rows, but mostly blank on the others",
        "GP, mean, PLS, KRR, SVR, SVR-average, nu-TWSVR, S3VR, LapRLS, LapSVR",
        "Expect an RMSE of about",
        "Better than guessing the mean? Yes",
        "Did the unlabelled rows help? Cannot tell",
        "calibrated on the held-out labels",
    ):
        assert words in compared


def test_the_files_hold_the_predictions_and_the_verdict_and_text_stays_text(sweeps, compared):
    rows = pd.read_csv(sweeps.folder / "results/nir-protein/predictions.csv")
    assert rows["sample"][:2].tolist() == ["'=cmd()", "S0002"]
    assert np.mean((rows.lower <= sweeps.truth) & (sweeps.truth <= rows.upper)) > 0.8
    assert (rows.upper - rows.lower).median() < sweeps.truth.std()
    page = (sweeps.folder / "results/nir-protein/report.html").read_text("utf-8")
    assert "Better than guessing the mean? Yes" in page
    assert "&lt;b&gt;moisture" in page


def test_predict_prints_the_same_rows_and_overwrites_nothing(sweeps, compared):
    ended = sweeps("predict results/nir-protein nir.csv")
    first = pd.read_csv(sweeps.folder / "results/nir-protein/predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(ended.stdout)), first.iloc[:, :6])
    assert "90% conformal interval" in ended.stderr
    assert "nir.csv exists already" in sweeps("predict results/nir-protein nir.csv --out nir.csv").stderr


def test_suggest_prints_the_ids_of_unlabelled_rows(sweeps):
    rows = pd.read_csv(io.StringIO(sweeps("suggest nir.csv --target protein --count 5").stdout))
    table = pd.read_csv(sweeps.folder / "nir.csv")
    assert (rows.columns[0], len(rows)) == ("sample", 5)
    assert table.protein[rows.line - 2].isna().all()


def test_several_targets_each_get_a_folder(sweeps):
    ended = sweeps("compare nir.csv --target protein --target <b>moisture --models PLS --out both")
    assert "<b>moisture: another target" in ended.stdout
    assert {path.parent.name for path in sweeps.folder.glob("both/*/predictions.csv")} == {
        "protein",
        "b-moisture",
    }


def test_a_mistake_gets_one_line_and_no_folder(sweeps):
    ended = sweeps("compare nir.csv --target protien --out wrong")
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (1, "", 1)
    assert "Did you mean 'protein'?" in ended.stderr
    assert not (sweeps.folder / "wrong").exists()
