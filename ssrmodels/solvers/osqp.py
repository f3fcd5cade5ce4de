"""Solve problems with OSQP, in rounds, until the optimality check is met.

A round gives OSQP the rows in doubt: the free ones, and the pinned ones nearest to release. Setting OSQP up takes
longer than a small fit, so it gets several problems at once, as the blocks of one. Each block belongs to a run of
cells, and moves on to its next cell as soon as it passes.

ADMM converges quickly if its step ρ is small on free rows and large on pinned ones. OSQP has one ρ, so each row's
bound is scaled by the root of the ρ that it should have. The gap widens for as long as no row changes sides.
"""

from dataclasses import dataclass, fields

import numpy as np
import osqp
from scipy import sparse

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.kernels import Gram
from ssrmodels.solvers.optimality import KKT_LIMIT, check
from ssrmodels.solvers.table import Problems, Table

# OSQP factors a dense matrix as a sparse one, so its time grows steeply with the rows that it is given.
_MOST_ROWS, _MOST_CONFIRMED = 1500, 300
_ENTRIES_AT_ONCE = 1 << 21
# A problem that outlasts its short rounds gets long ones, alone, in which OSQP chooses ρ.
_SHORT_ROUNDS, _LONG_ROUNDS = 20, 12
_SETTINGS = {
    "eps_abs": 1e-9,
    "eps_rel": 0,
    "eps_prim_inf": 1e-30,
    "eps_dual_inf": 1e-30,
    "check_dualgap": False,
    "check_termination": 10,
    "adaptive_rho_interval": 50,  # By default it is taken from the clock, and results would not repeat.
    "scaling": 0,
    "sigma": 1e-12,
    "alpha": 1.4,
    "polishing": False,  # It writes to standard output, whatever `verbose` says.
    "verbose": False,
}
_OWN_RHO = 0.1


@dataclass(eq=False)
class _Runs:
    """Where some runs of cells stand, with an entry for each.

    `beta` is OSQP's iterate on its bounds, `stray` how far off them it really is, and `made` whether OSQP gave it.
    `sharpness` divides the free rows' ρ. `capped` says whether the last solution had a row at a cap.
    """

    line: Integers
    cell: Integers
    stop: Integers
    rounds: Integers
    beta: Floats
    stray: Floats
    multipliers: Floats
    sharpness: Floats
    made: Flags
    capped: Flags

    def __getitem__(self, chosen: Flags | slice) -> _Runs:
        return _Runs(*(getattr(self, field.name)[chosen] for field in fields(self)))


