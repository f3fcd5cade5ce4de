"""Solve a `Dual`, and check every solution. This is the only entrance to the solvers."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Flags, Floats
from ssrmodels.core.dual import Dual
from ssrmodels.core.kernels import Gram
from ssrmodels.solvers import working_set
from ssrmodels.solvers.optimality import KKT_LIMIT, Optimality, check
from ssrmodels.solvers.path import walk
from ssrmodels.solvers.table import Table

SOLVERS = ("auto", "osqp")


@dataclass(frozen=True, eq=False)
class Solution(Optimality):
    """For each (line, cell) of a table: the check's verdict, β, and whether that is a solution which OSQP returned.

    `errors` says why, for each problem whose residual is above the limit.
    """

    beta: Floats
    by_osqp: Flags
    errors: dict[tuple[int, int], str]


def solve(
    dual: Dual, solver: str = "auto", start: tuple[Floats, Floats] | None = None, present: Any = 1.0
) -> Solution:
    """Solve every problem of the table. `present`, of shape (lines, 1, n), multiplies the bounds.

    With "auto" the active-set method goes first, and OSQP takes over what it leaves unsolved. `start` is a solution
    (β, (intercept, tube)) of a single problem, for OSQP to make again. Where OSQP fails to, that solution stands.
    """
    table = Table.of(dual, present)
    Q = dual.Q if isinstance(dual.Q, Gram) else np.array(dual.Q, dtype=float, order="C", copy=None, ndmin=3)
    if solver == "osqp":
        lines, cells, n = table.shape
        shape = lines if isinstance(Q, Gram) else max(lines, len(Q)), cells
        beta, guess = np.zeros((*shape, n)), np.zeros((*shape, 2))
        if start is not None:
            beta[0, 0], guess[0, 0] = start
        by_osqp = _by_osqp(Q, table, beta, guess)
        if start is None:
            beta[~by_osqp] = np.nan
    else:
        writable = Q if isinstance(Q, Gram) or Q.flags.writeable else Q.copy()
        beta, guess = (
            working_set.solve(writable, table) if isinstance(writable, Gram) else walk(writable, table)
        )
        by_osqp = np.zeros(beta.shape[:2], dtype=bool)
    verdict = check(table, Q, beta, guess)
    if verdict.kkt.max() <= KKT_LIMIT:
        return Solution(**vars(verdict), beta=beta, by_osqp=by_osqp, errors={})

    unsolved, hopeless = ~(verdict.kkt <= KKT_LIMIT), ~np.isfinite(verdict.kkt)
    floor = np.zeros(unsolved.shape)
    floor[unsolved] = _rounding_floor(Q, table, beta, unsolved)
    if solver == "auto":
        beta[hopeless], guess[hopeless] = 0, 0
        by_osqp = _by_osqp(Q, table, beta, guess, unsolved & (floor < 10 * KKT_LIMIT))
        verdict = check(table, Q, beta, guess)
    errors = {}
    for line, cell in np.argwhere(~(verdict.kkt <= KKT_LIMIT)):
        cause = "the solver ran out of steps; lower the penalty" + " or use solver='auto'" * (
            solver != "auto"
        )
        if not floor[line, cell] < KKT_LIMIT / 100:
            cause = "the kernel's values times the penalty are too large for rounding; scale the features"
        errors[line, cell] = f"no fit reached an optimality residual of {KKT_LIMIT:g}: {cause}"
    return Solution(**vars(verdict), beta=beta, by_osqp=by_osqp, errors=errors)


def _by_osqp(*arguments: Any) -> Flags:
    # Most fits never need it, and it is slow to import.
    return import_module("ssrmodels.solvers.osqp").solve(*arguments)


def _rounding_floor(Q: Floats | Gram, table: Table, beta: Floats, chosen: Flags) -> Floats:
    """The residual that rounding alone leaves. Where no β was found, the caps stand in for it."""
    problems = table.problems(*np.nonzero(chosen))
    d = (Q.diagonal() if isinstance(Q, Gram) else Q.diagonal(axis1=1, axis2=2)).max()
    size = np.nansum(np.abs(beta[chosen]), axis=1)
    return 1e-16 * d * np.where(size > 0, size, problems.upper.max(axis=1)) / problems.spread()[:, 0]
