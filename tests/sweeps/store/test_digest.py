import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sweeps.store.digest import differing, digest, same

TABLES = st.tuples(
    st.integers(0, 999),
    st.sampled_from([2, 30, 20_000]),
    st.sampled_from([0, 1, -1e6, 2e9]),
    st.integers(-12, 12),
)


def table(seed, rows, offset, power):
    rng = np.random.default_rng(seed)
    return rng, (offset + rng.normal(size=(rows, 3))) * 10.0**power


@given(TABLES)
def test_the_last_bits_do_not_count(case):
    rng, X = table(*case)
    assert same(digest(X=X), digest(X=X * (1 + rng.integers(-2, 3, X.shape) * 2.0**-52)))


@given(TABLES)
def test_one_value_counts_however_far_from_the_origin(case):
    rng, X = table(*case)
    step = 0.1 * 10.0 ** case[-1]
    moved, gapped = X.copy(), X.copy()
    moved[rng.integers(len(X)), 1] += step
    gapped[-1, 0] = np.nan
    for other in (moved, gapped, X + step, 2 * X, X[::-1], X[:, ::-1], X[:, :2], X[1:]):
        assert differing(digest(X=X, y=None), digest(X=other, y=None)) == ["X"]


def test_frames_count_by_their_values_and_sparse_rows_by_their_places():
    X = np.eye(3)
    assert same(digest(X=X), digest(X=pd.DataFrame(X, columns=list("abc"))))
    assert not same(*(digest(X=pd.DataFrame(X).assign(site=list(sites))) for sites in ("uuv", "uvv")))
    assert not same(*(digest(X=sparse.csr_array(each)) for each in (X, X[::-1])))


def test_the_digest_never_changes():
    """Stored results can be extended only while this holds."""
    np.testing.assert_allclose(
        digest(X=np.array([[1.0, 2], [np.nan, 5]]), y=None)[:3], [-22.258758951503317, 0, np.nan], 1e-13
    )
