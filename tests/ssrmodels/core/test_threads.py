import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ssrmodels import SVR, GridCV
from tests.ssrmodels.samples import wave


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("model", [SVR(), GridCV(SVR(), {"C": [1]}, cv=2)])
def test_a_small_fit_takes_one_thread_and_gives_the_others_back(model, monkeypatch):
    seen, dual = [], SVR.dual
    monkeypatch.setattr(SVR, "dual", lambda *arguments: seen.append(blas_threads()) or dual(*arguments))
    with threadpool_limits(2):
        before = blas_threads()
        model.fit(*wave(100))
        assert blas_threads() == before
    assert set.union(*seen) == {1}
