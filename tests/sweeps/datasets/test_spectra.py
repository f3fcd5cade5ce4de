import numpy as np
import pytest

from sweeps.datasets import corn, corn_split
from sweeps.datasets.spectra import CORN, seok_responses
from tests.sweeps.datasets.public_files import need


def test_responses_follow_the_papers_formulas():
    X = np.random.default_rng(0).uniform(size=(9, 6))
    A = np.where(np.eye(6), 1, 0.8)
    q = np.array([x @ x for x in X])
    s = np.array([x @ np.linalg.solve(A, x) for x in X])
    y1, y2 = np.exp(q / 2 / q.mean()), np.exp(s / 2 / s.mean())
    y3 = (q / q.mean()) ** 3 * np.exp(q / 2 / q.mean())
    assert np.allclose(seok_responses(X).T, [y1, y2, y3, 0.3 * y1 + 0.25 * y2 - 0.7 * y3])


def test_the_first_row_has_its_known_values():
    need(CORN)
    first = [corn(target).rows.y[0] for target in ("y1", "y2", "y3", "y4", "moisture", "starch")]
    assert first == pytest.approx([1.589773, 1.605365, 1.267157, -0.008737, 10.448, 64.838], abs=1e-6)
    assert not np.array_equal(corn("oil", "mp6").rows.X, corn("oil").rows.X)


def test_the_papers_split_has_fresh_noise_on_fixed_rows():
    need(CORN)
    one, two = (corn_split("y1").draw(np.random.default_rng, replication) for replication in (0, 1))
    assert np.array_equal(np.vstack([one.X, two.X_test]), corn("y1").rows.X)
    assert np.array_equal(np.isnan(one.y), np.arange(60) >= 20)
    assert np.std(one.y_test - two.y_test) == pytest.approx(0.15 * 2**0.5, rel=0.4)
