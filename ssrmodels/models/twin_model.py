"""What the twin regressors share: two one-sided problems around one ridge regression."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ssrmodels.core.arrays import Flags, Floats
from ssrmodels.core.dual import Dual
from ssrmodels.core.kernels import Expansion, Gram, Kernel
from ssrmodels.core.parameters import Parameter
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.dual_model import DualModel
from ssrmodels.models.kernel_model import KernelModel
from ssrmodels.models.ridge_basis import RidgeBasis
from ssrmodels.solvers import solve

_HELD_ROWS = 2_000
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
    """One side on one split, with a row for each cell."""

    coef: Floats
    intercept: Floats
    alpha: Floats
    tube: Floats
    width: Floats
    beyond: Floats
    kkt: Floats
    by_osqp: Flags
    errors: dict[int, str]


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
        for split, (y, weight) in enumerate(zip(splits.y, splits.weight, strict=True)):
            train, held = np.flatnonzero(weight), splits.fold == split
            if kernel.name == "linear":
                basis, test = RidgeBasis.of_features(A[train], weight[train]), A[held]
            else:
                basis, test = (
                    RidgeBasis.of_kernel(A[np.ix_(train, train)], weight[train]),
                    A[np.ix_(held, train)],
                )
            terms = self._terms(float(weight.sum()), cells)
            upper, lower = _fit_sides(basis, y[train], terms, self.solver)
            held_out[:, held] = (
                (upper.coef + lower.coef) @ test.T + (upper.intercept + lower.intercept)[:, None]
            ) / 2
            kkt = np.maximum(kkt, np.maximum(upper.kkt, lower.kkt))
            errors.update(upper.errors | lower.errors)
        if not splits.final:
            return Fits(held_out, None, kkt=kkt, errors=errors)
        confirm = partial(self._confirm, kernel, splits.X, basis, y[train], terms, (upper, lower))
        fits = self._final(kernel, splits.X, basis, upper, lower)
        return replace(fits, held_out=held_out, kkt=kkt, errors=errors, confirm=confirm)

    def _terms(self, rows: float, cells: int) -> list[Floats]:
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
        return list(terms)

    def _confirm(
        self,
        kernel: Kernel,
        X: Floats,
        basis: RidgeBasis,
        y: Floats,
        terms: list[Floats],
        found: tuple[_Fitted, _Fitted],
        cell: int,
    ) -> Fits:
        starts = [(side.alpha[cell], np.array([0.0, side.tube[cell]])) for side in found]
        sides = _fit_sides(basis, y, [each[[cell]] for each in terms], "osqp", starts)
        return self._final(kernel, X, basis, *sides)

    def _final(self, kernel: Kernel, X: Floats, basis: RidgeBasis, upper: _Fitted, lower: _Fitted) -> Fits:
        centres = np.eye(X.shape[1]) if kernel.name == "linear" else X
        edges = np.concatenate([lower.intercept - lower.width, upper.intercept + upper.width])
        learned = {"errors1": upper.beyond, "errors2": lower.beyond}
        weight, first, second = basis.scale**2, upper.alpha != 0, lower.alpha != 0
        learned |= {"support1": first @ weight / weight.sum(), "support2": second @ weight / weight.sum()}
        return Fits(
            np.empty((len(upper.coef), 0)),
            Expansion(
                kernel, centres, (upper.coef + lower.coef) / 2, (upper.intercept + lower.intercept) / 2
            ),
            _Bounds(Expansion(kernel, centres, np.concatenate([lower.coef, upper.coef]), edges)),
            kkt=np.maximum(upper.kkt, lower.kkt),
            by_osqp=upper.by_osqp & lower.by_osqp,
            n_support=(first | second).sum(axis=1),
            learned=learned,
            widths={"epsilon1": upper.tube, "epsilon2": lower.tube} if self.learns_tube else {},
            attributes={"support_": np.flatnonzero(first[0] | second[0])},
            errors=upper.errors | lower.errors,
        )


def _fit_sides(
    basis: RidgeBasis, y: Floats, terms: list[Floats], solver: str, starts: Any = (None, None)
) -> tuple[_Fitted, _Fitted]:
    """Solve both sides for every cell. A line of the table is a ridge and a smoothing, and serves both sides."""
    lines = np.array(sorted({(ridge, last) for each in terms for ridge, *_, last in each.tolist()}))
    cells, rows, weight = len(terms[0]), len(y), basis.scale**2
    found = [
        _Fitted(
            coef=np.empty((cells, len(basis.V))),
            alpha=np.empty((cells, rows)),
            by_osqp=np.empty(cells, dtype=bool),
            errors={},
            **{name: np.empty(cells) for name in ("intercept", "tube", "width", "beyond", "kkt")},
        )
        for _ in terms
    ]
    step = max(1, _ENTRIES_AT_ONCE // rows**2)
    for first in range(0, len(lines), step):
        chosen = lines[first : first + step]
        F, smooth = basis.root(chosen[:, 0]), chosen[:, 1].any()
        thin = rows > _HELD_ROWS and F.shape[2] < rows // 20 and not smooth
        H = Gram(Kernel("linear"), F[0]) if thin else F @ F.transpose(0, 2, 1)
        if smooth and isinstance(H, np.ndarray):
            H[:, range(rows), range(rows)] += chosen[:, 1:] / weight
        unexplained = np.stack([y, np.ones(rows)])
        unexplained = unexplained - (unexplained * weight) @ F @ F.transpose(0, 2, 1)
        for s, each, start, out in zip((1, -1), terms, starts, found, strict=True):
            _fit_side(H, chosen, unexplained, weight, s, each, solver, start, y.std(), out)
    for s, each, out in zip((1, -1), terms, found, strict=True):
        out.coef[:], out.intercept[:] = basis.regress(each[:, 0], y + s * (each[:, 4:5] + out.alpha / weight))
    return found[0], found[1]


def _fit_side(
    H: Floats | Gram,
    chosen: Floats,
    unexplained: Floats,
    weight: Floats,
    s: int,
    terms: Floats,
    solver: str,
    start: Any,
    scale: float,
    out: _Fitted,
) -> None:
    """Solve the cells that belong to the chosen lines, in the order given, and write them into `out`."""
    cells, lines = np.nonzero((terms[:, :1] == chosen[:, 0]) & (terms[:, -1:] == chosen[:, 1]))
    if not len(cells):
        return
    settings: dict[bytes, int] = {}
    columns = np.array([settings.setdefault(row.tobytes(), len(settings)) for row in terms[cells, 1:-1]])
    cap, epsilon, budget, lift, floor = np.frombuffer(b"".join(settings)).reshape(-1, 5).T[:, :, None]
    z = s * unexplained[:, :1] + (lift * unexplained[:, 1:] if lift.any() else 0)
    solution = solve(Dual(H, z, 0 - floor * weight, cap * weight, epsilon, budget, total=None), solver, start)
    out.alpha[cells], out.tube[cells] = solution.beta[lines, columns], solution.tube[lines, columns]
    out.kkt[cells], out.by_osqp[cells] = solution.kkt[lines, columns], solution.by_osqp[lines, columns]
    out.width[cells] = out.tube[cells] + terms[cells, 2]
    excess = (z - solution.product)[lines, columns] - out.width[cells, None]
    excess += terms[cells, -1:] * out.alpha[cells] / weight
    out.beyond[cells] = (excess > 1e-7 * scale) @ weight / weight.sum()
    for (line, column), text in solution.errors.items():
        out.errors.update(dict.fromkeys(cells[(lines == line) & (columns == column)].tolist(), text))
