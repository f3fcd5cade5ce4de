"""Solve a `Dual`, and check every solution. This is the only entrance to the solvers."""

from dataclasses import dataclass

import numpy as np

from ssrmodels.core.arrays import Flags, Floats
from ssrmodels.core.dual import Dual, Problem, Table
from ssrmodels.core.kernels import Gram
from ssrmodels.solvers import working_set
from ssrmodels.solvers.optimality import KKT_LIMIT, check
from ssrmodels.solvers.path import walk

SOLVERS = ("auto", "osqp")


@dataclass(frozen=True, eq=False)
class Solution:
    """For each (line, cell) of a table: β, Qβ, the two multipliers, and the optimality residual.

    `errors` says why, for each problem whose residual is above the limit.
    """

    beta: Floats
    product: Floats
    intercept: Floats
    tube: Floats
    kkt: Floats
    by_osqp: Flags
    errors: dict[tuple[int, int], str]


def solve(
    dual: Dual, solver: str = "auto", start: tuple[Floats, Floats] | None = None, present: Flags | None = None
) -> Solution:
    """Solve every problem of the table.

    With "auto" the active-set method goes first, and OSQP takes over what it leaves unsolved. `start` gives
    OSQP a warm (β, (intercept, tube)) for a single problem.
    """
    table = Table.of(dual, present)
    Q = dual.Q if isinstance(dual.Q, Gram) else np.array(dual.Q, dtype=float, order="C", copy=None, ndmin=3)
    if solver == "auto" and isinstance(Q, np.ndarray):
        beta, guess = walk(Q if Q.flags.writeable else Q.copy(), table)
    else:
        beta, guess = _one_by_one(table, Q, solver, start)
    solution = _judge(table, Q, beta, guess, np.full(beta.shape[:2], solver == "osqp"))
    if solution.kkt.max() <= KKT_LIMIT:
        return solution

    for line, cell in np.argwhere(~(solution.kkt <= KKT_LIMIT)):
        problem = table.problem(Q, line, cell)
        if solver == "auto" and _rounding_floor(problem, beta[line, cell]) < 10 * KKT_LIMIT:
            warm = (beta[line, cell], guess[line, cell]) if np.isfinite(solution.kkt[line, cell]) else None
            beta[line, cell], guess[line, cell] = _by_osqp(problem, warm)
            solution.by_osqp[line, cell] = True
    solution = _judge(table, Q, beta, guess, solution.by_osqp)
    for line, cell in np.argwhere(~(solution.kkt <= KKT_LIMIT)):
        floor = _rounding_floor(table.problem(Q, line, cell), beta[line, cell])
        cause = "the solver ran out of steps; lower the penalty" + " or use solver='auto'" * (
            solver != "auto"
        )
        if not floor < KKT_LIMIT / 100:
            cause = "the kernel's values times the penalty are too large for rounding; scale the features"
        solution.errors[line, cell] = f"no fit reached an optimality residual of {KKT_LIMIT:g}: {cause}"
    return solution


def _one_by_one(
    table: Table, Q: Floats | Gram, solver: str, start: tuple[Floats, Floats] | None
) -> tuple[Floats, Floats]:
    lines, cells, n = table.shape
    lines = lines if isinstance(Q, Gram) else max(lines, len(Q))
    beta, guess = np.empty((lines, cells, n)), np.empty((lines, cells, 2))
    for line, cell in np.ndindex(lines, cells):
        problem = table.problem(Q, line, cell)
        if solver == "osqp":
            beta[line, cell], guess[line, cell] = _by_osqp(problem, start)
        elif cell == 0:
            beta[line, cell], guess[line, cell] = working_set.solve(problem)
        else:
            near = working_set.shrunk_into(problem, beta[line, cell - 1], table.problem(Q, line, cell - 1))
            beta[line, cell], guess[line, cell] = working_set.solve(problem, near)
    return beta, guess


def _by_osqp(problem: Problem, start: tuple[Floats, Floats] | None) -> tuple[Floats, Floats]:
    # Most fits never need it, and it is slow to import.
    from ssrmodels.solvers import osqp

    return osqp.solve(problem, start)


def _judge(table: Table, Q: Floats | Gram, beta: Floats, guess: Floats, by_osqp: Flags) -> Solution:
    """Compute Qβ afresh, on the whole problem, and run the optimality check on it."""
    if isinstance(Q, Gram):
        product, diagonal = beta @ Q, Q.diagonal()[None]
    else:
        product = (beta.reshape(len(Q), -1, beta.shape[2]) @ Q).reshape(beta.shape)
        diagonal = Q.diagonal(axis1=1, axis2=2).copy()
    verdict = check(table, diagonal, beta, product, guess)
    return Solution(beta, product, verdict.intercept, verdict.tube, verdict.kkt, by_osqp, {})


def _rounding_floor(problem: Problem, beta: Floats) -> float:
    return 1e-16 * problem.Q.diagonal().max() * np.nansum(np.abs(beta)) / problem.spread
