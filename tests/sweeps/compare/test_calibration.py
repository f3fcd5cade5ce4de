"""The promises that benchmarks/calibration.py measures in full, on a few files and models."""

import pandas as pd

from benchmarks.calibration import outcome


def test_intervals_cover_and_gains_are_claimed_only_where_they_exist():
    noise, signal = (
        pd.DataFrame([outcome(seed, real, models=["LapRLS"]) for seed in range(12)]) for real in (False, True)
    )
    assert 0.87 <= pd.concat([noise, signal]).coverage.mean() <= 0.95
    assert noise.over_mean.sum() <= 1
    assert signal.unlabelled.sum() <= 1
    assert signal.over_mean.sum() >= 10
