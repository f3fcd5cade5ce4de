import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from ssrmodels import S3VR, SVR, GridAverageCV, GridCV, RandomCV
from ssrmodels.search import as_search
from tests.ssrmodels.samples import wave
from tests.ssrmodels.search.loops import cell_errors, splits_of

X, y = wave()
KERNELS = [
    {"kernel": ["linear"], "C": [1, 4]},
    {"C": [0.5, 4], "sigma2": [0.1, 1]},
    {"sigma2": [1], "C": [4]},
    {},
]
PIPELINE = Pipeline([("s", StandardScaler()), ("m", SVR())])
STEPS = [
    {"m": [SVR()], "m__C": [1, 8], "s": [StandardScaler(), "passthrough"]},
    {"m": [Ridge()], "m__alpha": [0.1, 1]},
    {"m": [Pipeline([("t", StandardScaler()), ("svr", SVR())])], "m__svr__C": [1, 8]},
]


def cells_of(search):
    grid = search.grid()
    return [grid.values_at(cell) for cell in range(grid.size)]


def points_of(search):
    return search.grid().points(np.arange(search.grid().size))


@pytest.mark.parametrize("kind", [GridCV, GridAverageCV])
@pytest.mark.parametrize(("model", "grids", "size"), [(SVR(sigma2=0.5), KERNELS, 7), (PIPELINE, STEPS, 8)])
def test_a_list_of_grids_has_each_of_their_cells_once(kind, model, grids, size):
    search = kind(model, grids, cv=3).fit(X, y)
    assert len(pd.DataFrame(search.cv_results_)) == size
    assert {frozenset(cell) for cell in cells_of(search)} == {
        frozenset(cell) for cell in ParameterGrid(grids)
    }
    assert_allclose(search.cv_results_["cv_mse"], cell_errors(search, X, y, splits_of(search.folds_)), 1e-6)


def test_a_cell_keeps_its_point_and_its_place_as_a_list_grows():
    few, more = (points_of(GridCV(SVR(), grids)) for grids in (KERNELS[1], KERNELS[::-1]))
    assert_array_equal(more[np.isin(more, few)], few)
    grid = GridCV(SVR(), KERNELS).grid()
    assert_array_equal(grid.cells(np.append(more, 5)), [*range(7), -1])
    assert [path.cells.tolist() for path in grid.paths(np.arange(7))] == [
        np.flatnonzero(grid.path_of(np.arange(7)) == number).tolist() for number in range(4)
    ]


def test_one_feature_is_not_all_of_them():
    grid = {"max_features": [1.0, 1, 1], "n_estimators": [2]}
    search = GridCV(RandomForestRegressor(), grid, cv=2).fit(X, y)
    assert list(map(repr, search.cv_results_["max_features"])) == ["1.0", "1"]
    assert len(set(points_of(search))) == len(set(search.cv_results_["cv_mse"])) == 2
    assert GridCV(SVR(), {"C": [1, 1.0]}).grid().size == 1


def test_a_semi_supervised_value_gets_the_unlabelled_rows():
    hidden, model = wave(labels=15)[1], S3VR(C2=4, pilot=Ridge())
    both = GridCV(PIPELINE, {"m": [SVR(), model]}, cv=3).fit(X, hidden).cv_results_["cv_mse"]
    alone = [
        GridCV(Pipeline([PIPELINE.steps[0], ("m", m)]), {"m__C1" if m is model else "m__C": [1]}, cv=3)
        for m in (model, SVR())
    ]
    assert_allclose(both, [search.fit(X, hidden).cv_results_["cv_mse"][0] for search in alone])


def test_a_supervised_cell_among_semi_supervised_ones_is_refitted_as_it_was_evaluated():
    hidden = wave(labels=15)[1]
    search = GridCV(Pipeline([("m", SVR())]), {"m": [SVR(), S3VR(pilot=Ridge())]}, cv=3, scale=True)
    refitted = [search.refit(cell, X, hidden).predict(X) for cell in range(2)]
    assert_allclose(search.evaluate(X, hidden, X).predictions, refitted, atol=1e-6)


