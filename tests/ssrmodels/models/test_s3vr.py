import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor

from ssrmodels import S3VR, SVR, GridCV
from tests.ssrmodels import references
from tests.ssrmodels.samples import CASES, probes, wave

PILOT = KNeighborsRegressor(3)


@pytest.mark.parametrize("case", CASES)
def test_it_matches_its_primal(case):
    X, y, kernel = CASES[case]
    known = np.arange(len(y)) < 16
    z = np.where(known, y, KNeighborsRegressor(3).fit(X[known], y[known]).predict(X))
    for C1, C2 in [(2.0**-10, 2.0**-10), (0.125, 2.0), (1.0, 0.25), (64.0, 2.0**-7), (2.0**12, 8.0)]:
        expected = references.svr(X, z, np.where(known, C1, C2), 0.1, probes(X), **kernel)
        for solver in ("auto", "osqp"):
            model = S3VR(C1, C2, pilot=PILOT, solver=solver, **kernel).fit(X, np.where(known, y, np.nan))
            assert_allclose(model.predict(probes(X)), expected, rtol=0, atol=1e-5, err_msg=f"{solver}, {C1}")
    assert_allclose(model.pseudo_labels_, z[~known])


def test_it_is_svr_without_weight_on_unlabelled_rows_or_without_them():
    X, y = wave(60, labels=20)
    svr = SVR(2.0, sigma2=0.5).fit(X, y).predict(X)
    assert_allclose(S3VR(2.0, 0.0, pilot=PILOT, sigma2=0.5).fit(X, y).predict(X), svr, atol=1e-8)
    assert_allclose(S3VR(2.0, 4.0, pilot=PILOT, sigma2=0.5).fit(X[:20], y[:20]).predict(X), svr, atol=1e-8)
    assert np.abs(S3VR(2.0, 4.0, pilot=PILOT, sigma2=0.5).fit(X, y).predict(X) - svr).max() > 0.01


@pytest.mark.parametrize("C2", [2.0**-7, 1.0, 256.0])
def test_it_is_svr_when_the_pilot_is_that_svr(C2):
    X, y = wave(60, labels=20)
    pilot = SVR(2.0, sigma2=0.5)
    assert_allclose(
        S3VR(2.0, C2, pilot=pilot, sigma2=0.5).fit(X, y).predict(X), pilot.fit(X, y).predict(X), atol=1e-8
    )


def test_the_default_pilot_is_a_cross_validated_svr():
    X, y = wave(60, labels=20)
    assert_allclose(S3VR().fit(X, y).pseudo_labels_, GridCV(SVR()).fit(X, y).predict(X[20:]))


def test_a_pilot_that_predicts_nan_is_named():
    class Broken(DummyRegressor):
        def predict(self, X):
            return np.full(len(X), np.nan)

    with pytest.raises(ValueError, match="pilot, Broken, predicted NaN"):
        S3VR(pilot=Broken()).fit(*wave(labels=20))
