import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ssrmodels import S3VR, SVR, TSVR, EpsilonTSVR, FitError, GridCV, NuSVR, NuTWSVR, is_semi_supervised
from tests.ssrmodels.own_model import QuantileSVR
from tests.ssrmodels.samples import wave

WIDTHS = {"sigma2": [0.125, 2.0]}
PILOT = GridCV(SVR(), {"C": [0.25, 1, 16], "sigma2": [0.06, 0.5, 4]}, cv=3)
SEARCHES = {
    "SVR": (SVR(), {"C": [0.125, 1, 64], "epsilon": [0.0, 0.2], **WIDTHS}),
    "NuSVR": (NuSVR(), {"C": [0.125, 1, 64], "nu": [0.23, 0.71], **WIDTHS}),
    "S3VR": (S3VR(pilot=PILOT), {"C1": [0.25, 16], "C2": [0, 0.125, 4], **WIDTHS}),
    "S3VR, pilots": (S3VR(pilot=SVR()), {"C1": [0.25, 16], "pilot__C": [0.125, 4]}),
    "NuTWSVR": (NuTWSVR(), {"C1": [0.01, 1], "C2": [0.5, 64], "nu": [0.1, 0.5], "C3": [0.1, 1], **WIDTHS}),
    "EpsilonTSVR": (EpsilonTSVR(kernel="linear"), {"C1": [0.01, 1], "C2": [0.01, 4], "epsilon": [0, 0.2]}),
    "TSVR": (TSVR(), {"C1": [0.01, 1], "C2": [0.01, 4], "epsilon": [0.1, 0.3], **WIDTHS}),
    "own": (QuantileSVR(), {"C": [0.5, 8], "tau": [0.3, 0.5], **WIDTHS}),
    "foreign": (Ridge(), {"alpha": [0.01, 1, 100]}),
}


def plain_loop(model, values, X, y, folds, scale):
    """Squared held-out errors, from a fresh fit in each fold. Nothing but feature scaling sees the held rows."""
    if not is_semi_supervised(model):
        X, y, folds = X[folds >= 0], y[folds >= 0], folds[folds >= 0]
    X = StandardScaler().fit_transform(X) if scale is True else X
    errors = []
    for fold in range(folds.max() + 1):
        held = folds == fold
        centre, spread = (np.nanmean(y[~held]), np.nanstd(y[~held])) if scale else (0, 1)
        fitted = clone(model).set_params(**values).fit(X[~held], (y[~held] - centre) / spread)
        errors.extend((fitted.predict(X[held]) * spread + centre - y[held]) ** 2)
    return np.array(errors)


@pytest.mark.parametrize("scale", [False, True, "target"])
@pytest.mark.parametrize("name", SEARCHES)
def test_it_equals_a_plain_loop(name, scale):
    model, grid = SEARCHES[name]
    # The default width follows the training rows, so a loop of fresh fits would give each fold its own.
    model = clone(model).set_params(sigma2=0.5) if name == "S3VR, pilots" else model
    X, y = wave(50, labels=23)
    search = GridCV(model, grid, cv=4, scale=scale).fit(X, y)
    results = pd.DataFrame(search.cv_results_)
    assert len(results.drop_duplicates(list(grid))) == len(list(itertools.product(*grid.values())))
    for row in results.to_dict("records"):
        errors = plain_loop(model, {key: row[key] for key in grid}, X, y, search.folds_, scale)
        assert row["cv_mse"] == pytest.approx(errors.mean(), rel=1e-6), row
        assert row["cv_se"] == pytest.approx(errors.std(ddof=1) / np.sqrt(23), rel=1e-6)
    assert results.cv_mse[search.best_index_] <= results.cv_mse.min() * (1 + 1e-6)


@pytest.mark.parametrize("name", SEARCHES)
def test_a_trial_predicts_what_the_search_does(name):
    X, y = wave(50, labels=23)
    search = GridCV(*SEARCHES[name], cv=4, scale=True).fit(X, y)
    found = search.evaluate(X, y, X, strict=True)
    assert_allclose(found.cv["mse"], search.cv_results_["cv_mse"], rtol=1e-7)
    assert_allclose(found.predictions[search.best_index_], search.predict(X), atol=1e-6)
    assert found.solver[search.best_index_] == (None if name == "foreign" else "osqp")


@pytest.mark.parametrize("name", ["SVR", "NuSVR", "NuTWSVR", "own"])
def test_osqp_alone_gives_the_same_errors(name):
    model, grid = SEARCHES[name]
    X, y = wave(23)
    fast, osqp = (
        GridCV(clone(model).set_params(solver=solver), grid, cv=3).fit(X, y).cv_results_["cv_mse"]
        for solver in ("auto", "osqp")
    )
    assert_allclose(osqp, fast, rtol=1e-5)


