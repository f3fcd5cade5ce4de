"""What the twin regressors share: two one-sided problems around one ridge regression."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.dual import Dual
from ssrmodels.core.kernels import Expansion, Gram, Kernel
from ssrmodels.core.parameters import Parameter
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.dual_model import DualModel
from ssrmodels.models.kernel_model import KernelModel
from ssrmodels.models.ridge_basis import RidgeBasis
from ssrmodels.solvers import solve

_FEW_ROWS, _HELD_ROWS = 80, 2_000
_ENTRIES_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Side:
    """One function of a twin model. With t = y + s·lift, sample weights W, and residuals e = s(t - Gu):

        minimise (ridge/2)|u|² + ½ e'We + Σ W_i (cap·h(e_i - epsilon - ρ) + floor·h(-e_i - epsilon - ρ)) + budget·ρ

    over u and ρ ≥ 0, with h(x) = max(x, 0). A positive `smoothing` rounds each hinge as Huber's loss does: it rises as
    x² / (2·smoothing) until it has its full slope. The dual, in H = G (G'WG + ridge·I)⁻¹ G' and r = t - HWt, is

        minimise ½ α'(H + smoothing/W)α - s·r'α + epsilon Σ|α|   subject to  -floor·W ≤ α ≤ cap·W,  Σ|α| ≤ budget
    """

    ridge: Any
    cap: Any
    epsilon: Any = 0.0
    budget: Any = np.inf
    lift: Any = 0.0
    floor: Any = 0.0
    smoothing: Any = 0.0


@dataclass(frozen=True, eq=False)
class _Fitted:
    """One side's fits. The first axes of each array are (splits, cells)."""

    coef: Floats
    alpha: Floats
    residual: Floats
    beyond: Flags
    intercept: Floats
    tube: Floats
    width: Floats
    kkt: Floats
    by_osqp: Flags
    errors: dict[int, str]

    @classmethod
    def empty(cls, splits: int, cells: int, rows: int, terms: int) -> _Fitted:
        coef, (alpha, residual) = np.empty((splits, cells, terms)), np.empty((2, splits, cells, rows))
        intercept, tube, width, kkt = np.empty((4, splits, cells))
        beyond, by_osqp = np.empty(alpha.shape, dtype=bool), np.empty(kkt.shape, dtype=bool)
        return cls(coef, alpha, residual, beyond, intercept, tube, width, kkt, by_osqp, {})


@dataclass(frozen=True, eq=False)
class _Bounds:
    """The lower functions, then the upper ones."""

    functions: Expansion

    def __call__(self, X: Floats) -> Floats:
        return self.functions(X).reshape(2, -1, len(X))


class TwinModel(KernelModel):
    """The mean of an upper function (s = +1) and a lower one (s = -1), each the solution of a `Side`.

    G = [K(X, X) 1], or [X 1] for the linear kernel. The intercept is penalised, so scale the targets.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = DualModel.parameters
    learns_tube: ClassVar[bool] = False
    most_rows = 12_000

    solver: str = "auto"

    def sides(self, rows: float) -> tuple[Side, Side]:
        """The upper and the lower problem, on training rows whose weights sum to `rows`.

        A subclass is asked for one cell at a time, with path parameters of shape (1, 1).
        """
        raise NotImplementedError

    def predict_bounds(self, X: Any) -> tuple[Floats, Floats]:
        """The tube's lower and upper edge. They describe the fit, and are no prediction interval."""
        X = self._new_rows(X)
        assert self._bounds is not None
        lower, upper = self._bounds(X)
        return lower[0], upper[0]

    def memory(self, rows: int) -> int:
        return 5 * 8 * min(rows, _HELD_ROWS if self.kernel == "linear" else rows) ** 2 + 3000 * rows

    def seconds(self, labelled: int, unlabelled: int, features: int) -> float:
        return (
            1e-5
            + 2e-9 * labelled**2
            + 6e-12 * labelled**2 * (features if self.kernel == "linear" else labelled)
        )

    def check_size(self, rows: int) -> None:
        if self.kernel != "linear":
            super().check_size(rows)

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        kernel = self.kernel_on(splits)
        A = splits.X if kernel.name == "linear" else self.gram(splits, kernel)
        held_out, kkt, errors = np.empty((cells, len(splits.labelled))), np.zeros(cells), {}
        stated = cache(lambda rows: self._terms(rows, cells))
        # Small splits are fitted together, since Python would take longer over each than the solver does.
        step = max(1, _ENTRIES_AT_ONCE // (4 * A.size + 8 * cells * len(A))) if len(A) <= _FEW_ROWS else 1
        for first in range(0, len(splits), step):
            chosen = slice(first, first + step)
            rows = np.flatnonzero(splits.weight[chosen].any(axis=0))
            y, weight = splits.y[chosen, None, rows], splits.weight[chosen, rows]
            held = np.flatnonzero((splits.fold >= first) & (splits.fold < first + step))
            if kernel.name == "linear":
                basis, test = RidgeBasis.of_features(A[rows], weight), A[held]
            else:
                basis, test = RidgeBasis.of_kernel(A[np.ix_(rows, rows)], weight), A[np.ix_(held, rows)]
            terms = np.stack([stated(each) for each in weight.sum(axis=1).tolist()], axis=1)
            upper, lower = _fit_sides(basis, y, terms, self.solver)
            values = (upper.coef + lower.coef) @ test.T + (upper.intercept + lower.intercept)[..., None]
            held_out[:, held] = values[splits.fold[held] - first, :, np.arange(len(held))].T / 2
            kkt = np.maximum(kkt, np.maximum(upper.kkt, lower.kkt).max(axis=0))
            errors.update(upper.errors | lower.errors)
        if not splits.final:
            return Fits(held_out, None, kkt=kkt, errors=errors)
        confirm = partial(
            self._confirm, kernel, splits.X, basis.last(), y[-1:], terms[:, -1:], [upper, lower]
        )
        fits = self._final(kernel, splits.X, basis, upper, lower)
        return replace(fits, held_out=held_out, kkt=kkt, errors=errors, confirm=confirm)

    def _terms(self, rows: float, cells: int) -> Floats:
        """Each side's terms, with a row for each cell and a column for each field of `Side`."""
        terms, singly = np.empty((2, cells, len(fields(Side)))), self.overrides("sides")
        for cell in range(cells if singly else 1):
            model, chosen = (self.at(cell), slice(cell, cell + 1)) if singly else (self, slice(None))
            for side, own in zip(model.sides(rows), terms, strict=True):
                for column, value in enumerate(vars(side).values()):
                    own[chosen, column, None] = value
        for column, field in enumerate(fields(Side) if singly else ()):
            for value in set(terms[..., column].ravel().tolist()) - (
                {np.inf} if field.name == "budget" else set()
            ):
                allowed = Parameter(low=-np.inf if field.name == "lift" else 0, closed=field.name != "ridge")
                allowed.check(f"The {field.name} that {type(self).__name__}.sides gives", value)
        return terms

    def _confirm(
        self,
        kernel: Kernel,
        X: Floats,
        basis: RidgeBasis,
        y: Floats,
        terms: Floats,
        found: list[_Fitted],
        cell: int,
    ) -> Fits:
        starts = [(side.alpha[-1, cell], np.array([0.0, side.tube[-1, cell]])) for side in found]
        return self._final(kernel, X, basis, *_fit_sides(basis, y, terms[:, :, [cell]], "osqp", starts))

    def _final(self, kernel: Kernel, X: Floats, basis: RidgeBasis, upper: _Fitted, lower: _Fitted) -> Fits:
        """The fits of the last split."""
        centres = np.eye(X.shape[1]) if kernel.name == "linear" else X
        coef = np.concatenate([lower.coef[-1], upper.coef[-1]])
        edges = np.concatenate([(lower.intercept - lower.width)[-1], (upper.intercept + upper.width)[-1]])
        weight, first, second = basis.scale[-1, 0] ** 2, upper.alpha[-1] != 0, lower.alpha[-1] != 0
        rows = {
            "errors1": upper.beyond[-1],
            "errors2": lower.beyond[-1],
            "support1": first,
            "support2": second,
        }
        mean = (upper.coef[-1] + lower.coef[-1]) / 2, (upper.intercept + lower.intercept)[-1] / 2
        return Fits(
            np.empty((len(first), 0)),
            Expansion(kernel, centres, *mean),
            _Bounds(Expansion(kernel, centres, coef, edges)),
            kkt=np.maximum(upper.kkt, lower.kkt)[-1],
            by_osqp=(upper.by_osqp & lower.by_osqp)[-1],
            n_support=(first | second).sum(axis=1),
            learned={name: flags @ weight / weight.sum() for name, flags in rows.items()},
            widths={"epsilon1": upper.tube[-1], "epsilon2": lower.tube[-1]} if self.learns_tube else {},
            attributes={"support_": np.flatnonzero(first[0] | second[0])},
            errors=upper.errors | lower.errors,
        )


def _fit_sides(
    basis: RidgeBasis, y: Floats, terms: Floats, solver: str, starts: Any = (None, None)
) -> list[_Fitted]:
    """Solve both sides of some splits. `terms` has shape (2, splits, cells, fields of `Side`).

    In each split, a line of the table is a ridge and a smoothing, whose matrix serves both sides.
    """
    (_, splits, cells, _), rows, weight = terms.shape, y.shape[2], basis.scale**2
    matrices = terms[..., [0, -1]].transpose(0, 2, 1, 3).reshape(2 * cells, splits, 2)
    firsts, line_of = _distinct(matrices, order=matrices[:, 0, 0])
    found = [_Fitted.empty(splits, cells, rows, basis.V.shape[1]) for _ in terms]
    step = max(1, _ENTRIES_AT_ONCE // (splits * rows**2))
    for first in range(0, len(firsts), step):
        ridge, smoothing = matrices[firsts[first : first + step]].T[..., None]
        F = basis.root(ridge)
        H: Any = Gram(Kernel("linear"), F[0, 0])
        if rows <= _HELD_ROWS or F.shape[3] >= rows // 20 or smoothing.any():
            H = (F @ F.mT).reshape(-1, rows, rows)
            H.reshape(*ridge.shape[:2], -1)[..., :: rows + 1] += smoothing * basis.unscale**2
        unexplained = np.stack([y, np.ones_like(y)], axis=2)
        unexplained = unexplained - (unexplained * weight[:, None]) @ F @ F.mT
        for s, each, lines, start, out in zip(
            (1, -1), terms, line_of.reshape(2, -1), starts, found, strict=True
        ):
            _fit_side(H, unexplained * [[s], [1]], weight, each, lines - first, solver, start, out)
    for s, each, out in zip((1, -1), terms, found, strict=True):
        pull = out.alpha * basis.unscale**2
        out.coef[:], out.intercept[:] = basis.regress(each[..., :1], y + s * (each[..., 4:5] + pull))
        out.width[:] = out.tube + each[..., 2]
        out.beyond[:] = out.residual + each[..., -1:] * pull - out.width[..., None] > 1e-7 * y[-1].std()
    return found


def _fit_side(
    H: Floats | Gram,
    unexplained: Floats,
    weight: Floats,
    terms: Floats,
    line_of: Integers,
    solver: str,
    start: Any,
    out: _Fitted,
) -> None:
    """Solve the cells whose lines are among H's, in the order given, and write them into `out`."""
    splits, height, _, rows = unexplained.shape
    cells = np.flatnonzero((line_of >= 0) & (line_of < height))
    if not len(cells):
        return
    # Cells that differ only in the other side's terms share a problem.
    firsts, problem_of = _distinct(terms[:, cells].transpose(1, 0, 2), order=line_of[cells])
    counts = np.bincount(line_of[cells[firsts]], minlength=height)
    begins = counts.cumsum() - counts
    lines, columns = line_of[cells], problem_of - begins[line_of[cells]]
    # A line with fewer problems than another repeats its last, which costs the solver nothing.
    table = cells[firsts[begins[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)]]
    _, cap, epsilon, budget, lift, floor, _ = np.moveaxis(
        terms[:, table].reshape(splits * height, -1, 7, 1), 2, 0
    )
    unexplained = unexplained.reshape(-1, 2, rows)
    z = unexplained[:, :1] + (lift * unexplained[:, 1:] if lift.any() else 0)
    dual = Dual(H, z, -floor if floor.any() else 0.0, cap, epsilon, budget, total=None)
    solution = solve(dual, solver, start, weight.repeat(height, axis=0))
    at = np.arange(splits)[:, None] * height + lines, columns
    out.alpha[:, cells], out.residual[:, cells] = solution.beta[at], (z - solution.product)[at]
    out.tube[:, cells], out.kkt[:, cells] = solution.tube[at], solution.kkt[at]
    out.by_osqp[:, cells] = solution.by_osqp[at]
    for (line, column), text in solution.errors.items():
        out.errors.update(dict.fromkeys(cells[(lines == line % height) & (columns == column)].tolist(), text))


def _distinct(items: Floats, order: np.ndarray) -> tuple[Integers, Integers]:
    """Where each distinct item first comes, stably sorted by `order`, and which of those each item is."""
    seen: dict[bytes, int] = {}
    keys = np.ascontiguousarray(items).reshape(len(items), -1).view(f"V{items[0].nbytes}").ravel().tolist()
    same = np.array([seen.setdefault(key, k) for k, key in enumerate(keys)])
    firsts = np.array(list(seen.values()))
    firsts, rank = firsts[np.argsort(order[firsts], kind="stable")], np.empty(len(items), dtype=np.intp)
    rank[firsts] = np.arange(len(firsts))
    return firsts, rank[same]