def solve(Q: Floats | Gram, table: Table, beta: Floats, guess: Floats, only: Flags | None = None) -> Flags:
    """Write OSQP's solutions into `beta` and `guess`, and return for which problems it found one that passes.

    With `only`, it solves those problems, each from the start that `beta` and `guess` hold.
    """
    (lines, cells, n), solved = beta.shape, np.zeros(beta.shape[:2], dtype=bool)
    if only is None:
        pieces = max(1, min(4000 // (n * lines), cells // 3))
        edges = np.arange(pieces + 1) * cells // pieces
        line, cell, stop = (
            np.arange(lines).repeat(pieces),
            np.tile(edges[:-1], lines),
            np.tile(edges[1:], lines),
        )
    else:
        line, cell = np.nonzero(only)
        stop = cell + 1
    start, (made, capped) = beta[line, cell], np.zeros((2, len(line)), dtype=bool)
    runs = _Runs(
        line, cell, stop, 0 * line, start, 0 * start, guess[line, cell], np.ones(len(line)), made, capped
    )
    step = 1 if isinstance(Q, Gram) else max(1, _ENTRIES_AT_ONCE // n**2)
    for first in range(0, len(line), step):
        _finish(Q, table, runs[first : first + step], beta, guess, solved)
    return solved


def _finish(Q: Floats | Gram, table: Table, runs: _Runs, beta: Floats, guess: Floats, solved: Flags) -> None:
    short = _SHORT_ROUNDS + beta.shape[2] // 25
    while len(runs.line):
        problems, own = table.problems(runs.line, runs.cell), _matrices(Q, runs.line)
        found = check(problems.table(), own, runs.beta[:, None], runs.multipliers[:, None])
        # A neighbour's solution that already passes needs no round.
        passed = runs.made & (found.kkt[:, 0] <= np.where(runs.rounds < 8, KKT_LIMIT / 50, KKT_LIMIT))
        done = passed | (runs.rounds >= short + _LONG_ROUNDS)
        if done.any():
            at = runs.line[passed], runs.cell[passed]
            beta[at], guess[at], solved[at] = runs.beta[passed], runs.multipliers[passed], True
            runs.capped = np.where(
                done, ((runs.beta != 0) & ~problems.free(runs.beta)).any(axis=1), runs.capped
            )
            runs.cell, runs.rounds[done] = runs.cell + done, 0
            runs.beta[done & ~passed], runs.made[done & ~passed] = 0, False
            runs = runs[runs.cell < runs.stop]
            continue
        if (fresh := runs.rounds == 0).any():
            if (carried := fresh & runs.made).any():
                runs.beta[carried] = _carried(problems, runs)[carried]
                found = check(problems.table(), own, runs.beta[:, None], runs.multipliers[:, None])
            runs.multipliers[fresh] = np.hstack([found.intercept, found.tube])[fresh]
            runs.stray[fresh], runs.sharpness[fresh] = 0, 1
        slow = int(runs.rounds.argmax())
        chosen = slice(slow, slow + 1) if (long := runs.rounds[slow] >= short) else slice(None)
        if long:
            problems, own = (
                table.problems(runs.line[chosen], runs.cell[chosen]),
                _matrices(Q, runs.line[chosen]),
            )
        _round(own, problems, runs[chosen], found.product[chosen, 0], long)


def _matrices(Q: Floats | Gram, lines: Integers) -> Floats | Gram:
    return Q if isinstance(Q, Gram) or len(Q) == 1 else Q[lines]


def _carried(problems: Problems, runs: _Runs) -> Floats:
    """The last solutions, scaled to be feasible here. One that had a row at a cap grows until it has one again."""
    beta, caps = runs.beta, np.where(runs.beta > 0, problems.upper, problems.lower)
    with np.errstate(all="ignore"):
        ratios = np.hstack(
            [np.where(beta != 0, caps / beta, np.inf), problems.budget / abs(beta).sum(1)[:, None]]
        )
    most = np.fmin.reduce(ratios, axis=1, keepdims=True)
    ratio = np.where(runs.capped[:, None] & (most < np.inf), most, np.fmin(most, 1))
    return np.clip(beta * ratio, problems.lower, problems.upper)


def _round(Q: Floats | Gram, problems: Problems, runs: _Runs, product: Floats, long: bool) -> None:
    """One call of OSQP, which updates `runs` in place. A row's variable is x = |β| ≥ 0, on one side of zero."""
    beta, spread, free = runs.beta, problems.spread(), problems.free(runs.beta)
    gains = problems.gains(beta, product + (runs.stray[:, None] @ Q).reshape(beta.shape), runs.multipliers)
    gain = gains.max(axis=0)
    violators = np.count_nonzero(~free & (gain > KKT_LIMIT / 100 * spread)) // len(beta)
    joining = 8 + (2 * violators if long else min(violators, 8 + violators // 3 + free.sum() // len(beta)))
    most = _MOST_ROWS if runs.made.any() or violators else _MOST_CONFIRMED
    chosen = problems.worth_moving(beta, gains, most, min(int(joining), most))
    chosen[:, 0] |= ~chosen.any(axis=1)
    at = block, _ = np.nonzero(chosen)
    sign = np.where(np.where(beta == 0, gains[0] >= gains[1], beta > 0)[at], 1.0, -1.0)
    cap = np.where(sign > 0, problems.upper[at], -problems.lower[at])

    # In these units OSQP's residuals are those of the optimality check, or finer if the box is tiny.
    d = Q.diagonal().max() if isinstance(Q, Gram) else Q.diagonal(axis1=1, axis2=2).max(axis=1)[:, None]
    box = (problems.upper - problems.lower).max(axis=1, keepdims=True)
    unit = np.minimum(spread / np.where(d > 0, d, 1), np.where(box > 0, box, np.inf))
    x, top, scale = sign * beta[at] / unit[block, 0], cap / unit[block, 0], spread[block, 0]
    P = _objective(Q, at, sign * np.sqrt(unit / spread)[block, 0])
    curve = P @ x + P.T @ x - P.diagonal() * x
    q = (problems.epsilon[block, 0] - sign * (problems.z - product)[at]) / scale - curve
    rest = np.where(chosen, 0, beta)
    sums = np.hstack(
        [problems.total - rest.sum(axis=1)[:, None], problems.budget - abs(rest).sum(axis=1)[:, None]]
    )
    high = np.where([problems.balanced, True], sums / unit, np.inf)
    low = np.where([problems.balanced, False], high, -np.inf)

    held, sharpness = ~free[at] & (gain[at] <= 0) & (cap > 0), runs.sharpness
    if long:
        rho, rho_sums = np.ones(len(x)), np.ones_like(sums)
    else:
        usual = 1 / np.maximum(top, 0.3)
        rho = usual * np.where(held, 100 * np.sqrt(sharpness[block]), 1 / sharpness[block])
        mean = np.bincount(block, usual) / np.bincount(block)
        rho_sums = np.stack([mean, mean * np.where(runs.multipliers[:, 1] > 0, 100, 1 / sharpness)], axis=1)
    roots = np.sqrt(np.append(rho, rho_sums))
    y = np.append(np.where(held, np.where(x > 0, -gain[at], gain[at]) / scale, 0), runs.multipliers / spread)
    iterations = int(np.clip(2e9 / len(x) ** 2, 500, 20_000)) if long else 40
    first_rho = {"rho": _OWN_RHO * 0.03 ** (runs.rounds[0] % 3)} if long else {}
    runs.rounds += 1
    # An object is never reused: an invalid update is ignored, and one NaN spoils all its later solves.
    model, bounds = (
        osqp.OSQP(algebra="builtin"),
        (np.append(0 * x, low) * roots, np.append(top, high) * roots),
    )
    try:
        A = _constraints(block, sign, roots)
        model.setup(P, q, A, *bounds, max_iter=iterations, adaptive_rho=long, **first_rho, **_SETTINGS)
    except osqp.OSQPException:
        return
    model.warm_start(x=x, y=y / roots)
    result = model.solve(raise_error=False)
    x, y = result.x, result.y * roots
    if not np.abs(np.append(x, y)).max() < 1e25:
        runs.rounds[:] += 0 if long else _SHORT_ROUNDS
        return

    # OSQP leaves variables a little to either side of their bounds. Its multipliers say which are on them.
    pushed = x + y[: len(x)] / (rho * (1 if long else _OWN_RHO))
    inside = np.clip(x * unit[block, 0], 0, cap)
    before = beta[at]
    beta[at] = sign * np.where(pushed <= 1e-12 * top, 0, np.where(pushed >= top * (1 - 1e-12), cap, inside))
    runs.stray[:], runs.made[:] = 0, True
    runs.stray[at] = sign * x * unit[block, 0] - beta[at]
    runs.multipliers[:] = np.maximum(y[len(x) :].reshape(-1, 2) * spread, [-np.inf, 0])
    changed = ((before == 0) != (beta[at] == 0)) | ((abs(before) == cap) != (abs(beta[at]) == cap))
    sharpness[:] = np.clip(sharpness * np.where(np.bincount(block, changed) > 0, 0.1, 100), 1, 1e8)


def _objective(Q: Floats | Gram, at: tuple[Integers, ...], factor: Floats) -> sparse.csc_matrix:
    """The upper triangle of the matrix with a block for each problem's rows, scaled by `factor` on both sides."""
    block, row = at
    if isinstance(Q, Gram):
        Q, row = Q.block(row)[None], np.arange(len(row))
    first = np.searchsorted(block, block)
    heights = np.arange(len(block)) - first + 1
    ends = heights.cumsum()
    i = np.arange(ends[-1]) - (ends - heights - first).repeat(heights)
    origin = (np.minimum(block, len(Q) - 1) * Q.shape[1] + row) * Q.shape[1]
    values = Q.take(origin.repeat(heights) + row[i]) * factor[i] * factor.repeat(heights)
    return sparse.csc_matrix((values, i, np.append(0, ends)), shape=(len(block), len(block)))


def _constraints(block: Integers, sign: Floats, roots: Floats) -> sparse.csc_matrix:
    """The identity, above each problem's signs for its equality and ones for its budget. `roots` scale the rows."""
    size = len(block)
    rows = np.stack([np.arange(size), size + 2 * block, size + 2 * block + 1], axis=1)
    values = roots[rows]
    values[:, 1] *= sign
    return sparse.csc_matrix(
        (values.ravel(), rows.ravel(), 3 * np.arange(size + 1)), shape=(len(roots), size)
    )
