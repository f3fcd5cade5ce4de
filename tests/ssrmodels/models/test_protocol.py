"""What users of scikit-learn expect of any estimator."""

import inspect
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ssrmodels
from ssrmodels import S3VR, SVR, TSVR, EpsilonTSVR, GridAverageCV, GridCV, NuSVR, NuTWSVR, is_semi_supervised
from tests.ssrmodels.samples import wave

MODELS = [SVR(), NuSVR(), S3VR(pilot=Ridge()), NuTWSVR(), EpsilonTSVR(), TSVR()]
SEARCHES = [search(SVR(), {"C": [1, 8]}, cv=3, scale=True) for search in (GridCV, GridAverageCV)]


def name(estimator):
    return type(estimator).__name__


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [*MODELS, S3VR(), *SEARCHES], ids=name)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert sum(each["status"] == "passed" for each in results) > 40


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_a_dataframe_in_a_pipeline_in_a_search(model):
    X, y = wave(80, labels=50)
    frame = pd.DataFrame(X, columns=["a", "b"])
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    key = f"{pipeline.steps[-1][0]}__sigma2"
    order = np.random.default_rng(0).permutation(80)
    search = GridSearchCV(pipeline, {key: [1e-4, 4.0]}, cv=3, error_score="raise")
    search.fit(frame.iloc[order], pd.Series(y[order], dtype="Float64"))
    assert search.best_params_ == {key: 4.0}
    scaled = StandardScaler().fit_transform(X)
    assert_allclose(
        search.predict(frame), clone(model).set_params(sigma2=4.0).fit(scaled, y).predict(scaled), atol=1e-7
    )
    assert is_semi_supervised(search) == isinstance(model, S3VR)


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_every_parameter_changes_some_fit(model):
    X, y = wave(60, labels=30)
    model = clone(model).set_params(kernel="poly")
    before = model.fit(X, y).predict(X)
    changes = {"kernel": "rbf", "degree": 2, "sigma2": 3.0, "C2": 2.0**-6, "C4": 2.0**-6}
    for parameter in set(model.parameters) - {"solver"}:
        after = clone(model).set_params(**{parameter: changes.get(parameter, 0.4)}).fit(X, y).predict(X)
        assert np.abs(after - before).max() > 1e-6, parameter


@pytest.mark.parametrize("model", [*MODELS, *SEARCHES], ids=name)
def test_a_fit_owns_its_data_and_survives_pickling(model):
    X, y = wave(40, labels=30)
    given = X.copy()
    before = (model := clone(model).fit(given, y)).predict(X)
    given[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), before)
    assert model.score(X, y) == pytest.approx(model.score(X[:30], y[:30]))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVR(C=0), "C must be a finite number above 0, not 0"),
        (SVR(epsilon=-1.0), "epsilon must be a finite number of at least 0"),
        (SVR(sigma2=np.nan), "sigma2 must be"),
        (SVR(kernel="RBF"), "kernel must be one of 'rbf', 'laplacian', .*, or a function"),
        (SVR(solver="smo"), "solver must be one of 'auto', 'osqp'"),
        (NuSVR(nu=1.5), "nu must be a finite number above 0 and at most 1"),
        (NuTWSVR(C4="1"), "C4 must be"),
    ],
)
def test_a_value_out_of_range_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*wave())


def test_each_docstring_lists_its_parameters():
    kinds = [kind for public in ssrmodels.__all__ if hasattr(kind := getattr(ssrmodels, public), "fit")]
    missing = [
        f"{kind.__name__}.{parameter}"
        for kind in kinds
        for parameter in (inspect.signature(kind).parameters if inspect.isfunction(kind.__init__) else ())
        if not re.search(rf"(?m)^ *(\w+, )*{parameter}(, \w+)* ?: \S", kind.__doc__ or "")
    ]
    assert len(kinds) > 12
    assert missing == []


@pytest.mark.parametrize("model", [*MODELS, *SEARCHES], ids=name)
def test_a_masked_target_is_no_label_and_a_masked_feature_is_refused(model):
    X, y = wave(40, labels=30)
    masked = np.ma.masked_equal(np.nan_to_num(y, nan=-999), -999)
    fitted = clone(model).fit(np.ma.array(X), masked)
    assert_allclose(fitted.predict(X), clone(model).fit(X, y).predict(X))
    assert fitted.score(X, masked) == fitted.score(X, y)
    with pytest.raises(ValueError, match="masked"):
        fitted.predict(np.ma.masked_less(X, 0.1))
    with pytest.raises(ValueError, match="masked"):
        fitted.fit(np.ma.masked_less(X, 0.1), y)


@pytest.mark.parametrize("model", [SVR(), *SEARCHES], ids=name)
def test_sparse_rows_give_the_dense_fit_unless_too_large(model):
    X, y = wave(40, labels=30)
    rows = sparse.csr_array(X)
    assert_allclose(clone(model).fit(rows, y).predict(rows), clone(model).fit(X, y).predict(X))
    with pytest.raises(ValueError, match="Making sparse features dense needs"):
        clone(model).fit(sparse.csr_array((40, 2**40)), y)


def test_bad_targets_are_named():
    X, y = wave()
    with pytest.raises(ValueError, match="no labels"):
        SVR().fit(X, y * np.nan)
    y[7] = np.inf
    with pytest.raises(ValueError, match="infinity, first in row 7"):
        SVR().fit(X, y)


def test_past_its_limit_a_model_refuses_with_the_memory_it_would_need():
    with pytest.raises(ValueError, match=r"NuTWSVR takes at most 12,000 rows. These 100,000 would need \d+"):
        NuTWSVR().fit(*wave(100_000))
