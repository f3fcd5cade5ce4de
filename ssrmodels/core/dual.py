"""The one optimisation problem that every support vector model here reduces to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.jit import inner
from ssrmodels.core.kernels import Gram
from ssrmodels.core.lanes import bare, smaller


@dataclass(frozen=True, eq=False)
class Dual:
    """minimise ½ β'Qβ - z'β + epsilon Σ|β_i|   subject to   lower ≤ β ≤ upper,  Σβ = total,  Σ|β_i| ≤ budget

    Q is positive semi-definite, and the bounds are finite with lower ≤ 0 ≤ upper. `total=None` drops the
    equality. The equality's multiplier is the intercept b; the budget's is a tube width that adds to epsilon.

    One `Dual` can state a table of problems. The vectors broadcast to shape (lines, cells, n), and `epsilon`
    and `budget` to (lines, cells, 1). Q has shape (n, n), or (lines, n, n) to give each line its own.
    """

    Q: Floats | Gram
    z: Floats
    lower: Floats | float
    upper: Floats | float
    epsilon: Floats | float = 0.0
    budget: Floats | float = np.inf
    total: float | None = 0.0


class Table(NamedTuple):
    """A `Dual`'s terms other than Q, as compiled code reads them. An axis of length 1 is shared.

    `present` has shape (lines, 1, n), and multiplies the bounds: 0 takes a row out of a line, whatever they say.
    """

    z: Floats
    lower: Floats
    upper: Floats
    present: Floats
    epsilon: Floats
    budget: Floats
    balanced: bool
    total: float

    @classmethod
    def of(cls, dual: Dual, present: Flags | None = None) -> "Table":
        n = dual.z.shape[-1]
        vectors = _cube(dual.z, n), _cube(dual.lower, n), _cube(dual.upper, n)
        present = np.ones((1, 1, n)) if present is None else _cube(present, n)
        numbers = _cube(dual.epsilon, 1), _cube(dual.budget, 1)
        return cls(*vectors, present, *numbers, dual.total is not None, float(dual.total or 0))

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast(*self[:6]).shape

    def problem(self, Q: Floats | Gram, line: int, cell: int) -> "Problem":
        z, lower, upper, present, epsilon, budget = (entry(term, line, cell) for term in self[:6])
        lower, upper = lower * present, upper * present
        matrix = Q[line % len(Q)] if isinstance(Q, np.ndarray) else Q
        return Problem(matrix, z, lower, upper, epsilon[0], budget[0], self.total if self.balanced else None)


@dataclass(frozen=True, eq=False)
class Problem(Dual):
    """A single problem, with every vector written out."""

    lower: Floats
    upper: Floats
    epsilon: float
    budget: float

    @property
    def spread(self) -> float:
        """The size of the targets, to which solvers scale their tolerances."""
        z = self.z[self.upper > self.lower]
        return (max(z.std(), 1e-6 * abs(z.mean())) if len(z) else 0.0) or 1.0

    def gains(self, beta: Floats, product: Floats, multipliers: Floats) -> Floats:
        """How fast raising (row 0) or lowering (row 1) each β_i lowers the objective, at this (b, tube).

        At the optimum no gain is positive, and the pinned rows nearest to release have the largest.
        """
        r, tube = self.z - product - multipliers[0], self.epsilon + multipliers[1]
        up = np.where(beta < self.upper, r - np.where(beta >= 0, tube, -tube), -np.inf)
        down = np.where(beta > self.lower, -r - np.where(beta <= 0, tube, -tube), -np.inf)
        return np.stack([up, down])

    def free(self, beta: Floats) -> Flags:
        return (beta != 0) & (self.lower < beta) & (beta < self.upper)

    def worth_moving(self, beta: Floats, gains: Floats, most_free: int, most_pinned: int) -> Integers:
        """The free rows, and the pinned rows with the largest gains in each direction."""
        free = self.free(beta)
        chosen = [_largest(np.where(free, gains.max(axis=0), -np.inf), most_free)]
        for gain in np.where(free, -np.inf, gains):
            chosen.append(_largest(gain, most_pinned // 2))
            # Under a budget, rows at zero and rows at a cap trade against different partners.
            chosen += [_largest(np.where(kind, gain, -np.inf), 2) for kind in (beta == 0, beta != 0)]
        return np.unique(np.concatenate(chosen))

    def on(self, rows: Integers, beta: Floats, product: Floats) -> "Problem":
        """The problem in `rows` alone, with the other multipliers held at `beta`. `product` is Qβ."""
        Q = self.Q.block(rows) if isinstance(self.Q, Gram) else self.Q[np.ix_(rows, rows)]
        own = beta[rows]
        return Problem(
            Q,
            self.z[rows] - product[rows] + Q @ own,
            self.lower[rows],
            self.upper[rows],
            self.epsilon,
            max(0.0, self.budget - np.abs(beta).sum() + np.abs(own).sum()),
            None if self.total is None else self.total - beta.sum() + own.sum(),
        )


@inner
def entry(term: Floats, line: int, cell: int) -> Floats:
    """One problem's vector, from a term of shape (1 or lines, 1 or cells, length)."""
    return bare(term[smaller(line, term.shape[0] - 1), smaller(cell, term.shape[1] - 1)])


def _largest(values: Floats, most: int) -> Integers:
    rows = np.flatnonzero(values > -np.inf)
    return rows if len(rows) <= most else rows[np.argpartition(values[rows], -most)[-most:]]


def _cube(term: Any, width: int) -> Floats:
    cube = np.array(term, dtype=float, order="C", copy=None, ndmin=3)
    if cube.shape[2] != width:
        cube = np.broadcast_to(cube, (*cube.shape[:2], width))
    return cube if cube.flags.writeable else cube.copy()
