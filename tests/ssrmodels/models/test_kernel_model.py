"""Every kernel, and sample weights, in every model that takes them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from sklearn.pipeline import make_pipeline

from ssrmodels import (
    S3KRR,
    S3LSSVR,
    S3VR,
    SSKR,
    SVR,
    TSVR,
    EpsilonTSVR,
    GridCV,
    LapRLS,
    LapSVR,
    NuSVR,
    NuTWSVR,
)
from ssrmodels.models import dual_model
from tests.ssrmodels import references
from tests.ssrmodels.samples import plain_errors, probes, wave

PILOTED = [kind(pilot=SVR(sigma2=0.5)) for kind in (S3VR, S3LSSVR, S3KRR)]
GRAPHS = [LapRLS(), LapSVR(), LapRLS(graph_weight=0), LapSVR(graph_weight=0)]
SUPERVISED = [SVR(), NuSVR(nu=0.43), NuTWSVR(nu=0.27), EpsilonTSVR(), TSVR()]
MODELS = [*SUPERVISED, *PILOTED, *GRAPHS]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def having(model, **values):
    return clone(model).set_params(**values)


def scattered(rows=40, features=2):
    X, y = wave(rows, features)
    y[1::3] = np.nan
    return X, y


def penalties(model):
    return {next(name for name, parameter in model.parameters.items() if parameter.path): [0.25, 8.0]}


@each(MODELS)
def test_a_named_kernel_equals_scikit_learns_as_a_function_and_as_a_matrix(model):
    X, y = scattered()
    for values in ({"kernel": "laplacian"}, {"kernel": "matern", "degree": 2}, {"kernel": "rbf"}):
        values["sigma2"] = 0.5

        def function(A, B, values=values):
            return references.gram(A, B, **values)

        expected = having(model, **values).fit(X, y).predict(probes(X))
        assert_allclose(having(model, kernel=function).fit(X, y).predict(probes(X)), expected, atol=1e-6)
    given = having(
        model, kernel="precomputed", **{"pilot__kernel": "precomputed"} if model in PILOTED else {}
    )
    given = pickle.loads(pickle.dumps(given.fit(function(X, X), y)))
    assert_allclose(given.predict(function(probes(X), X)), expected, atol=1e-6)


@each(MODELS)
@pytest.mark.parametrize(
    ("kernel", "grid"),
    [
        ("laplacian", {"sigma2": [0.5, 2]}),
        ("matern", {"sigma2": [0.5], "degree": [1, 3]}),
        (Matern(), {"kernel__length_scale": [0.5, 2]}),
    ],
)
def test_a_grid_equals_a_plain_loop(model, kernel, grid):
    X, y = scattered(24, 13)
    search = GridCV(having(model, kernel=kernel), grid | penalties(model), cv=2).fit(X, y)
    assert_allclose(search.cv_results_["cv_mse"], plain_errors(search, X, y), rtol=1e-6)


@each([SVR(), TSVR(), LapRLS(), S3VR(), S3KRR()])
def test_a_search_takes_a_matrix_as_it_takes_the_function(model):
    X, y = scattered(24)
    options, kernel = {"cv": 2, "scoring": "mae"}, RBF(0.4)
    weight, groups = np.linspace(0.5, 2, 24), np.arange(24) // 2
    given = GridCV(having(model, kernel="precomputed"), **options).fit(kernel(X), y, groups, weight)
    called = GridCV(having(model, kernel=kernel), **options).fit(X, y, groups, weight)
    assert_allclose(given.cv_results_["cv_mae"], called.cv_results_["cv_mae"], rtol=1e-6)
    assert_allclose(given.predict(kernel(probes(X), X)), called.predict(probes(X)), atol=1e-6)


@each([*SUPERVISED, *PILOTED, *GRAPHS, SSKR()])
def test_a_weighted_grid_equals_a_plain_loop(model):
    X, y = scattered(24)
    weight = np.random.default_rng(0).exponential(size=24)
    search = GridCV(model, {"sigma2": [0.3]} | penalties(model), cv=3).fit(X, y, sample_weight=weight)
    assert_allclose(search.cv_results_["cv_mse"], plain_errors(search, X, y, weight), rtol=1e-6)


@pytest.mark.parametrize("scoring", [None, "mae"])
def test_the_default_pilot_follows_each_cells_kernel_and_the_loss(scoring):
    X, y = scattered(24)
    y[3] += 9
    kernels = [RBF(0.05), RBF(0.6)]
    search = GridCV(S3KRR(C2=4), {"kernel": kernels}, cv=2, scoring=scoring).fit(X, y)
    for kernel, error in zip(search.cv_results_["kernel"], search.cv_results_["cv_mse"], strict=True):
        model = S3KRR(C2=4, pilot=GridCV(SVR(kernel=kernel), scoring=scoring))
        assert GridCV(model, {"kernel": [kernel]}, cv=2).fit(X, y).cv_results_["cv_mse"] == pytest.approx(
            error
        )


def test_a_function_serves_a_fit_too_large_to_hold(monkeypatch):
    X, y = wave(700)
    model = SVR(kernel=RBF(0.3) + DotProduct())
    held = model.fit(X, y).predict(probes(X))
    monkeypatch.setattr(dual_model, "_HELD_FOR_ONE_FIT", 600)
    assert_allclose(model.fit(X, y).predict(probes(X)), held, atol=1e-6)


def test_a_function_may_write_to_its_rows_and_keep_its_matrix():
    kept = {}

    def careless(A, B):
        key = A.tobytes(), B.tobytes()
        A *= 2
        B *= 2
        return kept.setdefault(key, rbf_kernel(A, B, gamma=1))

    X, y = wave()
    grid = {"C1": [0.1, 1], "C2": [0.5]}
    found, expected = (
        GridCV(S3KRR(**k), grid, cv=3).fit(X, y) for k in ({"kernel": careless}, {"sigma2": 0.25})
    )
    assert_allclose(found.cv_results_["cv_mse"], expected.cv_results_["cv_mse"])
    assert_allclose(found.predict(X), expected.predict(X))


@each([SVR(), TSVR(), LapRLS(), S3KRR()])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (cdist, "not positive semi-definite"),
        (sigmoid_kernel, "not positive semi-definite"),
        (lambda A, B: A @ (B + 1).T, "symmetric"),
        (lambda A, B: np.exp(-np.sum((A - B) ** 2)), r"of shape \(30, 30\), not \(\)"),
        (lambda A, B: A @ B.T * np.nan, "NaN or infinity"),
        (lambda A, B: rbf_kernel(A, B, gamma=1 / A.var()), "when the other rows change"),
        ("precomputed", "square matrix"),
        (RBF, "or a function"),
    ],
)
def test_what_is_no_kernel_is_refused(model, kernel, message):
    with pytest.raises(ValueError, match=message):
        having(model, kernel=kernel).fit(*wave())


@each([SVR(), NuSVR(), LapSVR(), S3KRR(), TSVR()])
def test_a_singular_kernel_in_single_precision_gives_the_same_fit(model):
    X, y = scattered(120, 5)
    exact, single = (having(model, kernel="precomputed").fit(A @ A.T, y) for A in (X, X.astype("float32")))
    assert_allclose(single.predict(X @ X.T), exact.predict(X @ X.T), atol=5e-3)


def test_a_fit_keeps_its_kernel_when_the_parameters_change():
    X, y = wave()
    before = (model := SVR(kernel=RBF())).fit(X, y).predict(X)
    assert_array_equal(model.set_params(kernel__length_scale=9).predict(X), before)


@each(SUPERVISED)
def test_a_vanishing_weight_is_as_good_as_none(model):
    X, y = wave(40)
    found = clone(model).fit(X, y, np.where(np.arange(40) < 9, 1e-100, 1)).predict(X)
    assert_allclose(found, clone(model).fit(X[9:], y[9:]).predict(X), atol=1e-6)


def test_a_precomputed_matrix_is_checked_but_may_be_rounded():
    X, y = scattered()
    K, model = rbf_kernel(X), SVR(kernel="precomputed")
    assert_allclose(model.fit(K.astype("float32"), y).predict(K), model.fit(K, y).predict(K), atol=1e-4)
    with pytest.raises(ValueError, match="not positive semi-definite"):
        model.fit(1 - K, y)
    with pytest.raises(ValueError, match="both kernel='precomputed', or neither"):
        S3VR(kernel="precomputed", pilot=Ridge()).fit(K, y)


@each([*SUPERVISED, *PILOTED, SSKR()])
def test_a_whole_weight_equals_repeating_the_row(model):
    X, y = scattered()
    counts = np.where(np.isnan(y), 1, np.arange(40) % 4)
    for values in [{"sigma2": 0.5}, {"kernel": "linear"}][: 1 + hasattr(model, "kernel")]:
        weighted = having(model, **values).fit(X, y, sample_weight=np.where(np.isnan(y), np.nan, counts))
        repeated = having(model, **values).fit(X.repeat(counts, axis=0), y.repeat(counts))
        assert_allclose(weighted.predict(probes(X)), repeated.predict(probes(X)), atol=1e-6)
        for name in {"errors1_", "errors2_", "epsilon1_"} & set(vars(repeated)):
            assert getattr(weighted, name) == pytest.approx(getattr(repeated, name), abs=1e-6)


@each(GRAPHS)
def test_in_a_graph_model_a_weight_multiplies_the_penalty(model):
    X, y = scattered()
    tripled = having(model, C=3 * model.C).fit(X, y).predict(X)
    assert_allclose(clone(model).fit(X, y, np.full(40, 3.0)).predict(X), tripled, atol=1e-6)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (np.ones(29), "each of 30 rows"),
        (np.arange(30) - 1, "-1 in row 0"),
        (np.full(30, np.nan), "nan in row 0"),
    ],
)
def test_bad_weights_are_named(weight, message):
    with pytest.raises(ValueError, match=message):
        TSVR().fit(*wave(), weight)


@each(MODELS)
def test_a_linear_fit_shows_its_plane(model):
    X, y = scattered()
    model = having(model, kernel="linear").fit(X + 3, y)
    assert_allclose(X @ model.coef_[0] + model.intercept_, model.predict(X), atol=1e-7)
    with pytest.raises(AttributeError, match="kernel='linear'"):
        _ = model.set_params(kernel="rbf").fit(X, y).coef_


def test_the_attributes_are_scikit_learns():
    X, y = scattered()
    known = ~np.isnan(y)
    ours, theirs = SVR(kernel="linear").fit(X, y), svm.SVR(kernel="linear", tol=1e-9).fit(X[known], y[known])
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)


def test_gamma_is_told_its_sigma2():
    with pytest.raises(TypeError, match=r"Use sigma2=0\.25"):
        NuTWSVR(gamma=4)
    with pytest.raises(ValueError, match=r"Use sigma2=10\."):
        make_pipeline(S3VR(pilot=DummyRegressor())).set_params(s3vr__gamma=0.1)
    with pytest.raises(ValueError, match=r"Use pilot__sigma2=\[10, 0\.5\]"):
        GridCV(S3VR(pilot=SVR()), {"pilot__gamma": [0.1, 2]}).fit(*wave())
    with pytest.raises(ValueError, match="Leave sigma2 unset"):
        SSKR().set_params(gamma="scale")
