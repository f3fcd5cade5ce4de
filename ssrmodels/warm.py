"""Compile ahead of use."""

import numpy as np

from ssrmodels.core.jit import no_more_python
from ssrmodels.core.kernels import FEW_FEATURES
from ssrmodels.models.svr import SVR


def warm_up() -> None:
    """Fill Numba's cache, so that workers started afterwards load the solver and do not each compile it."""
    no_more_python()
    for features in (1, FEW_FEATURES + 1):
        X = np.arange(3.0 * features).reshape(3, features)
        SVR().fit(X, X[:, 0]).predict(X)
