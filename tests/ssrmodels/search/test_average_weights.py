import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

from ssrmodels import COREG, S3VR, SSKR, SVR, TSVR, EpsilonTSVR, GridAverageCV, GridCV, LapSVR, NuSVR, NuTWSVR
from ssrmodels.core.labels import fit_on
from ssrmodels.search import average

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(20, 1))
y = np.sin(np.pi * X[:, 0]) + RNG.normal(0, 0.3, 20)
GRID = {"C": [0.25, 1, 4, 16, 17], "sigma2": [0.05, 0.5, 5]}


def test_weights_and_predictions_follow_the_documented_formula():
    search = GridAverageCV(SVR(), GRID, cv=5).fit(X, y)
    cells = [
        SVR(C, sigma2=s) for C, s in zip(search.cv_results_["C"], search.cv_results_["sigma2"], strict=True)
    ]
    held_out = np.empty((len(cells), 20))
    for held in search.folds_ == np.arange(5)[:, None]:
        held_out[:, held] = [cell.fit(X[~held], y[~held]).predict(X[held]) for cell in cells]
    errors = np.mean((held_out - y) ** 2, axis=1)
    apart = np.mean((held_out[:, None] - held_out) ** 2, axis=2)
    weights = errors ** (-20 / 6) / np.exp(-apart / (0.003 * errors.min())).sum(axis=1)
    np.testing.assert_allclose(search.weights_, weights / weights.sum(), rtol=1e-5)
    np.testing.assert_allclose(
        search.predict(X), search.weights_ @ [cell.fit(X, y).predict(X) for cell in cells]
    )


def test_padding_the_grid_with_cells_that_predict_alike_changes_little():
    def predictions(C):
        return GridAverageCV(SVR(sigma2=0.5), {"C": C}).fit(X, y).predict(X)

    np.testing.assert_allclose(predictions([*np.logspace(-9, -6, 50), 8]), predictions([1e-6, 8]), atol=1e-4)
    assert not np.allclose(
        predictions([1e-6, 8]), GridCV(SVR(sigma2=0.5), {"C": [1e-6, 8]}).fit(X, y).predict(X)
    )


def test_a_huge_grid_is_weighted_from_a_sample_of_its_cells(monkeypatch):
    search = GridAverageCV(SVR(), {"C": np.logspace(-2, 2, 200), "sigma2": [0.05, 0.5]})
    exact = search.fit(X, y).predict(X)
    monkeypatch.setattr(average, "_MOST_COMPARED", 200)
    assert 0 < np.abs(search.fit(X, y).predict(X) - exact).max() < 0.05


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_weights_ignore_the_targets_units(unit):
    search = GridAverageCV(SVR())
    np.testing.assert_allclose(search.fit(X, unit * y).weights_, search.fit(X, y).weights_, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (NuSVR(), {"C": [1, 8], "nu": [0.2, 0.6]}),
        (S3VR(pilot=SVR()), {"C1": [1, 8], "C2": [0.1, 1]}),
        (NuTWSVR(), {"C1": [0.01, 1], "sigma2": [0.1, 1]}),
        (EpsilonTSVR(kernel="linear"), {"C1": [0.01, 1], "C2": [0.1, 1]}),
        (TSVR(), {"C1": [0.01, 1]}),
        (LapSVR(), {"C": [1, 64], "graph_weight": [0, 1]}),
        (SSKR(), {"sigma2": [0.01, 0.1], "unlabeled_weight": [0, 1]}),
        (COREG(), {"n_neighbors": [2, 3], "max_iter": [0, 5]}),
        (Ridge(), {"alpha": [0.01, 1]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_model_is_the_weighted_mean_of_fresh_fits(model, grid):
    hidden = np.where(np.arange(20) < 14, y, np.nan)
    search = GridAverageCV(model, grid, cv=4).fit(X, hidden)
    cells = pd.DataFrame(search.cv_results_)[list(grid)].to_dict("records")
    fresh = [fit_on(clone(model).set_params(**cell), X, hidden).predict(X) for cell in cells]
    assert np.count_nonzero(search.weights_ > 0.01) > 1
    np.testing.assert_allclose(search.predict(X), search.weights_ @ fresh, atol=1e-6)
    np.testing.assert_allclose(search.evaluate(X, hidden, X).predictions[0], search.predict(X))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_cells_without_any_error_share_the_weight():
    np.testing.assert_allclose(GridAverageCV(SVR()).fit(X, np.full(20, 7.0)).predict(X), 7)
