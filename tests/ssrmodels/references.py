"""The support vector models' primal problems, solved by Clarabel. Nothing here imports the package."""

import warnings

import cvxpy as cp
import numpy as np
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel


def gram(A, B, kernel="rbf", sigma2=1.0, degree=3):
    if callable(kernel):
        return kernel(A, B)
    if kernel == "laplacian":
        return laplacian_kernel(A, B, gamma=1 / sigma2)
    if kernel == "matern":
        return Matern(sigma2**0.5, nu=degree - 0.5)(A, B)
    if kernel == "linear":
        return A @ B.T
    if kernel == "poly":
        return polynomial_kernel(A, B, degree=degree, gamma=1 / sigma2, coef0=1)
    return rbf_kernel(A, B, gamma=1 / sigma2)


def svr(X, z, caps, epsilon, X_test, **kernel):
    train, test = _features(X, X_test, kernel)
    w, b = cp.Variable(train.shape[1]), cp.Variable()
    _minimise(cp.sum_squares(w) / 2 + caps @ cp.pos(cp.abs(z - train @ w - b) - epsilon))
    return test @ w.value + _midpoint(z - train @ w.value, caps, epsilon)


def nu_svr(X, y, C, nu, X_test, **kernel):
    """Predictions and the tube's width, which are unique unless νn/2 is whole or the width is zero."""
    train, test = _features(X, X_test, kernel)
    w, b, width = cp.Variable(train.shape[1]), cp.Variable(), cp.Variable(nonneg=True)
    loss = nu * len(y) * width + cp.sum(cp.pos(cp.abs(y - train @ w - b) - width))
    _minimise(cp.sum_squares(w) / 2 + C * loss)
    return test @ w.value + b.value, float(width.value)


def twin_side(X, t, s, ridge, cap, X_test, epsilon=0.0, budget=None, **kernel):
    """One function of a twin regressor on `X_test`, and its tube: `epsilon`, or learned at the price `budget`."""
    G, G_test = (
        np.column_stack([A if kernel["kernel"] == "linear" else gram(A, X, **kernel), np.ones(len(A))])
        for A in (X, X_test)
    )
    u, width = cp.Variable(G.shape[1]), cp.Variable(nonneg=True)
    tube = epsilon if budget is None else width
    loss = cap * cp.sum(cp.pos(s * (t - G @ u) - tube)) + (1 if budget is None else budget) * width
    _minimise(ridge * cp.sum_squares(u) / 2 + cp.sum_squares(t - G @ u) / 2 + loss)
    return G_test @ u.value, epsilon if budget is None else float(width.value)


def _features(X, X_test, kernel):
    both = np.vstack([X, X_test])
    values, vectors = np.linalg.eigh(gram(both, both, **kernel))
    kept = values > 1e-15 * values[-1]
    features = vectors[:, kept] * np.sqrt(values[kept])
    return features[: len(X)], features[len(X) :]


def _minimise(objective):
    problem = cp.Problem(cp.Minimize(objective))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # These tolerances are often missed by a little.
        problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12, tol_ktratio=1e-10)
    assert problem.status.startswith("optimal")


def _midpoint(residuals, caps, epsilon):
    """The middle of the interval of intercepts with the least loss, from the slope between each pair of kinks."""
    kinks = np.concatenate([residuals - epsilon, residuals + epsilon])
    order = np.argsort(kinks)
    slope = np.cumsum(np.tile(caps, 2)[order]) - caps.sum()
    flat = 1e-12 * caps.sum()
    return (kinks[order][np.argmax(slope > -flat)] + kinks[order][np.argmax(slope > flat)]) / 2
