"""The base class of models that state a dual and leave the rest to the package."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ssrmodels.core.arrays import Flags, Floats
from ssrmodels.core.dual import Dual, Table
from ssrmodels.core.jit import compiled
from ssrmodels.core.kernels import Expansion, Gram, Kernel
from ssrmodels.core.model import KernelModel
from ssrmodels.core.parameters import Parameter
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.solvers import SOLVERS, Solution, solve

# Past these numbers of rows, a model that allows it computes its kernel on demand.
_HELD_FOR_A_PATH, _HELD_FOR_ONE_FIT = 10_000, 2_000
_ENTRIES_AT_ONCE = 1 << 21
# Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it hands each table's pages
# back to the system, and faulting them in again takes a tenth of a small search's time.
np.empty(_ENTRIES_AT_ONCE)


class DualModel(KernelModel):
    """f(x) = Σ β_i K(x_i, x) + b, where β solves the problem that `dual` states.

    A subclass that passes K to its `Dual` untouched may set `on_demand`. Large fits then hold no n × n matrix.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        **KernelModel.parameters,
        "solver": Parameter(choices=SOLVERS),
    }
    on_demand: ClassVar[bool] = False

    solver: str = "auto"

    def dual(self, K: Any, y: Floats, weight: Floats) -> Dual:
        """State the problem. `y` and `weight` have shape (splits, 1, n), and path parameters (cells, 1).

        A row's weight is 1 (or its sample weight) where the split trains on its label, and otherwise 0.
        """
        raise NotImplementedError

    def targets(self, splits: Splits) -> Floats:
        """The `y` that `dual` gets, of shape (splits, n). A semi-supervised model fills in unlabelled rows."""
        return splits.y

    def matrix(self, splits: Splits, kernel: Kernel, fits: int) -> Floats | Gram:
        held = _HELD_FOR_A_PATH if fits > 1 else _HELD_FOR_ONE_FIT
        return Gram(kernel, splits.X) if self.on_demand and len(splits.X) > held else splits.gram(kernel)

    def memory(self, rows: int) -> int:
        return 2 * 8 * min(rows, _HELD_FOR_A_PATH if self.on_demand else rows) ** 2 + 3000 * rows

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows of X. NaN in y marks an unlabelled row."""
        return self._fit(X, y, sample_weight)

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        kernel = self.kernel_on(splits)
        K, y = self.matrix(splits, kernel, len(splits) * cells), self.targets(splits)
        held_out, kkt, errors = np.empty((cells, len(splits.labelled))), np.zeros(cells), {}
        step = max(1, _ENTRIES_AT_ONCE // (cells * len(splits.X)))
        for first in range(0, len(splits), step):
            dual = self._stated(K, y, splits, slice(first, first + step), cells)
            solution = solve(dual, self.solver)
            kkt = np.maximum(kkt, solution.kkt.max(axis=0))
            errors.update({int(cell): text for (_, cell), text in solution.errors.items()})
            if len(splits) > splits.final:
                held = np.flatnonzero((splits.fold >= first) & (splits.fold < first + step))
                lines, rows = splits.fold[held] - first, splits.labelled[held]
                product = solution.product if dual.Q is K else solution.beta @ K
                held_out[:, held] = (product[lines, :, rows] + solution.intercept[lines]).T
        if not splits.final:
            return Fits(held_out, None, kkt=kkt, errors=errors)
        fits = _final(solution, kernel, splits.X, dual)
        starts = solution.beta[-1].copy(), np.stack([solution.intercept[-1], solution.tube[-1]], axis=1)
        confirm = partial(self._confirm, splits, cells, *starts)
        return replace(fits, held_out=held_out, kkt=kkt, errors=errors, confirm=confirm)

    def _stated(self, K: Floats | Gram, y: Floats, splits: Splits, chosen: slice, cells: int) -> Dual:
        """The model's dual, with the rows that a split holds out taken away whatever the model said."""
        weight = splits.weight[chosen, None]
        dual = self.dual(K, y[chosen, None], weight)
        present = (weight > 0) | splits.unlabelled if self.semi_supervised else weight > 0
        stated, (lower, upper) = Table.of(dual), np.empty((2, len(weight), cells, len(splits.X)))
        if not _mask(stated.lower, stated.upper, np.ascontiguousarray(present[:, 0]), lower, upper):
            raise ValueError(f"{type(self).__name__}.dual must give finite bounds with lower <= 0 <= upper.")
        return Dual(dual.Q, dual.z, lower, upper, dual.epsilon, dual.budget, dual.total)

    def _confirm(self, splits: Splits, cells: int, beta: Floats, multipliers: Floats, cell: int) -> Fits:
        kernel = self.kernel_on(splits)
        dual = self._stated(
            self.matrix(splits, kernel, 1), self.targets(splits), splits, slice(-1, None), cells
        )
        Q = dual.Q if isinstance(dual.Q, Gram) else np.array(dual.Q, copy=None, ndmin=3)
        solution = solve(Table.of(dual).problem(Q, 0, cell), "osqp", (beta[cell], multipliers[cell]))
        return _final(solution, kernel, splits.X, dual)


def _final(solution: Solution, kernel: Kernel, X: Floats, dual: Dual) -> Fits:
    """The fits of a table's last line."""
    beta, intercept = solution.beta[-1].copy(), solution.intercept[-1]
    support = np.flatnonzero(beta[0])
    # A linear kernel may be taken about the mean. `intercept_` goes with the plain x'z.
    offset = (beta[0] @ (X - kernel.origin) * kernel.origin).sum() if kernel.name == "linear" else 0.0
    return Fits(
        np.empty((len(beta), 0)),
        Expansion(kernel, X, beta, intercept),
        kkt=solution.kkt[-1],
        by_osqp=solution.by_osqp[-1],
        n_support=(beta != 0).sum(axis=1),
        widths={} if np.isscalar(dual.budget) and dual.budget == np.inf else {"epsilon": solution.tube[-1]},
        attributes={
            "support_": support,
            "dual_coef_": beta[:1, support],
            "intercept_": intercept[:1] - offset,
            "sigma2_": kernel.sigma2,
        },
        errors={int(cell): text for (_, cell), text in solution.errors.items()},
    )


@compiled
def _mask(lowers: Floats, uppers: Floats, present: Flags, lower_out: Floats, upper_out: Floats) -> bool:
    """Write out the bounds, with zero on absent rows. Return whether they are finite, and hold zero."""
    invalid = 0
    for line in range(lower_out.shape[0]):
        for cell in range(lower_out.shape[1]):
            lower = lowers[line % lowers.shape[0], cell % lowers.shape[1]]
            upper = uppers[line % uppers.shape[0], cell % uppers.shape[1]]
            for i in range(len(lower)):
                low, high = lower[i] * present[line, i], upper[i] * present[line, i]
                lower_out[line, cell, i], upper_out[line, cell, i] = low, high
                invalid += not ((-np.inf < low) & (low <= 0) & (high >= 0) & (high < np.inf))
    return invalid == 0
