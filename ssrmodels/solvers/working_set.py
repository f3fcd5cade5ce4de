"""Solve a problem whose matrix is too large to hold, as a sequence of small dense ones.

Each round takes the free rows and the worst violators, solves for those, and computes the kernel only between
the rows that moved and all the others. The last round finds no violator, so the solution is exact.
"""

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.dual import Problem, Table
from ssrmodels.solvers.path import TOLERANCE, walk

# With more free rows than this, a round moves only the worst of them.
MOST_FREE = 10_000
_JOINING = 600


def solve(problem: Problem, start: Floats | None = None) -> tuple[Floats, Floats]:
    """Return β and its (intercept, tube). `start` is a feasible point, such as a neighbour's solution."""
    targets = problem.z[problem.upper > problem.lower]
    scale, d = problem.spread, problem.Q.diagonal().max()
    beta = np.zeros(len(problem.z)) if start is None else start.copy()
    product = beta @ problem.Q
    multipliers = np.array([0.0 if problem.total is None else np.median(targets), 0.0])
    for attempt in range(200 + len(beta) // 50):
        gains = problem.gains(beta, product, multipliers)
        worst = gains.max()
        if attempt and not worst > 2 * max(TOLERANCE * scale, 1e-16 * d * np.abs(beta).sum()):
            break
        free = problem.free(beta)
        joining = max(_JOINING, int(free.sum()) // 2)
        rows = problem.worth_moving(beta, gains, MOST_FREE, joining)
        part = problem.on(rows, beta, product)
        # While many violators wait outside, an exact answer for these rows would be wasted.
        waiting = np.count_nonzero(gains[:, ~free] > TOLERANCE * scale) > joining // 2
        assert isinstance(part.Q, np.ndarray)
        found, guess = walk(part.Q[None], Table.of(part), beta[rows], scale, 0.1 * worst if waiting else 0.0)
        change = np.zeros(len(beta))
        change[rows] = found[0, 0] - beta[rows]
        beta[rows], multipliers = found[0, 0], guess[0, 0]
        product += change @ problem.Q
    return beta, multipliers


def shrunk_into(problem: Problem, beta: Floats, previous: Problem) -> Floats:
    """The solution of a neighbouring problem, scaled with the caps and made feasible for this one."""
    old, new = previous.upper - previous.lower, problem.upper - problem.lower
    ratio = np.divide(new, old, out=np.zeros(len(old)), where=old > 0)
    start = np.clip(beta * ratio, problem.lower, problem.upper)
    parts = np.stack([np.maximum(start, 0), np.minimum(start, 0)])
    sizes = np.abs(parts.sum(axis=1))
    if problem.total is None:
        return start * min(1.0, problem.budget / (sizes.sum() or 1.0))
    # Whole rows are dropped, so that those at a cap stay there.
    kept = min(*sizes, problem.budget / 2)
    return (
        np.sign(parts) * np.clip(kept - np.abs(parts).cumsum(axis=1) + np.abs(parts), 0, np.abs(parts))
    ).sum(0)