class Terse(Ridge):
    def get_params(self, deep=True):
        return {"alpha": self.alpha} if self.alpha != 1 else {}

    def set_params(self, **values):
        vars(self).update(values)
        return self


def test_a_library_may_list_only_the_parameters_that_were_set():
    assert GridCV(Terse(), {"alpha": [0.01, 1e6]}, cv=3).fit(X, y).best_params_ == {"alpha": 0.01}
    with pytest.raises(ValueError, match="no Terse parameter 'alfa'"):
        GridCV(Terse(), {"alfa": [2]}).grid()


def distributions(library):
    if library == "scipy":
        return {"C": stats.loguniform(0.1, 100), "degree": stats.randint(1, 4), "sigma2": [0.1, 1]}
    if library == "new scipy":
        return [{"C": stats.Uniform(a=0.1, b=100)}, {"C": stats.gamma(3, 0.1), "kernel": ["linear"]}]
    from ray import tune

    return {"C": tune.loguniform(0.1, 100), "degree": tune.randint(1, 4), "sigma2": tune.choice([0.1, 1])}


@pytest.mark.parametrize("library", ["scipy", "new scipy", "tune"])
def test_more_draws_keep_the_earlier_ones(library):
    few, more = (RandomCV(SVR(sigma2=0.5), distributions(library), n_iter=n, cv=3) for n in (6, 150))
    assert len(set(points_of(more))) == 150
    assert_array_equal(points_of(more)[np.isin(points_of(more), points_of(few))], points_of(few))
    assert all(0.1 <= cell["C"] <= 100 for cell in cells_of(more))
    assert_allclose(few.fit(X, y).cv_results_["cv_mse"], cell_errors(few, X, y, splits_of(few.folds_)), 1e-6)
    assert cells_of(few) != cells_of(RandomCV(SVR(), distributions(library), 6, random_state=1))


def test_draws_follow_their_distribution():
    drawn = [cell["C"] for cell in cells_of(RandomCV(SVR(), {"C": stats.loguniform(0.1, 100)}, 500))]
    assert stats.kstest(drawn, stats.loguniform(0.1, 100).cdf).pvalue > 0.01


def test_lists_are_drawn_without_repeats_in_whatever_order_they_were_typed():
    up, down = ({"C": list(range(1, 11))[::step], "sigma2": [1, 2]} for step in (1, -1))
    assert cells_of(RandomCV(SVR(), up, 19)) == cells_of(RandomCV(SVR(), down, 19))
    assert [RandomCV(SVR(), up, n).grid().size for n in (19, 20, 99)] == [19, 20, 20]


@pytest.mark.parametrize("random_state", [None, 3, np.random.RandomState(0)])
def test_every_replication_has_the_same_draws(random_state):
    search = RandomCV(SVR(), distributions("scipy"), 5, random_state=random_state)
    assert cells_of(as_search(search, 3, seed=1)) == cells_of(as_search(search, 3, seed=2))


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (GridCV(SVR(), [{"C": [1]}, 3]), "list of such dicts"),
        (GridCV(SVR(), {"C": stats.uniform()}), "RandomCV draws"),
        (GridCV(SVR(), {"kernel": ["rbf", "precomputed"]}), "changes what X is"),
        (GridCV(PIPELINE, {"m": [SVR(), Ridge()], "m__C": [1]}), "no Pipeline parameter 'm__C'"),
        (GridCV(PIPELINE, {"m__gamma": [0.5]}), r"m__sigma2=\[2\]"),
        (GridCV(Ridge(), {"alpha": [type("A", (), {})(), type("A", (), {})()]}), "two values called A"),
        (GridCV(SVR(), {name: range(1, 300) for name in ("C", "epsilon", "sigma2")}), "the limit is"),
        (RandomCV(SVR(), {"C": stats.norm()}), "C must be a finite number above 0"),
        (RandomCV(SVR(), {"c": stats.uniform()}), "no SVR parameter 'c'"),
        (RandomCV(SVR(), {"C": [1]}, n_iter=0), "n_iter must be"),
    ],
)
def test_bad_candidates_are_refused_by_name(search, message):
    with pytest.raises(ValueError, match=message):
        search.grid()
