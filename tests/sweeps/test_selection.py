import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssrmodels import SVR, GridCV, NuTWSVR
from sweeps import Metric, Sample
from sweeps.selection import contenders, is_first
from tests.sweeps.sweeping import raw, run, sine, small

ERRORS = st.sampled_from([0.0, 1.0, 1 + 4e-7, 1 + 8e-7, 1 + 12e-7, 1 + 16e-7, 2.0, np.inf])


@given(
    st.lists(st.lists(st.tuples(ERRORS, st.integers(0, 2)), min_size=1, max_size=8), min_size=1, max_size=4)
)
def test_however_cells_are_dealt_into_blocks_the_first_tied_cell_wins(units):
    rows = [(u, c, error, block) for u, cells in enumerate(units) for c, (error, block) in enumerate(cells)]
    unit, cell, error, block = map(np.array, zip(*reversed(rows), strict=True))
    blocks = [np.flatnonzero(block == number) for number in range(3)]
    kept = np.concatenate([own[contenders(unit[own], cell[own], error[own])] for own in blocks])
    kept = kept[contenders(unit[kept], cell[kept], error[kept])]

    expected = []
    for cells in units:
        least = min(error for error, _ in cells)
        expected.append(next(c for c, (error, _) in enumerate(cells) if error <= least * (1 + 1e-6)))
    assert cell[kept][is_first(unit[kept])].tolist() == expected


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
