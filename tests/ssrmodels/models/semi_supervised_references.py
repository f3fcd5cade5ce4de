"""The six further semi-supervised models, written naively from their definitions. Nothing here is ssrmodels'."""

import numpy as np
from scipy.sparse.csgraph import laplacian
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.neighbors import KNeighborsRegressor, kneighbors_graph


def features(X, X_new, kernel, sigma2):
    """Explicit features of both sets of rows, whose inner products with the first are the kernel's."""
    both = np.vstack([X, X_new])
    if kernel == "linear":
        return X, X_new
    K = rbf_kernel(both, gamma=1 / sigma2) if kernel == "rbf" else polynomial_kernel(both, gamma=1 / sigma2)
    values, vectors = np.linalg.eigh(K)
    return np.vsplit(vectors[:, values > 1e-13] * np.sqrt(values[values > 1e-13]), [len(X)])


def roughness(X, F, graph_weight, n_neighbors):
    """R with w'Rw = |w|² + graph_weight Σ_edges (f_i - f_j)², for f = Fw."""
    edges = kneighbors_graph(X, n_neighbors).toarray()
    return np.eye(F.shape[1]) + graph_weight * F.T @ laplacian(np.maximum(edges, edges.T)) @ F


def laprls(X, y, X_new, C, graph_weight, n_neighbors, kernel, sigma2):
    F, F_new = features(X, X_new, kernel, sigma2)
    known, mean = ~np.isnan(y), np.nanmean(y)
    normal = roughness(X, F, graph_weight, n_neighbors) + C * F[known].T @ F[known]
    return F_new @ np.linalg.solve(normal, C * F[known].T @ (y[known] - mean)) + mean


def lapsvr(X, y, X_new, C, graph_weight, n_neighbors, kernel, sigma2, epsilon=0.1):
    import cvxpy as cp

    F, F_new = features(X, X_new, kernel, sigma2)
    known, root = ~np.isnan(y), np.linalg.cholesky(roughness(X, F, graph_weight, n_neighbors))
    w, b = cp.Variable(F.shape[1]), cp.Variable()
    loss = cp.sum(cp.pos(cp.abs(y[known] - F[known] @ w - b) - epsilon))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(root.T @ w) / 2 + C * loss))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    # The best intercepts are the medians of the tube's edges.
    residuals = y[known] - F[known] @ w.value
    return F_new @ w.value + np.median([residuals - epsilon, residuals + epsilon])


def _filled(X, y, pilot, C1, C2):
    known = ~np.isnan(y)
    return np.where(known, y, pilot.fit(X[known], y[known]).predict(X)), np.where(known, C1, C2)


def s3lssvr(X, y, X_new, pilot, C1, C2, kernel, sigma2):
    z, penalty = _filled(X, y, pilot, C1, C2)
    G, G_new = (np.column_stack([F, np.ones(len(F))]) for F in features(X, X_new, kernel, sigma2))
    ridge = np.diag([1.0] * (G.shape[1] - 1) + [0.0])
    return G_new @ np.linalg.solve(ridge + G.T * penalty @ G, G.T * penalty @ z)


def s3krr(X, y, X_new, pilot, C1, C2, kernel, sigma2):
    z, penalty = _filled(X, y, pilot, C1, C2)
    ridge = KernelRidge(kernel=kernel, gamma=1 / sigma2).fit(X, z - np.nanmean(y), sample_weight=penalty)
    return ridge.predict(X_new) + np.nanmean(y)


def sskr(X, y, X_new, sigma2, unlabeled_weight):
    """Apply the formula to the unlabelled rows until it changes nothing."""
    known = ~np.isnan(y)
    W, W_new = (rbf_kernel(A, X, gamma=1 / sigma2) * np.where(known, 1, unlabeled_weight) for A in (X, X_new))
    step = np.where(known[:, None], np.eye(len(X)), W / W.sum(axis=1, keepdims=True))
    f = np.linalg.matrix_power(step, 1 << 20) @ np.nan_to_num(y)
    return W_new @ f / W_new.sum(axis=1)


def naive_coreg(X, y, X_new, k=3, pool_size=100, rounds=100, seed=0):
    """Refit scikit-learn's neighbours for every candidate."""

    def learner(j, rows, labels):
        return KNeighborsRegressor(k, p=(2, 5)[j]).fit(X[rows], labels)

    known = np.flatnonzero(~np.isnan(y))
    waiting = list(np.random.RandomState(seed).permutation(np.flatnonzero(np.isnan(y))))
    rows, labels = [list(known), list(known)], [list(y[known]), list(y[known])]
    for _ in range(rounds):
        pool, gifts = waiting[:pool_size], []
        for j in (0, 1):
            before, best, most = learner(j, rows[j], labels[j]), None, 0
            for row in pool:
                label, near = before.predict(X[[row]])[0], before.kneighbors(X[[row]])[1][0]
                after = learner(j, [*rows[j], row], [*labels[j], label])
                X_near, y_near = X[np.take(rows[j], near)], np.take(labels[j], near)
                gain = np.sum((y_near - before.predict(X_near)) ** 2 - (y_near - after.predict(X_near)) ** 2)
                if gain > most + 1e-11:
                    best, most = (1 - j, row, label), gain
            if best:
                gifts.append(best)
                pool.remove(best[1])
                waiting.remove(best[1])
        for j, row, label in gifts:
            rows[j].append(row)
            labels[j].append(label)
        if not gifts:
            break
    return np.mean([learner(j, rows[j], labels[j]).predict(X_new) for j in (0, 1)], axis=0)
