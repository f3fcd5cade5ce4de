"""What a sweep stores is what the method gives."""

import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor, StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from ssrmodels import S3VR, SVR, GridAverageCV, GridCV, NuTWSVR
from ssrmodels.core.labels import fit_on
from ssrmodels.search import as_search, settings
from tests.ssrmodels.samples import wave

X, y = wave()
X_NEW, HIDDEN = wave(6, seed=1)[0], wave(labels=18)[1]
GRID = {"C": [0.5, 8], "sigma2": [0.1, 1]}


def evaluated(method, y=y, X_test=X_NEW, seed=0, **options):
    return as_search(method, 3, seed).evaluate(X, y, X_test, **options)


class Vandal(Ridge):
    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        X[:], y[:] = 0, 0
        return self

    def predict(self, X):
        found, X[:] = super().predict(X), 0
        return found


@pytest.mark.parametrize("kind", [GridCV, GridAverageCV])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: (model, {"alpha": [0.1, 1]}),
        lambda model: (
            Pipeline([("s", StandardScaler(copy=type(model) is Ridge)), ("m", model)]),
            {"m__alpha": [0.1, 1]},
        ),
        lambda model: (S3VR(pilot=model), {"C1": [1, 8], "pilot__alpha": [0.1, 1]}),
    ],
)
def test_code_that_writes_to_its_inputs_gets_its_own(kind, wrap):
    tidy, rough, rows = kind(*wrap(Ridge()), cv=3), kind(*wrap(Vandal()), cv=3), X_NEW.copy()
    assert_allclose(evaluated(rough, HIDDEN, rows).predictions, evaluated(tidy, HIDDEN).predictions)
    assert_allclose(rough.fit(X, HIDDEN).predict(rows), tidy.fit(X, HIDDEN).predict(X_NEW))
    assert_allclose(rough.cv_results_["cv_mse"], tidy.cv_results_["cv_mse"])
    assert_array_equal(rows, X_NEW)
    assert_array_equal(X, wave()[0])


FOREST = RandomForestRegressor(2)


@pytest.mark.parametrize(
    "method",
    [
        GridCV(Pipeline([("m", Ridge())]), {"m": [FOREST]}),
        GridCV(Ridge(), {"alpha": [1]}, cv=ms.KFold(2, shuffle=True)),
        S3VR(pilot=GridCV(Pipeline([("m", Ridge())]), {"m": [FOREST]}, cv=2)),
        ms.GridSearchCV(Pipeline([("m", Ridge())]), [{"m": [FOREST]}], cv=ms.ShuffleSplit(1)),
        VotingRegressor([("forest", FOREST)]),
    ],
)
def test_one_seed_gives_one_result(method):
    before = pickle.dumps(method)
    first, again, other = (evaluated(method, HIDDEN, seed=seed).cv["mse"] for seed in (1, 1, 2))
    assert first == again != other
    assert pickle.dumps(method) == before
    assert len({as_search(method, 3, seed).stored_grid().points([0])[0] for seed in (1, 2)}) == 1


class Clipped(GridCV):
    @functools.wraps(GridCV.predict)
    def predict(self, X):
        return np.clip(super().predict(X), 0, 2)


class Doubled:
    def fit(self, X, y):
        return super().fit(X, 2 * y)


class Mixed(Doubled, GridAverageCV):
    pass


class Renamed(GridCV):
    pass


@pytest.mark.parametrize("kind", [Clipped, Mixed])
def test_a_subclass_that_changes_a_search_is_one_cell(kind):
    direct = kind(SVR(), GRID, cv=3).fit(X, y).predict(X_NEW)
    assert_allclose(evaluated(kind(SVR(), GRID), strict=True).predictions, [direct])
    assert len(evaluated(Renamed(SVR(), GRID)).cells) == 4


def test_a_frozen_estimator_is_used_as_fitted():
    fitted = GridCV(FOREST, {"max_depth": [2]}, cv=2, random_state=None).fit(X[:10], y[:10])
    assert_allclose(evaluated(FrozenEstimator(fitted), strict=True).predictions, [fitted.predict(X_NEW)])
    assert fitted.random_state is None


