import numpy as np
import pytest
from numpy.testing import assert_allclose

from ssrmodels import S3VR, SVR, GridCV, LapSVR, NuSVR
from ssrmodels.search import nested
from ssrmodels.search.nested import shared_grid
from tests.ssrmodels.samples import wave

GRID = {"C": [0.25, 1, 16], "sigma2": [0.06, 0.5, 4]}


@pytest.mark.parametrize("scale", [False, "target"])
@pytest.mark.parametrize("model", [SVR(), NuSVR(nu=0.37)])
@pytest.mark.parametrize("grouped", [False, True])
def test_tuning_all_folds_at_once_equals_a_search_in_each(model, scale, grouped, monkeypatch):
    X, y = wave(50, labels=23)
    pilot, groups = GridCV(model, GRID, cv=11, scale=scale), np.arange(50) // 2 if grouped else None
    search = GridCV(S3VR(pilot=pilot), {"C1": [1, 16], "C2": [4]}, cv=4)
    assert shared_grid(pilot)
    together = search.fit(X, 7 * y, groups).cv_results_["cv_mse"]
    monkeypatch.setattr(nested, "shared_grid", lambda _: None)
    assert_allclose(together, search.fit(X, 7 * y, groups).cv_results_["cv_mse"], rtol=1e-7)


@pytest.mark.parametrize(
    "pilot", [GridCV(SVR(), GRID, scale=True), GridCV(SVR(), {"C": [1]}), GridCV(LapSVR(), GRID), SVR()]
)
def test_a_kernel_that_follows_the_rows_is_not_shared(pilot):
    assert not shared_grid(pilot)
