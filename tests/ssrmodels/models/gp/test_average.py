import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV
from sklearn.utils.estimator_checks import check_estimator

from ssrmodels import S3VR, SVR, GPAverage, GridCV
from sweeps import Sweep
from sweeps.datasets import synthetic


def table(rows=340, features=3, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    truth = np.sin(1.5 * X[:, 0]) + X[:, 1]
    return X, truth + rng.normal(0, noise, rows), truth


def spectra(rows=130, channels=120, seed=0):
    """Three absorbers under strong scatter, and the first one's share."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.linspace(0, 1, channels) - np.array([[0.25], [0.5], [0.8]])) / 0.07) ** 2))
    shares = rng.dirichlet([8, 8, 8], rows)
    X = rng.lognormal(0, 0.4, (rows, 1)) * (shares @ peaks) + rng.normal(2, 0.3, (rows, 1))
    return X + rng.normal(0, 1e-3, X.shape), shares[:, 0]


def spiral(seed=0):
    return synthetic("spiral", rows=420, labels=20, sd=0.1, test=200).draw(
        lambda k: np.random.default_rng([seed, k]), 0
    )


def error(model, X, truth):
    return np.mean((model.predict(X) - truth) ** 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [GPAverage(n_draws=2), GPAverage(kernel="rbf")], ids=["drawn", "fixed"])
def test_scikit_learns_own_checks(model):
    results = check_estimator(model, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert sum(each["status"] == "passed" for each in results) > 40


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"kernel": "rbf", "sigma2": 8.0}, kernels.RBF(2.0)),
        ({"kernel": "matern", "sigma2": 4.0, "degree": 2}, kernels.Matern(2.0, nu=1.5)),
        ({"kernel": 3 * kernels.RationalQuadratic()}, 3 * kernels.RationalQuadratic()),
    ],
)
def test_a_fixed_kernel_gives_a_plain_gaussian_process(ours, theirs):
    X, y, _ = table(60)
    plain = GaussianProcessRegressor(theirs + kernels.WhiteKernel(0.05), optimizer=None, normalize_y=True)
    mean, std = plain.fit(X[:40], y[:40]).predict(3 * X[40:], return_std=True)
    model = GPAverage(noise=0.05, **ours).fit(X, np.where(np.arange(60) < 40, y, np.nan))
    assert_allclose(model.predict(3 * X[40:], return_std=True), [mean, std], atol=1e-7)
    assert_allclose(model.predict_bounds(3 * X[40:]), norm.interval(0.9, mean, std), atol=1e-7)


def test_irrelevant_features_are_found_and_cost_little():
    X, y, truth = table(features=30)
    model = GPAverage().fit(X[:50], y[:50])
    assert model.relevance_.sum() == pytest.approx(1)
    assert model.relevance_[:2].min() > 20 * model.relevance_[2:].max()
    assert error(model, X[50:], truth[50:]) < 0.15 * error(RidgeCV().fit(X[:50], y[:50]), X[50:], truth[50:])


def test_a_power_law_gets_accurate_positive_predictions_and_bounds():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1, (240, 3))
    truth = X[:, 0] ** 1.5 / X[:, 1] ** 0.5
    model = GPAverage().fit(X[:40], truth[:40] * rng.lognormal(0, 0.1, 40))
    assert np.median(np.abs(np.log(model.predict(X[40:]) / truth[40:]))) < 0.05
    anywhere = np.vstack([X, rng.normal(0, 100, (50, 3)), np.zeros((1, 3))])
    lower, upper = model.predict_bounds(anywhere)
    assert lower.min() > 0
    assert model.predict(anywhere).min() > 0
    assert np.isfinite(upper).all()


@pytest.mark.parametrize("typo", [0.1, 10, 1000, 1e12, -1, 0])
def test_a_mistyped_label_is_named_and_spoils_nothing(typo):
    X, y, truth = table()
    y = y[:40] + 10
    clean = GPAverage().fit(X[:40], y)
    y[7] *= typo
    model = GPAverage().fit(X[:40], y)
    assert np.flatnonzero(model.suspicion_ > 0.5).tolist() == [7]
    assert clean.suspicion_.max() < 0.5
    assert error(model, X[40:], truth[40:] + 10) < 2 * error(clean, X[40:], truth[40:] + 10)
    assert abs(model.held_out_[7] - truth[7] - 10) < 3 * model.held_out_std_[7] < 1.5


@pytest.mark.parametrize("labelled", [True, False])
def test_a_far_row_spoils_no_other(labelled):
    errors = np.zeros(2)
    for seed in range(3):
        X, y, truth = table(160, seed=seed)
        y[40:], given = np.nan, X.copy()
        given[5 if labelled else 50, 1] = 1e6
        errors += [error(GPAverage(n_draws=16).fit(each, y), X[60:], truth[60:]) for each in (given, X)]
    assert errors[0] < 2 * errors[1]


def test_far_from_the_labels_the_mean_stays_sane_and_the_bounds_open():
    X, y, _ = table(noise=0.01)
    model, far = GPAverage().fit(X[:40], y[:40]), np.array([[0, at, 0] for at in (0, 4, 30, 1e3, 1e9)])
    (mean, std), (lower, upper) = model.predict(far, return_std=True), model.predict_bounds(far)
    assert np.all(np.diff(std) > 0)
    assert np.abs(mean).max() < 50
    assert np.all((lower < far[:, 1]) & (far[:, 1] < upper))


def test_intervals_cover_what_they_say():
    covered = []
    for seed in range(12):
        X, y, _ = table(130, features=5, noise=0.4, seed=seed)
        lower, upper = GPAverage(n_draws=16).fit(X[:30], y[:30]).predict_bounds(X[30:])
        covered.append((lower < y[30:]) & (y[30:] < upper))
    assert 0.86 < np.mean(covered) < 0.96


def test_a_spectrum_is_found_among_other_columns_and_treated():
    S, y = spectra()
    rng = np.random.default_rng(1)
    site = rng.integers(2, size=len(y))
    X, y = np.column_stack([rng.normal(50, 9, len(y)), S, site]), y + 0.2 * site
    model = GPAverage().fit(X[:30], y[:30])
    assert model.spectrum_.tolist() == list(range(1, 121))
    assert model.relevance_[-1] > 100 * model.relevance_[0]
    ridge = RidgeCV(np.logspace(-6, 2, 20)).fit(X[:30], y[:30])
    assert error(model, X[30:], y[30:]) < 0.05 * error(ridge, X[30:], y[30:])

    frame = pd.DataFrame(X).add_prefix("c")
    named = GPAverage(spectrum=frame.columns[1:121]).fit(frame[:30], y[:30])
    assert_allclose(named.predict(frame), model.predict(X), atol=5e-3)


@pytest.mark.parametrize("row", [3, 35])
def test_a_wild_spectrum_spoils_no_other(row):
    X, truth = spectra()
    y = np.where(np.arange(len(X)) < 30, truth, np.nan)
    X[row] = np.random.default_rng(0).normal(0, 1e6, X.shape[1])
    assert error(GPAverage(n_draws=16).fit(X, y), X[40:], truth[40:]) < 0.02 * truth.var()


def test_columns_that_only_share_a_factor_are_no_spectrum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1)) + rng.normal(0, 0.2, (60, 50))
    assert not len(GPAverage(n_draws=2).fit(X, X[:, 0]).spectrum_)


def test_unlabelled_rows_along_a_spiral_help():
    sample = spiral()
    known = ~np.isnan(sample.y)
    model, alone = GPAverage().fit(sample.X, sample.y), GPAverage().fit(sample.X[known], sample.y[known])
    assert error(model, sample.X_test, sample.y_test) < 0.2 * error(alone, sample.X_test, sample.y_test)
    assert_array_equal(np.isnan(model.suspicion_), ~known)


def test_only_the_seed_changes_the_draws():
    X, y, _ = table(60)
    y[30:] = np.nan
    order, units = np.random.default_rng(0).permutation(60), np.array([1e-9, 1, 1e9])
    first = GPAverage(n_draws=8).fit(X, y).predict(X)
    assert_array_equal(GPAverage(n_draws=8).fit(X[order], y[order]).predict(X), first)
    assert_allclose(GPAverage(n_draws=8).fit(X * units, 1e20 * y).predict(X * units), 1e20 * first, rtol=1e-6)
    assert 1e-6 < np.abs(GPAverage(n_draws=8, random_state=1).fit(X, y).predict(X) - first).mean() < 0.1


@pytest.mark.parametrize("seed", range(24))
def test_any_small_table_gives_finite_ordered_answers(seed):
    rng = np.random.default_rng(seed)
    rows, kinds = rng.choice([1, 2, 3, 6, 25]), rng.integers(5, size=rng.integers(2, 7))
    shape = (5, len(kinds), rows)
    columns = rng.normal(size=shape)
    columns[1], columns[2], columns[3], columns[4] = (
        7,
        columns[2] > 1,
        np.exp(6 * columns[3]),
        columns[4].round(),
    )
    y, *features = columns[kinds, np.arange(len(kinds))]
    X = np.column_stack(features)
    model, new = GPAverage(n_draws=3).fit(X, y), np.vstack([X, -1e6 * X - 1])
    assert np.isfinite([*model.predict(new, return_std=True), *model.predict_bounds(new)]).all()
    assert np.all(np.diff(model.predict_quantiles(new, [0.05, 0.5, 0.95])) >= 0)
    assert model.relevance_.sum() == pytest.approx(1)
    if not np.ptp(y):
        assert_allclose(model.predict(X), y, atol=1e-9)


def test_more_labels_than_a_chain_sees_are_all_used_and_all_checked():
    X, y, truth = table(1400, noise=0.2)
    wrong = np.arange(0, 1200, 100)
    y[wrong] += 30
    model = GPAverage(n_draws=4).fit(X[:1200], y[:1200])
    assert_array_equal(np.flatnonzero(model.suspicion_ > 0.9), wrong)
    assert error(model, X[1200:], truth[1200:]) < 0.2**2 / 10
    assert len(pickle.dumps(model)) < 1e6


@pytest.mark.parametrize("data", [table(60)[:2], spectra(40), (spiral().X, spiral().y)])
def test_a_fit_survives_as_plain_arrays_and_as_a_pickle(data):
    model, file = GPAverage(n_draws=8).fit(*data), io.BytesIO()
    np.savez(file, **model.to_arrays())
    file.seek(0)
    for again in GPAverage.from_arrays(np.load(file)), pickle.loads(pickle.dumps(model)):
        assert_allclose(again.predict(data[0], True), model.predict(data[0], True), rtol=1e-6)
        assert_allclose(again.relevance_, model.relevance_, atol=1e-6)


def test_it_serves_as_a_pilot_and_as_a_method(tmp_path):
    quick = GPAverage(n_draws=4)
    methods = {"GP": quick, "S3VR": GridCV(S3VR(pilot=quick, C1=8, C2=8), {"sigma2": [8.0]}), "SVR": SVR()}
    data = {"spiral": synthetic("spiral", rows=400, labels=25, sd=0.1, test=100)}
    results = Sweep(data=data, methods=methods, replications=1, folds=2).run(tmp_path, executor="serial")
    mse = results.selected.set_index("method")["mse"]
    assert max(mse["GP"], mse["S3VR"]) < 0.5 * mse["SVR"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GPAverage(n_draws=0), "n_draws must be a whole number"),
        (GPAverage(kernel="gauss"), "kernel must be one of"),
        (GPAverage(kernel=lambda A, B: -A @ B.T), "not positive semi-definite"),
        (GPAverage(spectrum=[0, 1, 5]), "three or more different columns of the 3"),
        (GPAverage(spectrum="yes"), "spectrum must be 'auto'"),
        (GPAverage(spectrum=["a", "b", "c"]), "no column 'a'"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*table(20)[:2])


def test_too_many_labels_are_refused_at_once():
    with pytest.raises(ValueError, match="GPAverage takes at most 10,000"):
        GPAverage().fit(*table(10_001)[:2])
