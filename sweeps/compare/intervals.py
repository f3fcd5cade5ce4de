"""CV+ prediction intervals (Barber, Candès, Ramdas and Tibshirani, 2021).

Each labelled row i offers the candidates f(x) ± |r_i|, where the model f was picked, tuned and fitted without
row i's fold, and r_i is its error on that row. The bounds are outer quantiles of those candidates.
"""

import numpy as np

LEVEL = 0.9
LEAST_GROUPS = 9  # The least n for which n / (n + 1) reaches LEVEL.
_CANDIDATES_AT_ONCE = 2**21


def cv_plus(
    fold_predictions: np.ndarray, folds: np.ndarray, residuals: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bounds for m new rows, from each fold's predictions (folds, m) and each labelled row's fold and error.

    Every group weighs the same, however many rows it has: repeat scans are not fresh evidence. With too few
    groups no finite bounds keep the promise, and they are NaN.
    """
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    m = fold_predictions.shape[1]
    lower, upper = np.full(m, np.nan), np.full(m, np.nan)
    if len(sizes) < LEAST_GROUPS:
        return lower, upper
    # The new row counts as one more group. The small step keeps rounding from adding a rank.
    level = LEVEL * (len(sizes) + 1) / len(sizes) - 1e-9
    weights = None if sizes.max() == 1 else 1 / sizes[member]
    step = max(1, _CANDIDATES_AT_ONCE // len(residuals))
    for start in range(0, m, step):
        rows = slice(start, start + step)
        centres = fold_predictions[:, rows].T[:, folds]
        for bound, sign in ((lower, -1), (upper, 1)):
            candidates = sign * centres + np.abs(residuals)
            bound[rows] = sign * np.quantile(
                candidates, level, axis=1, method="inverted_cdf", weights=weights
            )
    return lower, upper
