"""Other libraries' solvers, called as directly as they allow, on one thread and at their default tolerances."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.svm import _libsvm

_libsvm.set_verbosity_wrap(0)
_CACHE_MB = 2000
_EPSILON_SVR, _NU_SVR = 3, 4
_UNWEIGHTED = np.empty(0)


def rbf(A: np.ndarray, B: np.ndarray, sigma2: float) -> np.ndarray:
    return np.exp(cdist(A, B, "sqeuclidean") / -sigma2)


def libsvm_on_matrix(
    K: np.ndarray, y: np.ndarray, C: float, nu: float = 0, weight: np.ndarray = _UNWEIGHTED
) -> tuple[np.ndarray, np.ndarray, float]:
    """The support, its coefficients and the intercept, with no estimator around the call. ε is 0.1."""
    kind = _NU_SVR if nu else _EPSILON_SVR
    fit = _libsvm.fit(K, y, kind, "precomputed", C=C, nu=nu, sample_weight=weight, cache_size=_CACHE_MB)
    return fit[0], fit[3][0], fit[4][0]


def libsvm(
    X: np.ndarray, y: np.ndarray, sigma2: float, C: float, nu: float = 0, weight: np.ndarray = _UNWEIGHTED
) -> Any:
    kind = _NU_SVR if nu else _EPSILON_SVR
    return _libsvm.fit(
        X, y, kind, "rbf", gamma=1 / sigma2, C=C, nu=nu, sample_weight=weight, cache_size=_CACHE_MB
    )


def onedal(X: np.ndarray, y: np.ndarray, sigma2: float, C: float, nu: float = 0, weight: Any = None) -> Any:
    import daal4py
    from onedal import svm

    daal4py.daalinit(1)
    options = {"C": C, "gamma": 1 / sigma2, "cache_size": _CACHE_MB}
    return (svm.NuSVR(nu=nu, **options) if nu else svm.SVR(**options)).fit(X, y, weight)


def on_features() -> dict[str, Callable[..., Any]]:
    """The peers that compute their own kernel. oneDAL installs on x86 alone."""
    return {"libsvm": libsvm} | ({"oneDAL": onedal} if find_spec("onedal") else {})
