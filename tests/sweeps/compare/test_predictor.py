import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.compare.predictor import conformal_quantile

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 3)).round(3)
NOISE, NEW = RNG.normal(0, 0.3, 240), np.arange(240) >= 40


def file(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(fat=np.where(NEW, np.nan, y))


def covered(rows, truth):
    return ((rows.lower <= truth) & (truth <= rows.upper)).to_numpy()


@settings(derandomize=True, deadline=None)
@given(st.integers(9, 120), st.integers(0, 99))
def test_the_quantile_is_the_conformal_order_statistic_however_often_a_sample_is_scanned(n, seed):
    scores, rows = np.random.default_rng(seed).normal(size=n), np.repeat(np.arange(n), np.arange(n) % 4 + 1)
    expected = sorted(scores)[math.ceil(9 * (n + 1) / 10) - 1]
    assert conformal_quantile(scores, np.arange(n)) == conformal_quantile(scores[rows], rows) == expected


def test_eight_samples_promise_nothing_however_often_they_are_scanned():
    assert np.isnan(conformal_quantile(NOISE[:40], np.arange(40) // 5))


@pytest.mark.parametrize("models", ["GP", "PLS"])
def test_rows_without_a_second_assay_are_predicted_as_if_it_were_dropped(compared, models):
    y = X[:, 0] + 3 * NOISE
    table = file(X, y).assign(assay=np.where(np.arange(240) < 160, y + 0.2 * X[:, 1], np.nan))
    rows, dropped = (
        compared(table, name, models=models, drop=drop).predictions
        for name, drop in (("a", ()), ("b", "assay"))
    )
    widths = rows.upper - rows.lower
    assert set(rows.why[160:]) == {"predicted without assay"}
    assert np.abs(rows.prediction - dropped.prediction)[160:].mean() < 0.2
    assert covered(rows, y)[160:].mean() > 0.8
    assert widths[160:].median() > 5 * widths[40:160].median()


def test_a_fully_labelled_file_is_told_when_one_column_does_the_work(compared):
    table = pd.DataFrame(X[:40], columns=["a", "b", "c"]).assign(fat=X[:40].sum(axis=1) + 3 * NOISE[:40])
    assert "rests on" not in " ".join(compared(table, "a").findings)
    table["assay"] = table.fat + NOISE[40:80] / 3
    assert "rests on the column 'assay'" in " ".join(compared(table, "b").findings)


@pytest.mark.parametrize("models", ["GP", "PLS"])
def test_rows_beyond_the_labelled_range_get_wider_bounds_and_no_quoted_error(compared, models):
    moved = X + np.outer(NEW, [4, 0, 0])
    y = 2 * np.minimum(moved[:, 0], 3) + moved[:, 1] + NOISE
    found = compared(file(moved, y), models=models)
    said = " ".join(found.findings)
    assert "run past their range of x0" in said
    assert "not offered for the unlabelled rows" in said
    assert "Expect" not in said
    assert covered(found.predictions, y)[NEW].mean() > 0.85


def test_a_skewed_target_gets_positive_bounds_that_grow_with_it(compared):
    y = np.exp(X[:, 0] + 0.6 * X[:, 1] + NOISE / 2)
    rows = compared(file(X, y), models="GP").predictions
    widths = rows.upper - rows.lower
    assert rows.lower.min() > 0
    assert 0.8 < covered(rows, y)[NEW].mean() < 0.99
    assert widths[y > 2].median() > 3 * widths[y < 0.5].median()


def test_a_row_that_lacks_every_one_of_some_like_sensors_is_as_unsure_as_the_mean(compared):
    y = X[:, 0] + NOISE / 3
    sensors = np.where(np.arange(240)[:, None] < 200, X[:, [0]] + X[::-1] * [0.02, 0.2, 0.3], np.nan)
    rows = compared(file(sensors, y).reset_index(), models="GP").predictions[200:]
    assert covered(rows, y[200:]).mean() > 0.75
    assert set(rows.why) == {"most features are blank"}
