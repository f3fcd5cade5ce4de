import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

from sweeps.compare.pls import PLS


@pytest.mark.parametrize(("shape", "components"), [((40, 6), 1), ((40, 6), 6), ((20, 200), 12)])
def test_it_is_scikit_learns(shape, components):
    rng = np.random.default_rng(0)
    X, new = rng.normal(5, 1, (2, *shape)).cumsum(axis=2)
    y = X[:, 3] + rng.normal(size=len(X))
    expected = PLSRegression(components, scale=False).fit(X, y).predict(new)
    np.testing.assert_allclose(PLS(components).fit(X, y).predict(new), expected, rtol=1e-7)


def test_components_beyond_the_rank_change_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(15, 2)) @ rng.normal(size=(2, 30)), rng.normal(size=15)
    np.testing.assert_allclose(PLS(20).fit(X, y).predict(X), PLS(2).fit(X, y).predict(X), atol=1e-9)


def test_a_treatment_is_the_same_as_treating_the_spectra_beforehand():
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, 1, (20, 30)).cumsum(axis=1), rng.normal(size=20)
    snv = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    expected = PLSRegression(3, scale=False).fit(snv[:15], y[:15]).predict(snv)
    np.testing.assert_allclose(PLS(3, "snv", range(30)).fit(X[:15], y[:15]).predict(X), expected, rtol=1e-7)
