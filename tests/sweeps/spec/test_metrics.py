import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score

from sweeps import Metric
from sweeps.spec.metrics import BUILT_IN

REFERENCES = {
    "mse": mean_squared_error,
    "mae": mean_absolute_error,
    "r": lambda truth, predicted: pearsonr(truth, predicted).statistic,
    "sse_sst": lambda truth, predicted: 1 - r2_score(truth, predicted),
    "ssr_sst": lambda truth, predicted: np.mean((predicted - truth.mean()) ** 2) / truth.var(),
}


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (0, 1e-12)])
def test_built_in_metrics_match_their_references(name, offset, scale):
    rng = np.random.default_rng(0)
    truth = offset + scale * rng.normal(size=30)
    predictions = truth + scale * rng.normal(size=(5, 30))
    expected = [REFERENCES[name](truth, row) for row in predictions]
    np.testing.assert_allclose(BUILT_IN[name].score(truth, predictions), expected, rtol=1e-7)


def test_each_metric_knows_its_direction():
    directions = {name: metric.lower_is_better for name, metric in BUILT_IN.items()}
    assert directions == {"mse": True, "mae": True, "r": False, "sse_sst": True, "ssr_sst": None}


def test_a_constant_has_no_correlation_even_through_rounding():
    varied, constant = np.arange(7.0), np.full(7, 0.1)
    assert np.isnan(BUILT_IN["r"].score(varied, constant[None])).all()
    assert np.isnan(BUILT_IN["sse_sst"].score(constant, varied[None])).all()


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_metric_that_works_in_place_spoils_nothing(vectorised):
    def careless(truth, predicted):
        predicted -= truth
        truth[:] = 0
        return np.abs(predicted).max(axis=-1)

    truth, predictions = np.array([1.0, 2.0]), np.array([[1.0, 3.0], [4.0, 2.0]])
    assert Metric(careless, vectorised=vectorised).score(truth, predictions).tolist() == [1, 3]
    assert (truth.tolist(), predictions.tolist()) == ([1, 2], [[1, 3], [4, 2]])
