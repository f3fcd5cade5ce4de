"""The promises that benchmarks/calibration.py measures in full, on a few files of each kind."""

import pandas as pd

from benchmarks.calibration import outcomes
from benchmarks.lab_files import KINDS


def test_intervals_cover_and_gains_are_claimed_only_where_they_exist():
    noise, signal = map(
        pd.concat, zip(*(outcomes(kind, 4, jobs=1, models="GP") for kind in KINDS), strict=True)
    )
    assert 0.86 <= pd.concat([noise, signal]).coverage.mean() <= 0.97
    assert noise.over_mean.sum() <= 1
    assert signal.over_mean.sum() >= 9