def test_a_model_stated_by_its_dual_solves_its_own_problem():
    X, y = wave(41)
    ours = QuantileSVR(C=1e5, tau=0.8, kernel="linear").fit(X, y)
    assert_allclose(ours.predict(X), QuantileRegressor(quantile=0.8, alpha=0).fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("order", [1, -1])
def test_ties_go_to_the_most_regularised_cell(order):
    X, y = wave()
    grid = {"C": [1, 2, 4][::order], "sigma2": [0.5, 1, 2][::order]}
    assert GridCV(SVR(epsilon=50.0), grid).fit(X, y).best_params_ == {"C": 1, "sigma2": 2}
    grid = {"C1": [1, 2][::order], "C2": [1, 2][::order]}
    assert GridCV(NuTWSVR(), grid).fit(X, 0 * y).best_params_ == {"C1": 2, "C2": 1}


class Moody(Ridge):
    def predict(self, X):
        if self.alpha == 2:
            raise ArithmeticError("two")
        return super().predict(X) * (np.nan if self.alpha == 1 else 1)


def test_a_failed_cell_is_never_selected():
    X, y = wave()
    search = GridCV(Moody(), {"alpha": [1, 2, 3]}, cv=LeaveOneOut()).fit(X, y)
    assert search.best_params_ == {"alpha": 3}
    assert_array_equal(np.isnan(search.cv_results_["cv_mse"]), [True, True, False])
    with pytest.raises(FitError, match=r"Every cell of the grid failed\. The first: ArithmeticError: two"):
        GridCV(Moody(), {"alpha": [2]}).fit(X, y)


def test_the_default_grid_ignores_units():
    X, y = wave(40)
    plain = GridCV(SVR()).fit(X, y).predict(X)
    other = GridCV(SVR()).fit(X * [1e4, 1e-3] + 7, 1e3 * y - 5).predict(X * [1e4, 1e-3] + 7)
    assert_allclose((other + 5) / 1e3, plain, atol=1e-6)


def test_bounds_come_back_in_the_users_units():
    X, y = wave(80)
    lower, upper = GridCV(NuTWSVR(nu=0.1), {"C2": [0.25, 1]}, scale=True).fit(X, 100 * y).predict_bounds(X)
    assert 0.8 <= np.mean((lower - 1e-5 <= 100 * y) & (100 * y <= upper + 1e-5)) <= 0.9
    assert not hasattr(GridCV(SVR()), "predict_bounds")


@pytest.mark.parametrize("scale", [True, "target"])
def test_a_scaled_fit_shows_its_plane_and_support_in_the_users_units(scale):
    X, y = wave()
    X = X * [3, 0.5] + 7
    fit = GridCV(SVR(kernel="linear"), {"C": [1]}, scale=scale).fit(X, 9 * y).best_estimator_
    assert_allclose(X @ fit.coef_[0] + fit.intercept_, fit.predict(X))
    assert_allclose(fit.support_vectors_, X[fit.support_])
    assert not hasattr(GridCV(SVR(), {"C": [1]}, scale=scale).fit(X, y).best_estimator_, "coef_")


def test_groups_stay_in_one_fold_and_unlabelled_rows_in_none():
    X, y = wave(60, labels=36)
    groups = np.arange(60) // 3
    folds = GridCV(SVR(), WIDTHS, cv=4).fit(X, y, groups).folds_
    assert (pd.Series(folds).groupby(groups).nunique() == 1).all()
    assert_array_equal(np.bincount(folds + 1), [24, 9, 9, 9, 9])


def test_only_a_semi_supervised_pipeline_gets_the_unlabelled_rows():
    X, y = wave(60, labels=20)
    for model, rows in [(Ridge(), 20), (S3VR(pilot=Ridge()), 60)]:
        search = GridCV(
            make_pipeline(StandardScaler(), model), {"standardscaler__with_mean": [True]}, cv=KFold(3)
        )
        assert search.fit(X, y).best_estimator_[0].n_samples_seen_ == rows


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (GridCV(SVR(), {}), "grid for SVR is empty"),
        (GridCV(SVR(), {"C": []}), "grid for C is empty"),
        (GridCV(SVR(), {"C": 1.0}), "values for C must be a list"),
        (GridCV(SVR(), {"gamma": [1]}), "sigma2 = 1 / gamma"),
        (GridCV(SVR(), {"C": [1, -1]}), "C must be a finite number above 0, not -1"),
        (GridCV(SVR(epsilon=-1), {"C": [1]}), "epsilon must be"),
        (GridCV(Ridge()), "Ridge has no default grid"),
        (GridCV(SVR(), cv=31), "Too few labels: 31 folds"),
        (GridCV(SVR(), cv=[([0, 1], [1, 2])]), "trains on a row that it holds out"),
        (GridCV(SVR(), scale="yes"), "scale must be"),
    ],
)
def test_a_bad_search_is_refused_by_name(search, message):
    for call in (search.fit, search.check):
        with pytest.raises(ValueError, match=message):
            call(*wave())
