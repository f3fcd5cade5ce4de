import numpy as np
import pytest
from scipy import stats

from sweeps.datasets import synthetic
from sweeps.errors import SweepError


def draw(data, replication=0):
    return data.draw(np.random.default_rng, replication)


@pytest.mark.parametrize(
    ("name", "low", "high", "truth"),
    [
        ("sine", 0, 1, lambda x: 1 + np.sin(np.pi * x)),
        ("decay", 0, 1, lambda a, b: a * np.exp(-0.5 * b)),
        ("sinc", -4 * np.pi, 4 * np.pi, lambda x: np.sin(x) / x),
        ("power", -2, 2, lambda x: np.cbrt(x * x)),
        (
            "friedman",
            0,
            1,
            lambda a, b, c, d, e: 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e,
        ),
    ],
)
def test_tests_are_clean_values_of_the_function(name, low, high, truth):
    sample = draw(synthetic(name, test=2000))
    assert np.allclose(sample.y_test, truth(*sample.X_test.T))
    assert (sample.X_test.min(), sample.X_test.max()) == pytest.approx((low, high), abs=(high - low) / 100)


@pytest.mark.parametrize(
    ("name", "plane", "first", "turns"), [("spiral", [0, 1], 1, 3), ("sheet", [0, 2], 1.5, 1.5)]
)
def test_rolled_targets_are_one_wave_along_the_roll(name, plane, first, turns):
    sample = draw(synthetic(name, rows=500))
    angle = np.hypot(*sample.X[:, plane].T)
    assert np.allclose(np.sin((angle - first * np.pi) / turns), sample.y_test, atol=0.3)


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("gaussian", stats.norm()),
        ("uniform", stats.uniform(-1, 2)),
        ("laplace", stats.laplace()),
        ("student", stats.t(3)),
    ],
)
def test_noise_has_its_shape_and_standard_deviation(noise, law):
    sample = draw(synthetic("sine", rows=20_000, noise=noise, sd=0.3))
    assert stats.kstest((sample.y - sample.y_test) / 0.3 * law.std(), law.cdf).pvalue > 0.01


def test_outliers_are_a_share_of_the_labels_and_leave_the_rest_alone():
    clean, few, many = (
        draw(synthetic("sinc", labels=40, outliers=share, outlier_size=3)) for share in (0, 0.1, 0.5)
    )
    moved, more = (np.nan_to_num(sample.y - clean.y) for sample in (few, many))
    assert (np.count_nonzero(moved), np.count_nonzero(more)) == (4, 20)
    assert np.array_equal(moved[moved != 0], more[moved != 0])
    assert set(np.trunc(more / 3)) == {-1, 0, 1}
    assert np.array_equal(many.y_test, clean.y_test)


@pytest.mark.parametrize(
    ("spread", "factor"),
    [
        ("rising", lambda x: 3**0.5 * x),
        ("middle", lambda x: 3**0.5 * (1 - abs(2 * x - 1))),
        (np.square, np.square),
    ],
)
def test_noise_varies_with_the_first_input(spread, factor):
    even, uneven = (draw(synthetic("sine", rows=2000, spread=each)) for each in ("constant", spread))
    assert (uneven.y - uneven.y_test) / (even.y - even.y_test) == pytest.approx(
        factor(even.X[:, 0]), abs=0.01
    )


def test_labels_are_hidden_and_replications_differ():
    data = synthetic(lambda rng, n: (rng.normal(size=(n, 3)), np.zeros(n)), rows=50, labels=7)
    assert np.isfinite(draw(data).y).sum() == 7
    assert np.array_equal(draw(data).X, draw(data).X_test)
    assert not np.array_equal(draw(data, 0).X, draw(data, 1).X)


@pytest.mark.parametrize(
    "options",
    [
        {"labels": 101},
        {"rows": 0},
        {"sd": -1},
        {"noise": "pink"},
        {"test": 0.3},
        {"outliers": 10},
        {"spread": "up"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(SweepError, match=next(iter(options))):
        synthetic("sine", **options)


def test_a_users_function_may_give_a_vector_of_inputs_or_a_column_of_values():
    sample = draw(synthetic(lambda rng, n: (np.arange(n), np.arange(n)[:, None]), rows=5, sd=0))
    assert (sample.X.shape, sample.y.tolist()) == ((5, 1), [0, 1, 2, 3, 4])
    with pytest.raises(SweepError, match="5 true values"):
        draw(synthetic(lambda rng, n: (np.ones((n, 2)), np.ones((n, 2))), rows=5))
