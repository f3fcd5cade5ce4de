"""The base class of models that state a dual and leave the rest to the package."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.dual import Dual
from ssrmodels.core.kernels import Expansion, Gram, Kernel
from ssrmodels.core.parameters import Parameter
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.kernel_model import KernelModel, checked_gram, make_convex
from ssrmodels.solvers import SOLVERS, Solution, solve

# Past these numbers of rows, a model that allows it computes its kernel on demand.
_HELD_FOR_A_PATH, _HELD_FOR_ONE_FIT = 10_000, 2_000
_ENTRIES_AT_ONCE = 1 << 21
# Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it hands each table's pages
# back to the system, and faulting them in again takes a tenth of a small search's time.
np.empty(_ENTRIES_AT_ONCE)


class DualModel(KernelModel):
    """f(x) = Σ β_i K(x_i, x) + b, where β solves the problem that `dual` states.

    The large fits of an `on_demand` model hold no n × n matrix. A user's `dual` always gets one.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        **KernelModel.parameters,
        "solver": Parameter(choices=SOLVERS),
    }
    on_demand: ClassVar[bool] = False

    solver: str = "auto"

    def dual(self, K: Any, y: Floats, weight: Floats) -> Dual:
        """State one fit's problem. K has shape (n, n), `y` and `weight` (1, 1, n), and path parameters (1, 1).

        A labelled row's weight is 1 or its sample weight, and an unlabelled row's is 0. Only this package's
        own duals are asked for many fits at once, with shapes (splits, 1, n) and (cells, 1).
        """
        raise NotImplementedError

    def targets(self, splits: Splits) -> Floats:
        """The `y` that `dual` gets, of shape (splits, n). A semi-supervised model fills in unlabelled rows."""
        return splits.y

    def matrix(self, splits: Splits, kernel: Kernel, fits: int) -> Floats | Gram:
        held = _HELD_FOR_A_PATH if fits > 1 else _HELD_FOR_ONE_FIT
        if len(splits.X) <= held or self._holds_matrix():
            return self.gram(splits, kernel)
        if callable(kernel.name):
            checked_gram(kernel, splits.X[:: len(splits.X) // 500])
        return Gram(kernel, splits.X)

    def memory(self, rows: int) -> int:
        held = rows if self._holds_matrix() else _HELD_FOR_A_PATH
        return (6 if self.overrides("dual") else 2) * 8 * min(rows, held) ** 2 + 3000 * rows

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        kernel = self.kernel_on(splits)
        K, y = self.matrix(splits, kernel, len(splits) * cells), self.targets(splits)
        held_out, kkt, errors = np.empty((cells, len(splits.labelled))), np.zeros(cells), {}
        step = 1 if self.overrides("dual") else max(1, _ENTRIES_AT_ONCE // (cells * len(splits.X)))
        for first in range(0, len(splits), step):
            chosen = slice(first, first + step)
            solution, budgeted = self._solve(K, y[chosen], splits, chosen, cells, self.solver)
            kkt = np.maximum(kkt, solution.kkt.max(axis=0))
            errors.update({int(cell): text for (_, cell), text in solution.errors.items()})
            if len(splits) > splits.final:
                held = np.flatnonzero((splits.fold >= first) & (splits.fold < first + step))
                lines, rows = splits.fold[held] - first, splits.labelled[held]
                held_out[:, held] = (solution.product[lines, :, rows] + solution.intercept[lines]).T
        if not splits.final:
            return Fits(held_out, None, kkt=kkt, errors=errors)
        fits = _final(solution, budgeted, kernel, splits.X)
        starts = solution.beta[-1].copy(), np.array([solution.intercept[-1], solution.tube[-1]]).T
        confirm = partial(self._confirm, splits, *starts)
        return replace(fits, held_out=held_out, kkt=kkt, errors=errors, confirm=confirm)

    def _holds_matrix(self) -> bool:
        return not self.on_demand or self.precomputed or self.overrides("dual")

    def _confirm(self, splits: Splits, beta: Floats, multipliers: Floats, cell: int) -> Fits:
        kernel, start = self.kernel_on(splits), (beta[cell], multipliers[cell])
        K, y = self.matrix(splits, kernel, 1), self.targets(splits)[-1:]
        return _final(
            *self.at(cell)._solve(K, y, splits, slice(-1, None), 1, "osqp", start), kernel, splits.X
        )

    def _solve(
        self,
        K: Floats | Gram,
        y: Floats,
        splits: Splits,
        chosen: slice,
        cells: int,
        solver: str,
        start: Any = None,
    ) -> tuple[Solution, bool]:
        """Solve the chosen splits, whose `product` is then Kβ on every row. Also say if there is a budget."""
        weight = splits.weight[chosen]
        present = (weight > 0) | splits.unlabelled if self.semi_supervised else weight > 0
        if not self.overrides("dual"):
            dual = self.dual(K, y[:, None], weight[:, None])
            return solve(dual, solver, start, present[:, None]), np.ndim(dual.budget) > 0
        rows, found, budgeted = np.flatnonzero(present), [], False
        assert isinstance(K, np.ndarray)
        for dual in self._stated_singly(
            K[np.ix_(rows, rows)], y[:, None, rows], weight[:, None, rows], cells
        ):
            found.append(solve(dual, solver, start))
            budgeted |= bool(np.isfinite(dual.budget).any())
        solution, beta = _joined(found), np.zeros((1, cells, len(splits.X)))
        beta[..., rows] = solution.beta
        return replace(solution, beta=beta, product=beta @ K), budgeted

    def _stated_singly(self, K: Floats, y: Floats, weight: Floats, cells: int) -> Iterator[Dual]:
        """A user's dual for each cell of one split, asked just as a single fit asks. Cells of one Q form a table.

        Nothing is then assumed about how it broadcasts, counts its rows or treats its inputs.
        """
        table = _Stated(f"{type(self).__name__}.dual", cells, y.shape[-1])

        def state(cell: int, own: Floats) -> Dual:
            return table.enter(cell, self.at(cell).dual(own, y.copy(), weight.copy()))

        # Most duals hand K on untouched, and then one copy serves every cell. A read-only K would not stop LAPACK.
        own, total = K.copy(), None
        for cell in range(cells):
            dual = state(cell, own)
            if dual.Q is not own or (cell and dual.total != total):
                break
            total = dual.total
        else:
            if np.array_equal(own, K):
                yield table.dual(slice(None), K, total)
                return
        first, Q = 0, K
        for cell in range(cells):
            dual = state(cell, K.copy())
            stated = table.square(dual.Q)
            if cell and not (dual.total == total and np.array_equal(stated, Q)):
                yield table.dual(slice(first, cell), table.convex(Q), total)
                first = cell
            Q, total = stated, dual.total
        yield table.dual(slice(first, None), table.convex(Q), total)


class _Stated:
    """What a user's dual has said for each cell, copied and checked."""

    def __init__(self, name: str, cells: int, rows: int) -> None:
        self.name, self.rows = name, rows
        self.vectors, self.numbers = np.empty((3, 1, cells, rows)), np.empty((2, 1, cells, 1))

    def enter(self, cell: int, dual: Dual) -> Dual:
        vectors, numbers = self.vectors[:, 0, cell], self.numbers[:, 0, cell]
        try:
            vectors[0], vectors[1], vectors[2] = dual.z, dual.lower, dual.upper
            numbers[0], numbers[1] = dual.epsilon, dual.budget
        except (AttributeError, ValueError) as error:
            raise ValueError(
                f"{self.name} must give a Dual, with a number for each row in z, lower and upper, "
                f"and one number for epsilon and for budget: {error}."
            ) from None
        return dual

    def square(self, Q: Any) -> Floats:
        if np.size(Q) != self.rows**2:
            raise ValueError(f"{self.name} must give a Q of shape {self.rows, self.rows}, not {np.shape(Q)}.")
        return np.array(Q, dtype=float, order="C").reshape(self.rows, self.rows)

    def convex(self, Q: Floats) -> Floats:
        return make_convex(Q, f"The Q of {self.name}")

    def dual(self, cells: slice, Q: Floats, total: float | None) -> Dual:
        (z, lower, upper), numbers = self.vectors[:, :, cells], self.numbers[:, :, cells]
        if not (np.isfinite(upper - lower + z).all() and (lower <= 0).all() and (upper >= 0).all()):
            raise ValueError(f"{self.name} must give a finite z, and finite bounds with lower <= 0 <= upper.")
        if not (numbers >= 0).all():
            raise ValueError(f"{self.name} must give an epsilon and a budget of at least 0.")
        return Dual(Q, z, lower, upper, numbers[0], numbers[1], total)


def _joined(parts: list[Solution]) -> Solution:
    """One line's solution, from those of consecutive runs of its cells."""
    firsts = np.cumsum([0, *(part.kkt.shape[1] for part in parts[:-1])])
    errors = {
        (0, first + cell): text
        for first, part in zip(firsts, parts, strict=True)
        for (_, cell), text in part.errors.items()
    }
    names = [field.name for field in fields(Solution) if field.name != "errors"]
    return Solution(
        **{name: np.hstack([getattr(part, name) for part in parts]) for name in names}, errors=errors
    )


def _final(solution: Solution, budgeted: bool, kernel: Kernel, X: Floats) -> Fits:
    """The fits of a table's last line."""
    beta = solution.beta[-1].copy()
    support = np.flatnonzero(beta[0])
    return Fits(
        np.empty((len(beta), 0)),
        Expansion(kernel, X, beta, solution.intercept[-1]),
        kkt=solution.kkt[-1],
        by_osqp=solution.by_osqp[-1],
        n_support=(beta != 0).sum(axis=1),
        widths={"epsilon": solution.tube[-1]} if budgeted else {},
        attributes={"support_": support, "dual_coef_": beta[:1, support]},
        errors={int(cell): text for (_, cell), text in solution.errors.items()},
    )
