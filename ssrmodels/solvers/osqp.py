"""Solve a problem with OSQP, then again on the rows still in doubt, until the optimality check is met."""

import numpy as np
import osqp
from scipy import sparse

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.dual import Problem
from ssrmodels.solvers.optimality import KKT_LIMIT, check_one

# OSQP factors a dense matrix as a sparse one, so its time grows steeply with the rows it is given.
MOST_ROWS = 3000
_MOST_CONFIRMED = 300
_ROUNDS = 12


def solve(problem: Problem, start: tuple[Floats, Floats] | None = None) -> tuple[Floats, Floats]:
    """Return β and its (intercept, tube): the best that OSQP found, which the caller must still check.

    `start` is such a pair from another solver. OSQP then makes the fit on its free rows and on the pinned
    rows nearest to release.
    """
    beta, multipliers = start or (np.zeros(len(problem.z)), np.array([np.median(problem.z), 0.0]))
    product = beta @ problem.Q
    scale = problem.spread
    best, least = (beta, multipliers), np.inf
    for attempt in range(_ROUNDS):
        beta = beta.copy()
        gains = problem.gains(beta, product, multipliers)
        if start is None and attempt == 0 and len(beta) <= MOST_ROWS:
            rows = np.flatnonzero(problem.upper > problem.lower)
            allowed = np.ones((2, len(rows)), dtype=bool)
        else:
            most = _MOST_CONFIRMED if start and attempt == 0 else MOST_ROWS // 2
            violators = int((gains > KKT_LIMIT * scale).sum())
            rows = problem.worth_moving(beta, gains, most, min(8 + 2 * violators, most))
            rising = np.where(beta == 0, gains[0] >= gains[1], beta > 0)[rows]
            allowed = np.stack([rising, ~rising])
        if not len(rows):  # Every bound is zero.
            return beta, multipliers
        part = problem.on(rows, beta, product)
        beta[rows], multipliers = _fit(part, allowed, beta[rows], multipliers, scale, attempt)
        product = beta @ problem.Q
        kkt = check_one(problem, beta, product, multipliers).kkt.item()
        if not np.isfinite(kkt):
            break
        if kkt < least:
            best, least = (beta, multipliers), kkt
        if kkt <= KKT_LIMIT / (50 if attempt < 3 else 1):
            break
    return best


def _fit(
    problem: Problem, allowed: np.ndarray, beta: Floats, multipliers: Floats, scale: float, attempt: int
) -> tuple[Floats, Floats]:
    """One OSQP solve, with a variable x ≥ 0 for each sign that `allowed` (2, n) lets a row take."""
    assert isinstance(problem.Q, np.ndarray)
    caps = np.stack([problem.upper, -problem.lower])
    side, rows = np.nonzero(allowed & (caps > 0))
    signs, size = np.where(side, -1.0, 1.0), len(rows)
    # In these units OSQP's absolute residuals are those of the optimality check, or finer if the box is tiny.
    unit = min(scale / (problem.Q.diagonal().max() or 1.0), caps.max())
    P = problem.Q[np.ix_(rows, rows)] * np.outer(signs, signs * unit / scale)
    q = (problem.epsilon - signs * problem.z[rows]) / scale
    top = caps[side, rows] / unit
    total = (-np.inf, np.inf) if problem.total is None else (problem.total / unit,) * 2
    x = np.maximum(signs * beta[rows], 0) / unit
    sums = multipliers * [problem.total is not None, problem.budget < np.inf] / scale

    # An object is never reused: an invalid update is ignored, and one NaN spoils all its later solves.
    model = osqp.OSQP(algebra="builtin")
    model.setup(
        _upper_triangle(P),
        q,
        _constraints(signs),
        np.concatenate([np.zeros(size), [total[0], -np.inf]]),
        np.concatenate([top, [total[1], problem.budget / unit]]),
        eps_abs=1e-9 if beta.any() else 1e-6,
        eps_rel=0,
        eps_prim_inf=1e-14,
        eps_dual_inf=1e-14,
        check_dualgap=False,
        check_termination=5,
        max_iter=int(np.clip(2e9 / size**2, 500, 20_000)),
        # By default rho adapts at an interval taken from the clock, and results would not repeat.
        adaptive_rho_interval=50,
        rho=0.1 * 0.03 ** (attempt % 3),
        scaling=0,
        sigma=1e-9,
        polishing=False,  # It writes to standard output, whatever `verbose` says.
        verbose=False,
    )
    model.warm_start(x=x, y=np.concatenate([-(P @ x + q + signs * sums[0] + sums[1]) * beta.any(), sums]))
    result = model.solve(raise_error=False)
    # OSQP leaves variables a little to either side of their bounds. Its multipliers say which are on them.
    x, y = result.x, result.y[:size]
    at_zero = x + y <= np.minimum(2e-9, 1e-6 * top)
    value = np.where(at_zero, 0, np.where(x + y >= top - 1e-11, caps[side, rows], x * unit))
    value = np.clip(value, 0, caps[side, rows])
    return np.bincount(rows, signs * value, len(beta)).astype(float), result.y[size:] * scale


def _upper_triangle(P: Floats) -> sparse.csc_matrix:
    columns, rows = np.tril_indices(len(P))
    return _by_columns(P[rows, columns], rows, np.arange(1, len(P) + 1), len(P))


def _constraints(signs: Floats) -> sparse.csc_matrix:
    """The identity, above a row of signs for the equality and a row of ones for the budget."""
    size = len(signs)
    values, rows = np.ones((size, 3)), np.empty((size, 3), dtype=np.intp)
    values[:, 1], rows[:, 0], rows[:, 1:] = signs, np.arange(size), (size, size + 1)
    return _by_columns(values.ravel(), rows.ravel(), np.full(size, 3), size + 2)


def _by_columns(values: Floats, rows: Integers, counts: Integers, height: int) -> sparse.csc_matrix:
    return sparse.csc_matrix((values, rows, np.append(0, counts.cumsum())), shape=(height, len(counts)))
