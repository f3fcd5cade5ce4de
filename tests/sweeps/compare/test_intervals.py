import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.compare.intervals import cv_plus


def case(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(3, 7)), np.arange(n) % 3, rng.normal(size=n)


@settings(derandomize=True, deadline=None)
@given(st.integers(9, 120), st.integers(0, 99))
def test_bounds_are_the_papers_order_statistics(n, seed):
    predictions, folds, residuals = case(n, seed)
    lower, upper = cv_plus(predictions, folds, residuals, np.arange(n))
    for j in range(7):
        below = sorted(predictions[folds[i], j] - abs(residuals[i]) for i in range(n))
        above = sorted(predictions[folds[i], j] + abs(residuals[i]) for i in range(n))
        assert lower[j] == below[(n + 1) // 10 - 1]
        assert upper[j] == above[math.ceil(9 * (n + 1) / 10) - 1]


@pytest.mark.parametrize("scans", [1, 5])
def test_eight_samples_promise_nothing_however_often_they_are_scanned(scans):
    assert np.isnan(cv_plus(*case(8 * scans), np.arange(8 * scans) // scans)).all()


def test_repeating_a_sample_changes_no_bound():
    predictions, folds, residuals = case(20)
    rows = np.repeat(np.arange(20), np.arange(20) % 4 + 1)
    np.testing.assert_array_equal(
        cv_plus(predictions, folds[rows], residuals[rows], rows),
        cv_plus(predictions, folds, residuals, np.arange(20)),
    )
