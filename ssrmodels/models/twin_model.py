"""What the twin regressors share: two one-sided problems around one ridge regression."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ssrmodels.core.arrays import Flags, Floats
from ssrmodels.core.dual import Dual
from ssrmodels.core.kernels import Expansion, Gram, Kernel
from ssrmodels.core.model import KernelModel
from ssrmodels.core.parameters import Parameter
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.dual_model import DualModel
from ssrmodels.models.ridge_basis import RidgeBasis
from ssrmodels.solvers import solve

_HELD_ROWS = 2_000
_ENTRIES_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Side:
    """minimise (ridge/2)|u|² + ½|t - Gu|² + cap Σξ + budget·ρ   subject to  s(t - Gu) ≤ epsilon + ρ + ξ

    with t = y + s·lift and ξ, ρ ≥ 0. Its dual, in H = G (G'G + ridge·I)⁻¹ G' and r = t - Ht, is

        minimise ½ α'Hα + (epsilon - s·r)'α   subject to  0 ≤ α ≤ cap,  Σα ≤ budget

    Each term has one value for each cell.
    """

    ridge: Any
    cap: Any
    epsilon: Any = 0.0
    budget: Any = np.inf
    lift: Any = 0.0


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

    solver: str

    def sides(self, rows: int) -> tuple[Side, Side]:
        """The upper and the lower problem, on this many training rows."""
        raise NotImplementedError

    def predict_bounds(self, X: Any) -> tuple[Floats, Floats]:
        """The tube's lower and upper edge. They describe the fit, and are no prediction interval."""
        X = self._features(X, reset=False)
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
        A = splits.X if kernel.name == "linear" else splits.gram(kernel)
        held_out, kkt, errors = np.empty((cells, len(splits.labelled))), np.zeros(cells), {}
        for split, (y, weight) in enumerate(zip(splits.y, splits.weight, strict=True)):
            train, held = np.flatnonzero(weight), splits.fold == split
            if kernel.name == "linear":
                basis, test = RidgeBasis.of_features(A[train]), A[held]
            else:
                basis, test = RidgeBasis.of_kernel(A[np.ix_(train, train)]), A[np.ix_(held, train)]
            terms = [_terms(side, cells) for side in self.sides(len(train))]
            upper, lower = _fit_sides(basis, y[train], terms, self.solver)
            held_out[:, held] = (
                (upper.coef + lower.coef) @ test.T + (upper.intercept + lower.intercept)[:, None]
            ) / 2
            kkt = np.maximum(kkt, np.maximum(upper.kkt, lower.kkt))
            errors.update(upper.errors | lower.errors)
        if not splits.final:
            return Fits(held_out, None, kkt=kkt, errors=errors)
        confirm = partial(self._confirm, kernel, splits.X[train], basis, y[train], terms, (upper, lower))
        fits = self._final(kernel, splits.X[train], upper, lower)
        return replace(fits, held_out=held_out, kkt=kkt, errors=errors, confirm=confirm)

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
        return self._final(kernel, X, *_fit_sides(basis, y, [each[[cell]] for each in terms], "osqp", starts))

    def _final(self, kernel: Kernel, X: Floats, upper: _Fitted, lower: _Fitted) -> Fits:
        centres = np.eye(X.shape[1]) if kernel.name == "linear" else X
        edges = np.concatenate([lower.intercept - lower.width, upper.intercept + upper.width])
        learned = {"errors1": upper.beyond, "errors2": lower.beyond}
        learned |= {"support1": (upper.alpha > 0).mean(axis=1), "support2": (lower.alpha > 0).mean(axis=1)}
        return Fits(
            np.empty((len(upper.coef), 0)),
            Expansion(
                kernel, centres, (upper.coef + lower.coef) / 2, (upper.intercept + lower.intercept) / 2
            ),
            _Bounds(Expansion(kernel, centres, np.concatenate([lower.coef, upper.coef]), edges)),
            kkt=np.maximum(upper.kkt, lower.kkt),
            by_osqp=upper.by_osqp & lower.by_osqp,
            n_support=(upper.alpha + lower.alpha > 0).sum(axis=1),
            learned=learned,
            widths={"epsilon1": upper.tube, "epsilon2": lower.tube} if self.learns_tube else {},
            attributes={"sigma2_": kernel.sigma2},
            errors=upper.errors | lower.errors,
        )


def _terms(side: Side, cells: int) -> Floats:
    terms = np.empty((cells, 5))
    for column, field in enumerate(fields(Side)):
        terms[:, column, None] = getattr(side, field.name)
    return terms


def _fit_sides(
    basis: RidgeBasis, y: Floats, terms: list[Floats], solver: str, starts: Any = (None, None)
) -> tuple[_Fitted, _Fitted]:
    """Solve both sides for every cell. A line of the table is a ridge, and its H serves both sides."""
    ridges = np.unique(np.concatenate([each[:, 0] for each in terms]))
    cells, rows = len(terms[0]), len(y)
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
    for first in range(0, len(ridges), step):
        chosen = ridges[first : first + step]
        F = basis.root(chosen)
        thin = rows > _HELD_ROWS and F.shape[2] < rows // 20
        H = Gram(Kernel("linear"), F[0]) if thin else F @ F.transpose(0, 2, 1)
        unexplained = np.stack([y, np.ones(rows)])
        unexplained = unexplained - unexplained @ F @ F.transpose(0, 2, 1)
        for s, each, start, out in zip((1, -1), terms, starts, found, strict=True):
            _fit_side(H, chosen, unexplained, s, each, solver, start, y.std(), out)
    for s, each, out in zip((1, -1), terms, found, strict=True):
        out.coef[:], out.intercept[:] = basis.regress(each[:, 0], y + s * (each[:, 4:] + out.alpha))
    return found[0], found[1]


def _fit_side(
    H: Floats | Gram,
    ridges: Floats,
    unexplained: Floats,
    s: int,
    terms: Floats,
    solver: str,
    start: Any,
    scale: float,
    out: _Fitted,
) -> None:
    """Solve the cells that have one of these ridges, in the order given, and write them into `out`."""
    cells, lines = np.nonzero(terms[:, :1] == ridges)
    if not len(cells):
        return
    settings: dict[bytes, int] = {}
    columns = np.array([settings.setdefault(row.tobytes(), len(settings)) for row in terms[cells, 1:]])
    cap, epsilon, budget, lift = np.frombuffer(b"".join(settings)).reshape(-1, 4).T[:, :, None]
    z = s * unexplained[:, :1] + (lift * unexplained[:, 1:] if lift.any() else 0)
    solution = solve(Dual(H, z, 0.0, cap, epsilon, budget, total=None), solver, start)
    out.alpha[cells], out.tube[cells] = solution.beta[lines, columns], solution.tube[lines, columns]
    out.kkt[cells], out.by_osqp[cells] = solution.kkt[lines, columns], solution.by_osqp[lines, columns]
    out.width[cells] = out.tube[cells] + terms[cells, 2]
    excess = (z - solution.product)[lines, columns] - out.width[cells, None]
    out.beyond[cells] = (excess > 1e-7 * scale).mean(axis=1)
    for (line, column), text in solution.errors.items():
        out.errors.update(dict.fromkeys(cells[(lines == line) & (columns == column)].tolist(), text))
