"""Splitters, groups, weights, and the forms that features take."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ssrmodels import S3KRR, S3VR, SSKR, SVR, GridAverageCV, GridCV, LapRLS, NuSVR, NuTWSVR
from ssrmodels.search import as_search
from tests.ssrmodels.samples import wave
from tests.ssrmodels.search.loops import cell_errors

X, y = wave(30, 3)
MODELS = [
    (SVR(sigma2=1), {"C": [0.5, 8], "epsilon": [0, 0.2]}),
    (NuSVR(), {"C": [0.5, 8], "sigma2": [0.5, 2]}),
    (NuTWSVR(sigma2=1), {"C1": [0.01, 1]}),
    (S3KRR(sigma2=1, pilot=Ridge()), {"C1": [2]}),
    (SSKR(), {"sigma2": [0.1, 1]}),
    (Ridge(), {"alpha": [0.1, 10]}),
]
STEPS = [
    ([], {}),
    ([("s", StandardScaler(copy=False))], {"s__with_std": [True, False]}),
    ([("k", SelectKBest(f_regression)), ("none", "passthrough"), ("p", PCA(2))], {"k__k": [2, 3]}),
]
SPLITTERS = [
    ms.KFold(3),
    ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    ms.TimeSeriesSplit(3, gap=1),
    ms.ShuffleSplit(3, test_size=4, random_state=0),
    ms.ShuffleSplit(2, train_size=15, test_size=5, random_state=0),
    ms.PredefinedSplit(np.arange(30) % 3 - 1),
    [(np.r_[0:20, 0:5], np.arange(20, 30))],
    [(np.arange(30) >= 8, np.arange(30) < 8)],
]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(*map(st.sampled_from, (MODELS, STEPS, SPLITTERS)), st.booleans(), st.integers(0, 99))
def test_any_cells_of_any_search_equal_a_plain_loop(model, steps, cv, weighted, seed):
    (model, grid), (steps, own), rng = model, steps, np.random.default_rng(seed)
    if steps:
        model, grid = Pipeline([*steps, ("m", model)]), own | {f"m__{name}": v for name, v in grid.items()}
    weight = rng.uniform(0.5, 2, 30) if weighted else None
    rows = np.arange(30)
    splits = [(rows[a], rows[b]) for a, b in (cv.split(X) if hasattr(cv, "split") else cv)]
    search = GridCV(model, grid, cv=cv).fit(X, y, sample_weight=weight)
    assert_allclose(search.cv_results_["cv_mse"], cell_errors(search, X, y, splits, weight), rtol=1e-6)

    cells = np.unique(rng.integers(search.grid().size, size=3))
    found = search.evaluate(X, y, X[:5], sample_weight=weight, cells=cells, strict=True, confirm=False)
    assert_allclose(found.cv["mae"], cell_errors(search, X, y, splits, weight, np.abs)[cells], rtol=1e-6)
    refitted = [search.refit(cell, X, y, sample_weight=weight).predict(X[:5].copy()) for cell in cells]
    assert_allclose(found.predictions, refitted, atol=1e-6)
    first = [next((k for k, (_, test) in enumerate(splits) if row in test), -1) for row in rows]
    assert_array_equal(found.folds, first)
    assert all((np.isnan(each.held_out) == (found.folds < 0)).all() for each in found.finalists.values())


def test_a_splitters_order_of_rows_is_kept():
    cv, forest = ms.ShuffleSplit(2, random_state=0), RandomForestRegressor(2, random_state=0)
    search = GridCV(forest, {"max_depth": [3]}, cv=cv).fit(X, y)
    assert_allclose(search.cv_results_["cv_mse"], cell_errors(search, X, y, list(cv.split(X))))


def test_repeats_of_the_folds_are_no_new_evidence():
    folds = list(ms.KFold(3).split(X))
    once, twice = (GridCV(SVR(), {"C": [1]}, cv=cv).fit(X, y).cv_results_ for cv in (folds, folds * 2))
    assert_allclose([twice["cv_mse"], twice["cv_se"]], [once["cv_mse"], once["cv_se"]])


def trained_and_held(y, cv, groups=None):
    """The rows that a semi-supervised model is shown in each fold."""
    seen = []

    class Spy(RegressorMixin, BaseEstimator):
        semi_supervised = True

        def __init__(self, a=0):
            self.a = a

        def fit(self, X, y):
            self.rows_ = X[:, 0].astype(int)
            return self

        def predict(self, X):
            seen.append((self.rows_, X[:, 0].astype(int)))
            return np.zeros(len(X))

    GridCV(Spy(), {"a": [0]}, cv=cv).fit(np.arange(30.0)[:, None], y, groups)
    return seen


HIDDEN, GROUPS = np.where(np.arange(30) % 3, y, np.nan), np.arange(30) // 5


@pytest.mark.parametrize("cv", [3, ms.GroupKFold(3), ms.LeaveOneGroupOut(), ms.TimeSeriesSplit(2)])
def test_a_group_stays_on_one_side_with_its_unlabelled_rows(cv):
    seen = trained_and_held(HIDDEN, cv, GROUPS)
    assert len(seen) > 1
    assert all(
        not set(GROUPS[train]) & set(GROUPS[held]) and np.isnan(HIDDEN[train]).any() for train, held in seen
    )


def test_our_own_models_keep_groups_apart_too():
    model = LapRLS(sigma2=1, n_neighbors=3)
    search = GridCV(model, {"C": [1, 64]}, cv=3).fit(X, HIDDEN, GROUPS)
    fold = pd.Series(search.folds_).groupby(GROUPS).transform("max").to_numpy()
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(search.folds_ == k)) for k in range(3)]
    assert_allclose(search.cv_results_["cv_mse"], cell_errors(search, X, HIDDEN, splits))


def test_forward_splits_show_no_later_row():
    for train, held in trained_and_held(HIDDEN, ms.TimeSeriesSplit(3)):
        assert_array_equal(train, np.arange(held.min()))


@pytest.mark.parametrize("model", [SVR(), LapRLS()])
def test_own_folds_may_number_all_the_rows_or_the_labelled_ones(model):
    folds = np.where(np.isnan(HIDDEN), -1, np.arange(30) // 10)
    lists = list(ms.KFold(3).split(X))
    for cv in ms.PredefinedSplit(folds), ms.PredefinedSplit(folds[folds >= 0]), lists:
        assert_array_equal(GridCV(model, {"C": [1]}, cv=cv).fit(X, HIDDEN).folds_, folds)


@pytest.mark.parametrize("kind", [GridCV, GridAverageCV])
@pytest.mark.parametrize("model", [SVR(), make_pipeline(PCA(2), SVR())])
def test_a_row_of_no_weight_is_not_there(kind, model):
    weight = np.arange(30) % 4 > 0
    weighted = kind(model, cv=3).fit(X, np.where(weight, y, 1e9), sample_weight=weight)
    assert_allclose(weighted.predict(X), kind(model, cv=3).fit(X[weight], y[weight]).predict(X), atol=1e-6)


def test_a_masked_label_is_none():
    masked = np.ma.masked_equal(np.nan_to_num(HIDDEN, nan=-999), -999)
    assert_allclose(*(GridCV(SVR(), cv=3).fit(X, each).predict(X) for each in (masked, HIDDEN)))


@pytest.mark.parametrize("kind", [GridCV, GridAverageCV])
@pytest.mark.parametrize("cv", [3, ms.TimeSeriesSplit(2)])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (KernelRidge(kernel="linear"), {"alpha": [0.1, 1]}),
        (SVR(kernel="linear"), {"C": [1, 8]}),
        (S3VR(kernel="linear", pilot=KernelRidge(kernel="linear")), {"C1": [1, 8]}),
    ],
)
def test_a_kernels_matrix_is_cut_both_ways(kind, cv, model, grid):
    given = clone(model).set_params(
        **{name: "precomputed" for name in model.get_params() if "kernel" in name and "params" not in name}
    )
    plain = kind(model, grid, cv=cv, scale="target").fit(X, HIDDEN)
    search, K = kind(given, grid, cv=cv, scale="target").fit(X @ X.T, HIDDEN), X[:4] @ X.T
    assert_allclose(search.cv_results_["cv_mse"], plain.cv_results_["cv_mse"], rtol=1e-5)
    assert_allclose(search.predict(K), plain.predict(X[:4]), atol=1e-5)
    found, cell = search.evaluate(X @ X.T, HIDDEN, K, strict=True), search.best_index_ * (kind is GridCV)
    assert_allclose(found.predictions[cell], plain.predict(X[:4]), atol=1e-5)
    assert_allclose(search.refit(cell, X @ X.T, HIDDEN).predict(K), plain.predict(X[:4]), atol=1e-5)


FRAME = pd.DataFrame(
    {"a": X[:, 0] * 100, "n": pd.array([1, None, 3] * 10), "site": ["u", "v"] * 15}, index=np.arange(30)[::-1]
)
BY_NAME = make_column_transformer((SimpleImputer(), ["a", "n"]), (OneHotEncoder(), ["site"]))


@pytest.mark.parametrize("kind", [GridCV, GridAverageCV])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    ("features", "step"),
    [
        (FRAME, BY_NAME),
        (sparse.coo_array(X), StandardScaler(with_mean=False)),
        (np.where(X > 0.9, np.nan, X), SimpleImputer()),
        (np.ma.masked_greater(X, 0.9), SimpleImputer()),
        ([f"{'high' if value > 2 else 'low'} value" for value in y], CountVectorizer()),
    ],
)
def test_features_reach_a_pipeline_as_they_came(kind, scale, features, step):
    search = kind(
        make_pipeline(step, Ridge(solver="lsqr", tol=1e-12)), {"ridge__alpha": [0.1]}, cv=3, scale=scale
    )
    search.check(features, HIDDEN)
    predictions = search.fit(features, HIDDEN).predict(features)
    assert np.corrcoef(predictions, y)[0, 1] > 0.1
    assert_allclose(search.evaluate(features, HIDDEN, features, strict=True).predictions[0], predictions)


@pytest.mark.parametrize("model", [SVR(), Ridge()])
def test_gaps_are_refused_at_once_for_a_model_that_cannot_take_them(model):
    with pytest.raises(ValueError, match="X is NaN in row 1, column 2"):
        as_search(model, 3, 0).check(np.where(X > 0.9, np.nan, X), y)


@pytest.mark.parametrize(
    ("search", "extra", "message"),
    [
        (GridCV(SVR(), cv=ms.KFold(4)), {"groups": GROUPS}, "one group on both sides"),
        (GridCV(SVR(), cv=[([0, 99], [1])]), {}, "numbers below 30"),
        (GridCV(SVR(), cv=[([], [1])]), {}, "no labelled row to train on"),
        (GridCV(SVR(), cv=[]), {}, "cv has no splits"),
        (GridCV(SVR(), cv="loo"), {}, "cv must be"),
        (GridCV(SVR()), {"groups": pd.array([None] + [1] * 29)}, "groups has a missing value"),
        (GridCV(SVR()), {"sample_weight": -y}, "not negative"),
        (
            GridCV(KNeighborsRegressor(), {"p": [1]}),
            {"sample_weight": y},
            "KNeighborsRegressor takes no sample_weight",
        ),
        (GridCV(SVR(kernel="precomputed")), {}, "must be square"),
        (GridCV(S3VR(pilot=GridCV(SVR(), cv=[([0], [1])]))), {}, "not a list of splits"),
    ],
)
def test_bad_folds_and_weights_are_refused_by_name(search, extra, message):
    for call in search.fit, search.check:
        with pytest.raises(ValueError, match=message):
            call(X, y, **extra)