class Groupless(S3VR):
    def fit(self, X, y):
        return super().fit(X, y)


NEIGHBOURS = KNeighborsRegressor(), {"n_neighbors": [1, 12]}
GROUPS = np.arange(60) // 3


@pytest.mark.parametrize(
    "method",
    [
        TransformedTargetRegressor(GridCV(*NEIGHBOURS, cv=3)),
        make_pipeline(StandardScaler(), TransformedTargetRegressor(GridCV(*NEIGHBOURS, cv=3))),
        ms.GridSearchCV(*NEIGHBOURS, scoring="neg_mean_squared_error"),
        make_pipeline(ms.GridSearchCV(*NEIGHBOURS, cv=ms.GroupKFold(3), scoring="neg_mean_squared_error")),
        StackingRegressor([("near", KNeighborsRegressor(1))], cv=3),
        S3VR(C1=1e-6, C2=100, sigma2=0.1, pilot=TransformedTargetRegressor(GridCV(*NEIGHBOURS, cv=3))),
    ],
)
def test_groups_reach_an_inner_search(method):
    # Each group is one row three times, with noise for a label. Only a search that splits groups trusts a neighbour.
    rng = np.random.default_rng(3)
    order = rng.permutation(60)
    features, labels = rng.normal(size=(20, 2))[GROUPS[order]], rng.normal(size=20)[GROUPS[order]]
    features, labels = np.vstack([features, features]), np.append(labels, [np.nan] * 60)
    fitted = fit_on(clone(method), features, labels, np.append(GROUPS[order], range(20, 80)))
    assert fitted.predict(features).std() < 0.5 * np.nanstd(labels)


@pytest.mark.parametrize(
    ("method", "groups", "message"),
    [
        (Groupless(), GROUPS[:30], "groups cannot reach the Groupless"),
        (BaggingRegressor(GridCV(SVR())), GROUPS[:30], "cannot reach the GridCV inside BaggingRegressor"),
        (
            VotingRegressor([("a", ms.GridSearchCV(*NEIGHBOURS))]),
            GROUPS[:30],
            "cannot reach the GridSearchCV",
        ),
        (
            make_pipeline(ms.GridSearchCV(S3VR(), {"C1": [1]}, scoring="r2")),
            None,
            "would score the unlabelled rows",
        ),
        (
            S3VR(pilot=ms.GridSearchCV(S3VR(), {"C1": [1]}, scoring="r2")),
            None,
            "would score the unlabelled rows",
        ),
    ],
)
def test_a_search_that_would_tune_wrongly_is_refused(method, groups, message):
    with pytest.raises(ValueError, match=message):
        as_search(method, 3, 0).check(X, HIDDEN, groups)


@pytest.mark.filterwarnings("ignore")
def test_an_inner_search_without_a_score_fails():
    method = ms.GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=ms.LeaveOneOut())
    assert "scored every candidate as NaN" in evaluated(method, wave(labels=6)[1]).error[0]


class Fragile(Ridge):
    def predict(self, X):
        if self.alpha < 1 and X.max() > 100:
            raise ArithmeticError("far")
        return np.where(X[:, 0] < -100 * self.alpha, np.inf, super().predict(X))


@pytest.mark.parametrize("far", [1e3, -50.0, np.nan])
@pytest.mark.parametrize("model", [Fragile(), SVR()])
def test_the_test_rows_have_no_say(model, far):
    search = GridCV(model, {"C" if isinstance(model, SVR) else "alpha": [0.01, 100]})
    usual, found = evaluated(search), evaluated(search, X_test=np.full((1, 2), far))
    assert_array_equal(found.cv["mse"], usual.cv["mse"])
    assert (list(found.finalists), list(found.error)) == (list(usual.finalists), [None, None])
    assert [text is None for text in found.test_error] == np.isfinite(found.predictions[:, 0]).tolist()
    assert isinstance(model, SVR) or found.test_error[0]


