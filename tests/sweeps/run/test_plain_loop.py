"""Every cell of a sweep is what a plain loop of clone, fit and predict gives."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from ssrmodels import S3VR, SVR, GridCV, LapRLS, NuTWSVR
from sweeps import Sample, Sweep, SweepError
from sweeps.datasets import family
from tests.sweeps.sweeping import Shifted, run, small, svr

MODELS = [
    (SVR(sigma2=2), {"C": [0.5, 2, 8], "sigma2": [0.5, 4], "epsilon": [0.01, 0.3]}),
    (NuTWSVR(sigma2=2), {"C2": [0.5, 4], "nu": [0.2, 0.6]}),
    (S3VR(pilot=SVR(sigma2=2), sigma2=2), {"C1": [1, 4], "C2": [0.1, 1]}),
    (LapRLS(sigma2=2), {"C": [1, 10], "sigma2": [1, 4]}),
    (Ridge(copy_X=False), {"alpha": [0.1, 3], "fit_intercept": [True, False]}),
    (KNeighborsRegressor(2), {"weights": ["uniform", "distance"], "p": [1, 2]}),
    (DecisionTreeRegressor(random_state=3), {"max_depth": [1, 3, None], "min_samples_leaf": [1, 2]}),
]
STEPS = [None, StandardScaler(copy=False), MinMaxScaler(copy=False), "passthrough"]


@st.composite
def searches(draw):
    model, grid = draw(st.sampled_from(MODELS))
    names = draw(st.lists(st.sampled_from(list(grid)), min_size=1, unique=True))
    grid = {name: draw(st.permutations(grid[name])) for name in names}
    semi_supervised = getattr(model, "semi_supervised", False)
    if (step := draw(st.sampled_from(STEPS))) is not None:
        model = Pipeline([("step", step), ("model", model)])
        grid = {f"model__{name}": values for name, values in grid.items()}
    return GridCV(model, grid), semi_supervised


def rows(rng):
    X = rng.normal(3, 2, size=(32, 2))
    y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, 32)
    y[rng.choice(24, 8, replace=False)] = np.nan
    return Sample(X[:24], y[:24], X[24:], y[24:])


@settings(max_examples=25, phases=[Phase.generate])
@given(searches(), st.integers(0, 99), st.sampled_from(["mse", "mae"]))
def test_every_cell_is_a_plain_loops(tmp_path_factory, drawn, seed, loss):
    search, semi_supervised = drawn
    sweep = Sweep({"rows": rows}, {"mine": search}, replications=1, folds=3, seed=seed, scoring=loss)
    results = run(sweep, tmp_path_factory.mktemp("out"))
    sample, fold = sweep.sample("rows"), np.array(results.store.predictions()["fold"][0].as_py())
    assert np.array_equal(fold < 0, np.isnan(sample.y))
    shown = (fold >= 0) | semi_supervised

    def predicted(values, training, X):
        model = clone(search.estimator).set_params(**values)
        # A graph model keeps the held-out rows, without their labels.
        kept = shown if isinstance(model, LapRLS) else training & shown
        return model.fit(sample.X[kept], np.where(training, sample.y, np.nan)[kept]).predict(X.copy())

    cells = results.store.read("cells").to_pylist()
    assert len(cells) == np.prod([len(values) for values in search.param_grid.values()])
    for cell in cells:
        values = {name: cell.get(name, cell.get(f"param_{name}")) for name in search.param_grid}
        held = np.concatenate(
            [predicted(values, fold != k, sample.X[fold == k]) - sample.y[fold == k] for k in range(3)]
        )
        tested = predicted(values, shown, sample.X_test) - sample.y_test
        expected = [np.mean(held**2), np.abs(held).mean(), np.mean(tested**2), np.abs(tested).mean()]
        np.testing.assert_allclose(
            [cell[name] for name in ("cv_mse", "cv_mae", "mse", "mae")], expected, rtol=1e-4
        )
    assert results.selected[f"cv_{loss}"].item() <= min(cell[f"cv_{loss}"] for cell in cells) * (1 + 2e-6)


def table(rng):
    X = pd.DataFrame({"a": rng.normal(size=30), "site": rng.choice(["u", "v"], 30)})
    return X, X.a + (X.site == "u")


class Positional(Shifted):
    def predict(self, X):
        return X[:, 0]


BY_NAME = make_pipeline(make_column_transformer((OneHotEncoder(), ["site"]), ("passthrough", ["a"])), Ridge())
INPUTS = {
    "text": (lambda X: X, BY_NAME),
    "named numbers": (lambda X: X.assign(site=X.site == "u"), BY_NAME),
    "sparse": (lambda X: sparse.csr_array(X[["a"]].to_numpy()), Ridge()),
    "gaps": (
        lambda X: X[["a"]].where(X.a < 1).to_numpy(),
        HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=2),
    ),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_frames_sparse_rows_gaps_and_weights_reach_a_method_that_takes_them(kind, tmp_path):
    X, y = table(np.random.default_rng(0))
    X, model, weights = INPUTS[kind][0](X), INPUTS[kind][1], np.arange(1.0, 21)
    weighed = {} if model is BY_NAME else {"sample_weight": weights}
    sweep = Sweep({"rows": Sample(X[:20], y[:20], X[20:], y[20:], **weighed)}, {"mine": model}, 2, 3)
    expected = clone(model).fit(X[:20], y[:20], **weighed).predict(X[20:])
    for _ in range(2):
        np.testing.assert_allclose(
            run(sweep, tmp_path).selected.mse, np.mean((expected - y[20:]) ** 2), rtol=1e-6
        )
    np.testing.assert_allclose(sweep.refit(tmp_path, "rows", "mine").predict(X[20:]), expected, rtol=1e-6)


def test_a_method_written_for_arrays_gets_a_frame_of_numbers_as_one(tmp_path):
    X, y = table(np.random.default_rng(0))
    sweep = Sweep(
        {"rows": Sample(X[["a"]][:20], y[:20], X[["a"]][20:], y[20:])}, {"mine": Positional()}, 1, 3
    )
    assert run(sweep, tmp_path).selected.mse.item() == pytest.approx(np.mean(X.site[20:] == "u"))


def test_the_selected_model_is_refitted_unless_the_sweep_has_changed(tmp_path):
    stored = run(small(), tmp_path).store.predictions()["prediction"][2].as_py()
    model = small().refit(tmp_path, "sine", "SVR", 2)
    np.testing.assert_allclose(model.predict(small().sample("sine", 2).X_test), stored, atol=1e-5)
    for edited in (small(seed=1), small(methods={"SVR": svr(epsilon=0.5)})):
        with pytest.raises(SweepError, match="no longer gives the stored predictions"):
            edited.refit(tmp_path, "sine", "SVR", 2)
    with pytest.raises(SweepError, match="no selected model"):
        small().refit(tmp_path, "sine", "SVR", 3)
    with pytest.raises(SweepError, match="replications 0 to 2"):
        small().sample("sine", 3)


def test_functions_may_be_annotated_with_types_that_were_never_imported(tmp_path):
    def scaled(rng: Generator, factor: Number) -> Sample:  # noqa: F821
        sample = rows(rng)
        return Sample(sample.X, sample.y * factor, sample.X_test, sample.y_test * factor)

    def worst(y: Array, prediction: Array) -> float:  # noqa: F821
        return np.abs(y - prediction).max()

    sweep = Sweep(
        family("rows", scaled, factor=[1, 2]),
        {"line": GridCV(Ridge(), {"alpha": [1, 9]})},
        1,
        3,
        scoring=worst,
    )
    assert len(run(sweep, tmp_path).selected.dropna(subset="cv_loss")) == 2
