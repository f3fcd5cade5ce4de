import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold

from ssrmodels import S3VR, SVR, GridAverageCV, GridCV
from tests.ssrmodels.samples import wave
from tests.ssrmodels.search.loops import held_out, splits_of

X, y = wave(40)
y[:6] += 8
WEIGHT = np.random.default_rng(0).uniform(0.2, 3, 40)
GRID = {"C": [0.1, 1, 30], "sigma2": [0.02, 0.5]}


def absolute(y, prediction):
    y -= prediction  # It may write to what it is given.
    return np.abs(y)


def relative(y, prediction):
    return np.abs(prediction / y - 1)


def pinball(y, prediction, sample_weight=None):
    return metrics.mean_pinball_loss(y, prediction, alpha=0.8, sample_weight=sample_weight)


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize(
    ("scoring", "metric", "sign"),
    [
        (None, metrics.mean_squared_error, -1),
        ("mae", metrics.mean_absolute_error, -1),
        ("neg_root_mean_squared_error", metrics.root_mean_squared_error, -1),
        ("r2", metrics.r2_score, 1),
        ("explained_variance", metrics.explained_variance_score, 1),
        ("neg_median_absolute_error", metrics.median_absolute_error, -1),
        (metrics.make_scorer(pinball, greater_is_better=False), pinball, -1),
        (pinball, pinball, -1),
        (absolute, metrics.mean_absolute_error, -1),
    ],
)
def test_cells_are_scored_on_their_pooled_predictions(scoring, metric, sign, weight):
    search = GridCV(SVR(), GRID, cv=3, scoring=scoring).fit(X, y, sample_weight=weight)
    scores = []
    for cell in search.cv_results_["params"]:
        truth, predictions, weights = held_out(SVR(**cell), X, y, splits_of(search.folds_), weight)
        scores.append(sign * metric(truth, predictions, sample_weight=weights))
    assert_allclose(search.cv_results_["mean_test_score"], scores, rtol=1e-6)
    assert search.best_score_ == pytest.approx(max(scores))
    assert search.cv_results_["rank_test_score"][search.best_index_] == 1


def test_it_shows_what_scikit_learns_search_does():
    arguments = {"cv": KFold(4), "scoring": "neg_mean_absolute_error"}
    ours, theirs = (
        kind(Ridge(), {"alpha": [0.1, 1, 9]}, **arguments).fit(X, y) for kind in (GridCV, GridSearchCV)
    )
    for key in "param_alpha", "mean_test_score", "rank_test_score":
        assert_allclose(ours.cv_results_[key].astype(float), theirs.cv_results_[key].astype(float))
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert (ours.best_score_, ours.n_splits_) == (pytest.approx(theirs.best_score_), 4)


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
def test_a_loss_has_a_standard_error_only_if_it_is_a_mean(groups):
    def found(scoring):
        evaluation = GridCV(SVR(), GRID, cv=3, scoring=scoring).evaluate(
            X, y, X, groups, WEIGHT, confirm=False
        )
        return evaluation.cv, min(evaluation.finalists)

    for scoring in absolute, metrics.mean_absolute_error:
        cv, cell = found(scoring)
        assert cv["loss_se"][cell] == pytest.approx(cv["mae_se"][cell])
    for scoring in "neg_median_absolute_error", "r":
        assert np.isnan(found(scoring)[0]["loss_se"]).all()


def test_an_average_weighs_its_cells_by_the_loss():
    def weights(scoring):
        return GridAverageCV(SVR(), GRID, cv=3, scoring=scoring).fit(X, y).weights_

    assert_allclose(weights(metrics.mean_absolute_error), weights("mae"))
    assert_allclose(weights(metrics.make_scorer(metrics.r2_score)), weights("mse"))
    assert not np.allclose(weights("mae"), weights("mse"), atol=0.01)


@pytest.mark.parametrize("scoring", ["mae", absolute])
@pytest.mark.parametrize("pilot", [None, GridCV(SVR(), GRID, cv=3)])
def test_a_pilot_follows_the_loss(pilot, scoring):
    hidden = np.where(np.arange(40) < 24, y, np.nan)

    def fitted(pilot):
        return GridCV(S3VR(C2=8, pilot=pilot), {"C1": [1]}, cv=2, scoring=scoring).fit(X, hidden)

    told = [
        GridCV(SVR(), pilot and GRID, cv=pilot.cv if pilot else 10, scoring=each) for each in ("mae", "mse")
    ]
    own, same, other = map(fitted, [pilot, *told])
    assert own.best_score_ == pytest.approx(same.best_score_) != pytest.approx(other.best_score_)
    assert_allclose(own.predict(X), same.predict(X))


@pytest.mark.parametrize(
    "model", [S3VR(pilot=GridCV(SVR(), GRID, cv=2)), TransformedTargetRegressor(GridCV(SVR(), GRID, cv=2))]
)
def test_an_inner_loss_sees_the_users_units(model):
    seen = []

    def loss(y, prediction):
        seen.append(y.min())
        return relative(y, prediction)

    hidden, name = np.where(np.arange(40) < 24, y + 100, np.nan), next(iter(model.get_params(deep=False)))
    GridCV(model, {name: [getattr(model, name)]}, cv=2, scale="target", scoring=loss).fit(X, hidden)
    assert len(seen) > 18
    assert min(seen) > 100


def test_a_cell_whose_loss_fails_is_not_selected():
    found = GridCV(SVR(), GRID, cv=3, scoring=lambda y, p: 1 / int(p.max() > 5) * absolute(y, p)).evaluate(
        X, y, X
    )
    failed = np.isnan(found.cv["loss"])
    assert 0 < failed.sum() < 6
    assert all("ZeroDivisionError" in text for text in found.error[failed])
    assert not failed[list(found.finalists)].any()


@pytest.mark.parametrize(
    ("scoring", "weight", "message"),
    [
        ("MAE", None, "no scoring 'MAE'.*'mae'"),
        (["mae", "mse"], None, "one metric's name"),
        (metrics.r2_score, None, "higher for better predictions"),
        ("accuracy", None, "cannot score these labels"),
        (lambda y, prediction: [1, 2], None, "gave 2 numbers for 40 rows"),
        (lambda y, prediction: np.abs(y - prediction).mean(), WEIGHT, "must take sample_weight"),
    ],
)
def test_a_bad_loss_is_refused_by_name(scoring, weight, message):
    search = GridCV(SVR(), GRID, scoring=scoring)
    for call in search.fit, search.check:
        with pytest.raises(ValueError, match=message):
            call(X, y, sample_weight=weight)