def test_our_model_inside_a_wrapper_reports_its_solver_and_residual():
    found = evaluated(GridCV(make_pipeline(StandardScaler(), NuTWSVR()), {"nutwsvr__C1": [0.01, 1]}))
    assert sorted(found.solver) == ["active-set", "osqp"]
    assert (found.kkt < 1e-6).all()
    assert all(each.lower is not None for each in found.finalists.values())
    for method in TransformedTargetRegressor(SVR()), make_pipeline(GridCV(SVR(), GRID, cv=2, scale=True)):
        found = evaluated(method)
        assert (found.solver[0], found.kkt[0] < 1e-6, found.n_support[0] > 0) == ("active-set", True, True)


def test_earlier_steps_are_fitted_once_for_each_split_and_setting():
    calls = []

    class Counted(StandardScaler):
        def fit(self, X, y=None):
            calls.append(self.with_std)
            return super().fit(X)

    grid = {"s__with_std": [True, False], "m__C": [1, 8], "m__sigma2": [0.1, 1]}
    evaluated(GridCV(Pipeline([("s", Counted()), ("m", SVR())]), grid))
    assert sorted(calls) == [False] * 4 + [True] * 4


def test_a_step_that_fails_spoils_only_its_cells():
    model = Pipeline([("f", FunctionTransformer()), ("m", SVR())])
    found = evaluated(GridCV(model, {"f__func": [np.exp, np.linalg.inv], "m__C": [1, 8]}))
    assert sorted(str(text)[:11] for text in found.error) == ["LinAlgError"] * 2 + ["None"] * 2


class Described(SVR):
    def fit_columns(self):
        return {"largest": np.abs(self.dual_coef_).max()}


@pytest.mark.parametrize(
    "method",
    [
        GridCV(Described(), {"C": [0.01, 0.02]}),
        GridCV(TransformedTargetRegressor(Described()), {"regressor__C": [0.01, 0.02]}),
    ],
)
def test_a_users_model_fills_columns(method):
    assert_allclose(evaluated(method).learned["largest"], [0.01, 0.02])


def test_one_cell_can_do_without_folds():
    found = evaluated(GridCV(SVR(), {"C": [2]}, cv=[]), strict=True)
    assert_allclose(found.predictions, [SVR(C=2).fit(X, y).predict(X_NEW)], atol=1e-6)
    assert (list(found.finalists), np.isnan(found.cv["mse"][0])) == ([0], True)


@pytest.mark.parametrize("kind", [GridCV, GridAverageCV])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (SVR(), {"C": [0.1, 1, 8]}),
        (S3VR(), {"C1": [1, 8], "sigma2": [0.1, 1]}),
        (S3VR(pilot=GridCV(SVR(), GRID, cv=3)), {"C1": [1, 8]}),
        (Pipeline([("s", StandardScaler()), ("m", SVR())]), [{"m__C": [1, 8]}, {"m": [FOREST, Fragile()]}]),
    ],
)
def test_more_cores_change_nothing(kind, model, grid):
    one, two = (kind(model, grid, cv=3, n_jobs=n_jobs).fit(X, HIDDEN) for n_jobs in (None, 2))
    assert_allclose(two.cv_results_["cv_mse"], one.cv_results_["cv_mse"], rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(two)).predict(X_NEW), one.predict(X_NEW), atol=1e-7)


def test_settings_name_what_shapes_the_cells():
    def of(method, **options):
        return settings(as_search(method, 3, 7, **options))

    secret = "not for the manifest"
    pilot = make_pipeline(FunctionTransformer(lambda X: X + len(secret)), FOREST)
    found = of(GridCV(S3VR(C1=2, epsilon=0.5, pilot=pilot), {"C1": [1, 2]}))
    assert found.items() >= {"cv": 3, "epsilon": 0.5, "pilot__functiontransformer__func": "<lambda>"}.items()
    assert not {"C1", "pilot__randomforestregressor__random_state"} & found.keys()
    assert secret not in str(found)
    assert of(GridCV(SVR(), GRID), scoring="mae") == of(GridCV(SVR(), GRID | {"C": [3]}))
    for method in S3VR(), GridAverageCV(SVR()), make_pipeline(GridCV(SVR())):
        assert of(method, scoring="mae") != of(method)
    assert len({str(of(make_pipeline(GridCV(FOREST, {"max_features": [value]})))) for value in (1, 1.0)}) == 2
