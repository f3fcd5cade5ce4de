import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ssrmodels.core.kernels import KERNELS, Kernel
from tests.ssrmodels.references import gram


@given(
    st.sampled_from(KERNELS[:-1]), st.integers(1, 40), st.sampled_from([1, 7, 513, 1100]), st.integers(1, 3)
)
def test_matrices_and_products_match_scikit_learn(name, features, rows, functions):
    rng = np.random.default_rng(features)
    A, B, coef = (
        rng.normal(size=(9, features)),
        rng.normal(size=(rows, features)),
        rng.normal(size=(functions, 9)),
    )
    coef[:, 3] = 0
    kernel, expected = Kernel(name, 2.0 * features), gram(A, B, name, 2.0 * features)
    assert_allclose(kernel(A, B), expected, atol=1e-12)
    assert_allclose(kernel.expand(coef, A, np.asfortranarray(B)), coef @ expected, atol=1e-11)
    assert_allclose(kernel.diagonal(A), gram(A, A, name, 2.0 * features).diagonal())


def test_the_exponential_is_right_to_rounding():
    squared = np.concatenate([[0, 1e-300], np.geomspace(1e-12, 99, 100_000)])
    assert_allclose(Kernel().of_distances(squared.copy()), np.exp(-squared), rtol=1e-15)


@pytest.mark.parametrize("far", [101.0, 1e4, 1e300, np.inf])
def test_far_rows_have_a_kernel_of_zero(far):
    assert Kernel().of_distances(np.array([far])) == 0
