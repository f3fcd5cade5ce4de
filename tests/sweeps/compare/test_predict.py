"""New files, scored with a stored model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from benchmarks.spectra import spectra
from sweeps import SweepError
from sweeps.compare import format1, predict, stored
from sweeps.readers import ReadOptions, open_table
from sweeps.readers.features import encode
from sweeps.store.folder import Folder

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture
def predicted(tmp_path):
    def predicted(table, **saving):
        table.to_csv(tmp_path / "new.csv", index=False, **saving)
        return predict(tmp_path / "a", tmp_path / "new.csv")

    return predicted


@pytest.mark.parametrize("models", ["GP", "KRR"])
def test_columns_match_by_name_and_the_training_file_is_not_needed(
    compared, predicted, lab, tmp_path, models
):
    expected = compared(lab, models=models).predictions.iloc[:, :6]
    (tmp_path / "a.csv").unlink()
    new = lab[["shift", "mass", "site", "sample"]].rename(columns={"mass": "MASS"}).assign(note="x")
    assert_frame_equal(predicted(new, sep=";", decimal=","), expected)
    assert_frame_equal(predicted(new[:1]), expected[:1])
    with pytest.raises(SweepError, match="lacks 2 of the 3 columns that the model needs: site, shift"):
        predicted(lab[["mass"]])


def test_one_spectrum_under_a_bare_header_of_wavelengths(compared, predicted):
    table, _ = spectra(rows=20, labelled=15, channels=20)
    expected = compared(table, target="protein", preprocess="sg2").predictions.prediction[0]
    new = table.iloc[:1, 2:].rename(columns=lambda name: f"{float(name):.3e}")
    assert predicted(new).prediction.tolist() == [pytest.approx(expected)]


def test_marks_for_a_gap_are_remembered(compared, predicted, lab):
    compared(lab.fillna(-200), missing=[-200])
    assert_frame_equal(predicted(lab.assign(mass=-200)), predicted(lab.assign(mass=np.nan)))


def test_without_a_header_every_column_must_be_there(compared, predicted, lab):
    bare = lab[["fat", "mass", "shift"]]
    expected = compared(bare.to_csv(index=False, header=False).encode(), target="1").predictions.prediction
    np.testing.assert_allclose(predicted(bare, header=False).prediction, expected)
    with pytest.raises(SweepError, match="has 2 columns, and the training file had 3"):
        predicted(lab[["mass", "shift"]], header=False)


def test_an_absent_damaged_or_later_model_is_named(compared, predicted, lab, tmp_path):
    with pytest.raises(SweepError, match="holds no model"):
        predicted(lab)
    compared(lab, models="PLS")
    settings, training = tmp_path / "a" / stored.SETTINGS, tmp_path / "a" / stored.TRAINING
    training.write_bytes(training.read_bytes()[:-9])
    with pytest.raises(SweepError, match="is damaged"):
        predicted(lab)
    compared(lab, models="PLS")
    assert len(predicted(lab)) == 60
    settings.write_text(json.dumps({"format_version": 3, "final": {"class": "Future"}}))
    with pytest.raises(SweepError, match=r"has format 3\. Upgrade"):
        predicted(lab)


def test_a_model_stored_in_format_1_still_predicts_the_same():
    """These files stand for users' folders, so they are never made again. Their folds hold every model."""
    expected = pd.read_csv(FORMAT_1 / "expected.csv", keep_default_na=False)
    found = predict(FORMAT_1, FORMAT_1 / "new.csv")
    assert_frame_equal(found, expected[found.columns], check_dtype=False, rtol=1e-5)
    settings, table = stored.read(Folder(FORMAT_1))[0], pd.read_parquet(FORMAT_1 / stored.TRAINING)
    X = encode(open_table(FORMAT_1 / "new.csv", ReadOptions(missing="lost")), settings["features"])
    for k in range(len(settings["folds"])):
        np.testing.assert_allclose(
            format1.fit(settings, table, k).predict(X), expected[f"fold {k}"], rtol=1e-5
        )


@pytest.mark.parametrize("model", ["GP", "PLS"])
def test_a_model_stored_in_format_2_still_predicts_the_same(model):
    """These files stand for users' folders, so they are never made again."""
    folder = FORMAT_1.with_name("format-2")
    expected = pd.read_csv(folder / model / "expected.csv", keep_default_na=False)
    assert_frame_equal(predict(folder / model, folder / "new.csv"), expected, check_dtype=False, rtol=1e-5)
