"""A `Dual` as the solvers read it: a table of problems, and some of those written out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.dual import Dual
from ssrmodels.core.jit import inner
from ssrmodels.core.kernels import Gram
from ssrmodels.core.lanes import bare, smaller


class Table(NamedTuple):
    """A `Dual`'s terms other than Q, each of shape (lines, cells, n or 1). An axis of length 1 is shared.

    `present` is the same in all cells of a line, and multiplies the bounds: 0 takes a row out, whatever they say.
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
    def of(cls, dual: Dual, present: Any = 1.0) -> Table:
        n = dual.z.shape[-1]
        vectors = _cube(dual.z, n), _cube(dual.lower, n), _cube(dual.upper, n), _cube(present, n)
        numbers = _cube(dual.epsilon, 1), _cube(dual.budget, 1)
        return cls(*vectors, *numbers, dual.total is not None, float(dual.total or 0))

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast(*self[:6]).shape

    def problems(self, lines: Any, cells: Any) -> Problems:
        """Those at two equally long sequences of positions."""
        z, lower, upper, present, epsilon, budget = (
            term[np.minimum(lines, len(term) - 1), np.minimum(cells, term.shape[1] - 1)] for term in self[:6]
        )
        return Problems(z, lower * present, upper * present, epsilon, budget, self.balanced, self.total)


@inner
def entry(term: Floats, line: int, cell: int) -> Floats:
    """One problem's vector from a term of a table."""
    return bare(term[smaller(line, term.shape[0] - 1), smaller(cell, term.shape[1] - 1)])


@dataclass(frozen=True, eq=False)
class Problems:
    """Some problems, with a row of each term for each. β, Qβ and the multipliers (b, tube) have such rows too."""

    z: Floats
    lower: Floats
    upper: Floats
    epsilon: Floats
    budget: Floats
    balanced: bool
    total: float

    def table(self) -> Table:
        """A line of one cell for each problem."""
        z, lower, upper, epsilon, budget = (term[:, None] for term in list(vars(self).values())[:5])
        return Table(z, lower, upper, np.ones_like(z[:1]), epsilon, budget, self.balanced, self.total)

    def spread(self) -> Floats:
        """The size of the targets, to which solvers scale their tolerances."""
        present = self.upper > self.lower
        share = present / np.maximum(present.sum(axis=1, keepdims=True), 1)
        mean = np.vecdot(share, self.z)[:, None]
        spread = np.maximum(np.sqrt(np.vecdot(share, np.square(self.z - mean)))[:, None], 1e-6 * abs(mean))
        return np.where(spread > 0, spread, 1.0)

    def gains(self, beta: Floats, product: Floats, multipliers: Floats) -> Floats:
        """How fast raising, and then lowering, each β_i lowers the objective.

        At the optimum no gain is positive, and the pinned rows nearest to release have the largest.
        """
        r, tube = self.z - product - multipliers[:, :1], self.epsilon + multipliers[:, 1:]
        up = np.where(beta < self.upper, r - np.where(beta >= 0, tube, -tube), -np.inf)
        down = np.where(beta > self.lower, -r - np.where(beta <= 0, tube, -tube), -np.inf)
        return np.array([up, down])

    def free(self, beta: Floats) -> Flags:
        return (beta != 0) & (self.lower < beta) & (beta < self.upper)

    def worth_moving(self, beta: Floats, gains: Floats, most_free: int, most_pinned: int) -> Flags:
        """The free rows, and the pinned rows with the largest gains in each direction."""
        free = self.free(beta)
        pinned = np.where(free, -np.inf, gains)
        if free.shape[1] > most_free:
            free = _largest(np.where(free, gains.max(axis=0), -np.inf), most_free)
        chosen = free | _largest(pinned, most_pinned // 2).any(axis=0)
        # Under a budget, rows at zero and rows at a cap trade against different partners.
        for kind in (beta == 0, beta != 0) if np.isfinite(self.budget).any() else ():
            chosen |= _largest(np.where(kind, pinned, -np.inf), 2).any(axis=0)
        return chosen

    def on(self, Q: Gram, rows: Integers, beta: Floats, product: Floats) -> Dual:
        """The only problem, in `rows` alone, with the other multipliers held at `beta`."""
        block, own = Q.block(rows), beta[0, rows]
        return Dual(
            block,
            (self.z - product)[0, rows] + block @ own,
            self.lower[0, rows],
            self.upper[0, rows],
            self.epsilon,
            np.maximum(self.budget - np.abs(beta).sum() + np.abs(own).sum(), 0),
            self.total - beta.sum() + own.sum() if self.balanced else None,
        )


def _largest(values: Floats, most: int) -> Flags:
    """Along the last axis, the largest values above -∞."""
    flags = values > -np.inf
    if most < values.shape[-1]:
        np.put_along_axis(flags, np.argpartition(values, -most)[..., :-most], False, axis=-1)
    return flags


def _cube(term: Any, width: int) -> Floats:
    cube = np.array(term, dtype=float, order="C", copy=None, ndmin=3)
    if cube.shape[2] != width:
        return cube.repeat(width, axis=2)
    return cube if cube.flags.writeable else cube.copy()
