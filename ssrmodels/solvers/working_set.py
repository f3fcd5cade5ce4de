"""Solve problems whose matrix is too large to hold, each as a sequence of small dense ones.

Each round takes the free rows and the worst violators, solves for those, and computes the kernel only between
the rows that moved and all the others. The last round finds no violator, so the solution is exact.
"""

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.kernels import Gram
from ssrmodels.solvers.path import TOLERANCE, walk
from ssrmodels.solvers.table import Problems, Table

# With more free rows than this, a round moves only the worst of them.
MOST_FREE = 10_000
_JOINING = 600


def solve(Q: Gram, table: Table) -> tuple[Floats, Floats]:
    """What `walk` returns for a matrix that is held."""
    beta, guess = np.zeros(table.shape), np.empty((*table.shape[:2], 2))
    for line, cell in np.ndindex(beta.shape[:2]):
        problem, own = table.problems([line], [cell]), beta[line, cell : cell + 1]
        if cell:
            own[0] = _shrunk_into(problem, beta[line, cell - 1], table.problems([line], [cell - 1]))
        guess[line, cell] = _improve(Q, problem, own)[0]
    return beta, guess


def _improve(Q: Gram, problem: Problems, beta: Floats) -> Floats:
    """Take a feasible `beta` to the optimum, in place, and return its (intercept, tube)."""
    targets = problem.z[problem.upper > problem.lower]
    scale, d, product = problem.spread().item(), Q.diagonal().max(), beta @ Q
    multipliers = np.array([[np.median(targets) if problem.balanced else 0.0, 0.0]])
    for attempt in range(200 + beta.size // 50):
        gains = problem.gains(beta, product, multipliers)
        worst = gains.max()
        if attempt and not worst > 2 * max(TOLERANCE * scale, 1e-16 * d * np.abs(beta).sum()):
            break
        free = problem.free(beta)
        joining = max(_JOINING, int(free.sum()) // 2)
        rows = np.flatnonzero(problem.worth_moving(beta, gains, MOST_FREE, joining))
        part = problem.on(Q, rows, beta, product)
        # While many violators wait outside, an exact answer for these rows would be wasted.
        waiting = np.count_nonzero(gains[:, ~free] > TOLERANCE * scale) > joining // 2
        assert isinstance(part.Q, np.ndarray)
        found, guess = walk(
            part.Q[None], Table.of(part), beta[0, rows], scale, 0.1 * worst if waiting else 0.0
        )
        change = np.zeros_like(beta)
        change[0, rows] = found[0, 0] - beta[0, rows]
        beta[0, rows], multipliers = found[0, 0], guess[0]
        product += change @ Q
    return multipliers


def _shrunk_into(problem: Problems, beta: Floats, previous: Problems) -> Floats:
    """The solution of a neighbouring problem, scaled with the caps and made feasible for this one."""
    old, new = previous.upper - previous.lower, problem.upper - problem.lower
    ratio = np.divide(new, old, out=np.zeros_like(old), where=old > 0)
    start, budget = np.clip(beta * ratio, problem.lower, problem.upper)[0], problem.budget.item()
    parts = np.stack([np.maximum(start, 0), np.minimum(start, 0)])
    sizes = np.abs(parts)
    if not problem.balanced:
        return start * min(1.0, budget / (sizes.sum() or 1.0))
    # Whole rows are dropped, so that those at a cap stay there.
    kept = min(*sizes.sum(axis=1), budget / 2)
    return (np.sign(parts) * np.clip(kept - sizes.cumsum(axis=1) + sizes, 0, sizes)).sum(axis=0)
