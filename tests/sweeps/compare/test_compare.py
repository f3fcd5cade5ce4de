"""From a file to its verdict and predictions."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from benchmarks.spectra import spectra
from sweeps import SweepError
from sweeps.compare import predict

BOUNDED = ["prediction", "lower", "upper"]


def test_rows_keep_their_order_and_the_blanks_are_filled_well(compared, lab):
    found = compared(lab)
    rows, truth = found.predictions, np.array(lab.attrs["truth"])
    assert rows["sample"].tolist() == lab["sample"].tolist()
    np.testing.assert_array_equal(rows.measured, lab.fat)
    assert np.sqrt(np.mean((rows.prediction - truth)[lab.fat.isna()] ** 2)) < 0.3
    assert rows.prediction.between(rows.lower, rows.upper).all()
    assert found.verdict.over_mean.answer == "yes"
    assert np.sqrt(np.mean((rows.held_out - rows.measured) ** 2)) == pytest.approx(found.table.frame.rmse[0])


@pytest.mark.parametrize("model", ["mean", "SVR", "SVR-average", "nu-TWSVR", "S3VR", "LapRLS", "LapSVR"])
def test_any_model_in_use_is_stored_as_it_predicted(compared, lab, model, monkeypatch, tmp_path):
    monkeypatch.setattr("sweeps.compare.verdict._winner", lambda held: model)
    found = compared(lab[:20], models=model)
    assert_frame_equal(predict(found.folder, tmp_path / "a.csv"), found.predictions.iloc[:, :6])


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e7, -3e9)])
def test_predictions_take_the_targets_units_and_ignore_the_features(compared, lab, factor, offset):
    # `rare` is constant in the fold that holds its one other value out.
    lab = lab[:40].assign(rare=np.eye(40)[4] / 2)
    other = lab.assign(fat=lab.fat * factor + offset, mass=lab.mass * 1e-12, rare=lab.rare * 1e3 + 0.1)
    plain, scaled = (compared(t, name, models="PLS,LapSVR") for t, name in ((lab, "a"), (other, "b")))
    assert_frame_equal((scaled.predictions[BOUNDED] - offset) / factor, plain.predictions[BOUNDED], rtol=1e-5)
    assert scaled.verdict.rmse / factor == pytest.approx(plain.verdict.rmse, rel=1e-5)


def test_a_european_export_gives_the_same_result(compared, lab):
    shouted = lab.rename(columns=str.upper).assign(SITE=lab.site.str.upper())
    text = "Survey of 2024\n\n" + shouted.to_csv(index=False, sep=";", decimal=",").replace("\n", "\r\n\r\n")
    clean, saved = compared(lab), compared(text.encode("cp1252"), "b")
    assert_frame_equal(saved.predictions[BOUNDED], clean.predictions[BOUNDED])
    assert saved.verdict == clean.verdict


def test_strange_rows_are_flagged_and_spoil_no_others(compared, lab):
    strange = lab.copy()
    strange.loc[1, "mass"], strange.loc[3, "site"], strange.loc[5, "shift"] = 1.5e6, "Oslo", np.nan
    strange.loc[7, ["mass", "shift"]] = np.nan
    rows = compared(strange).predictions
    assert rows.why[[1, 3, 5, 7]].tolist() == [
        "far from every labelled row",
        "no labelled row has this site",
        "predicted without shift",
        "most features are blank",
    ]
    assert rows.unlike_labelled[8:].sum() <= 1
    assert np.abs(rows.prediction - compared(lab, "b").predictions.prediction)[8:].max() < 0.2


def test_a_file_sorted_by_its_target_gives_the_same_answer_as_a_shuffled_one(compared, lab):
    shuffled, ordered = compared(lab, models="GP"), compared(lab.sort_values("fat"), "b", models="GP")
    assert ordered.verdict == shuffled.verdict
    assert_frame_equal(ordered.predictions.sort_values("sample", ignore_index=True), shuffled.predictions)


@pytest.mark.parametrize("models", ["GP", "KRR"])
def test_a_mistyped_label_and_a_wild_row_are_named_and_count_as_absent(compared, lab, models):
    slipped = lab.copy()
    slipped.loc[4, "fat"] *= 10
    slipped.loc[8, "mass"] *= 10
    found, clean = compared(slipped, models=models), compared(lab.drop([4, 8]), "b", models=models)
    assert found.verdict == clean.verdict
    np.testing.assert_allclose(found.predictions.prediction.drop([4, 8]), clean.predictions.prediction)
    assert found.predictions.query("suspect != ''")["sample"].tolist() == ["004", "008"]
    assert any("004 (" in finding and "008 (mass is" in finding for finding in found.findings)


def test_several_targets_are_no_features_of_each_other(compared, lab):
    lab["Fat %"] = (lab.mass / 100 + lab.fat.fillna(5)).round(2)
    found, alone = compared(lab, target=["fat", "fat %"]), compared(lab.drop(columns="Fat %"), "b")
    assert list(found) == ["fat", "Fat %"]
    assert found["fat"].folder.casefold() != found["Fat %"].folder.casefold()
    assert_frame_equal(found["fat"].predictions, alone.predictions)


def test_lab_values_from_a_second_file_give_the_same_result(compared, lab, tmp_path):
    lab[["sample", "fat"]].dropna()[::-1].to_csv(tmp_path / "lab.csv", index=False)
    joined = compared(lab.drop(columns="fat"), labels=tmp_path / "lab.csv")
    assert_frame_equal(joined.predictions, compared(lab, "b").predictions)


@pytest.mark.parametrize(("fat", "message"), [(np.nan, "is empty"), (2.0, "is always 2")])
def test_a_target_with_nothing_to_learn_is_refused(compared, lab, fat, message):
    with pytest.raises(SweepError, match=message):
        compared(lab.assign(fat=fat))


def test_unlabelled_rows_that_trace_a_spiral_are_found_to_help(compared):
    rng = np.random.default_rng(0)
    turn = np.sqrt(rng.uniform(1, 36, 400)) * np.pi
    table = pd.DataFrame({"a": turn * np.cos(turn), "b": turn * np.sin(turn)})
    found = compared(table.assign(fat=pd.Series(turn)[:30]), models="LapRLS")
    assert (found.verdict.winner, found.verdict.unlabelled.answer) == ("LapRLS", "yes")


def test_snv_undoes_scatter(compared):
    table, _ = spectra(rows=40, labelled=30, channels=40)
    scattered = table.copy()
    scattered.iloc[:, 2:] *= np.random.default_rng(0).uniform(0.5, 2, (40, 1))
    found = [
        compared(t, name, target="protein", models="PLS", preprocess="snv,sg1").predictions
        for t, name in ((table, "a"), (scattered, "b"))
    ]
    assert_frame_equal(*found)


def test_a_large_file_is_sampled_and_the_other_labels_check_the_result(compared):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3)), columns=["a", "b", "fat"])
    table.fat += table.a * 3
    said = []
    found = compared(table, labelled=100, say=said.append)
    assert "learn from 100 labelled and 0 unlabelled rows" in "".join(said)
    assert found.predictions.notna().all(axis=None)
    assert any(
        f.startswith("On 2,900 labelled rows outside the sample, the RMSE was 1.") for f in found.findings
    )


def test_too_few_labels_get_no_bounds_or_no_run(compared, lab):
    found = compared(lab[:14])
    assert found.predictions.lower.isna().all()
    assert any("bounds are blank" in finding for finding in found.findings)
    with pytest.raises(SweepError, match="Only 5 different rows have a value of 'fat'"):
        compared(lab[:10], "b")
    with pytest.raises(SweepError, match=r"Only 3 values of 'Lab ID'.*--text or --drop"):
        compared(lab.drop(columns="sample").rename(columns={"site": "Lab ID"}), "b")


def test_running_again_computes_and_moves_nothing(compared, lab, tmp_path):
    compared(lab, models="GP")
    assert len(compared(lab, models="GP").results.manifest["runs"]) == 1
    assert not (tmp_path / "a/archive").exists()


def test_other_data_need_redo_and_earlier_predictions_are_kept(compared, lab, tmp_path):
    compared(lab)
    (tmp_path / "a/predictions.csv").write_text("my notes")
    lab.loc[1, "fat"] = 5.0
    with pytest.raises(SweepError, match="--redo"):
        compared(lab)
    assert compared(lab, redo=True).predictions.measured[1] == 5
    assert (tmp_path / "a/archive/comparison-1/predictions.csv").read_text() == "my notes"


def test_other_models_and_another_target_can_share_a_folder(compared, lab):
    compared(lab)
    assert set(compared(lab, models="PLS").table.frame.model) == {"PLS", "mean"}
    other = compared(lab, target="mass", drop="fat", redo=True)
    assert set(other.results.selected.dataset) == {"mass"}


def test_a_folder_of_someone_elses_files_is_refused(compared, lab, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/predictions.csv").write_text("mine")
    with pytest.raises(SweepError, match="not from a comparison"):
        compared(lab, redo=True)
    assert (tmp_path / "a/predictions.csv").read_text() == "mine"
