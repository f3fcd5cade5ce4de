import numpy as np
import pytest

from ssrmodels import SVR, GridCV, NuTWSVR
from sweeps import Metric, Sample
from tests.sweeps.sweeping import Shifted, raw, run, sine, small


@pytest.mark.parametrize("C", [[1, 2, 4], [4, 1, 2]])
def test_ties_go_to_the_most_regularised_cell_in_any_order(C, tmp_path):
    # A tube that holds every target gives the same flat function in every cell.
    flat = GridCV(SVR(), {"sigma2": C, "C": C, "epsilon": [10 * c for c in C]})
    run(small(methods={"flat": flat}), tmp_path)
    assert raw(tmp_path, "cells").groupby("replication").cv_mse.std().max() < 1e-9
    assert raw(tmp_path, "selected")[["C", "epsilon", "sigma2"]].to_numpy().tolist() == [[1, 40, 4]] * 3


def test_c1_is_a_ridge_in_the_twins_so_its_largest_value_wins_a_tie(tmp_path):
    crushed = GridCV(NuTWSVR(), {"C1": [2.0**44, 2.0**45, 2.0**46]})
    results = run(small(methods={"twin": crushed}), tmp_path)
    assert results.manifest["methods"]["twin"]["axes"][0]["direction"] == 1
    assert set(results.selected.C1) == {2.0**46}


def test_the_test_rows_have_no_say(tmp_path):
    def other_test_rows(rng):
        sample = sine(rng)
        return Sample(sample.X, sample.y, 50 * sample.X_test[:5], -sample.y_test[:5])

    plain = run(small(), tmp_path / "plain").selected
    metrics = {"worst": Metric(lambda truth, predicted: np.abs(truth - predicted).max())}
    other = run(small(data={"sine": other_test_rows}, metrics=metrics), tmp_path / "other").selected
    assert other.point.tolist() == plain.point.tolist()
    assert other.cv_mse.tolist() == plain.cv_mse.tolist()
    assert (other.mse > plain.mse).all()


class Fragile(Shifted):
    """The best shift is the one that cannot predict a far row."""

    def predict(self, X):
        return np.where((X[:, 0] > 9) & (self.shift == 0), np.nan, super().predict(X))


def test_a_test_row_that_cannot_be_predicted_has_no_say_either(tmp_path):
    def far(rng):
        sample = sine(rng)
        return Sample(sample.X, sample.y, sample.X_test + 10, sample.y_test)

    run(small(data={"far": far}, methods={"mean": GridCV(Fragile(), {"shift": [0, 5]})}), tmp_path)
    selected = raw(tmp_path, "selected")
    assert selected[["shift", "status"]].to_numpy().tolist() == [[0, "ok"]] * 3
    assert not np.isfinite(selected.mse).any()
    assert selected.error.str.contains("NaN").all()
