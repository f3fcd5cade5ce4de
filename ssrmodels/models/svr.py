"""Support vector regression, with a fixed tube or with one that the data decide."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from ssrmodels.core.arrays import Floats
from ssrmodels.core.dual import Dual
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.models.dual_model import DualModel

PENALTY = Parameter(-1, powers_of_two(-3, 8), path=True)
TUBE = Parameter(+1, path=True, closed=True)
NU = Parameter(-1, powers_of_two(-3, -1), path=True, high=1)


class SupportVectorModel(DualModel):
    """A dual in K itself, with a free intercept."""

    on_demand = True
    shift_invariant = True
    most_rows = 2_000_000
    parallel_from = math.inf

    @property
    def shares_kernel(self) -> bool:
        """Whether a fit on some rows equals one on more rows, the others held out, once `sigma2` is given."""
        return not self.semi_supervised


class SVR(SupportVectorModel):
    """minimise ½|w|² + C Σ max(|y_i - f(x_i)| - epsilon, 0)

    Parameters:
        C: the price of a unit of error beyond the tube.
        epsilon: the tube's half-width, in the target's units.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        solver: "auto" for the active-set method with OSQP behind it, or "osqp" alone.

    After `fit`: `support_` (rows of X), `support_vectors_`, `n_support_`, `dual_coef_` (1, n_support),
    `intercept_` (1,), `coef_` (1, features; linear kernel only), `sigma2_`, `solver_` and `kkt_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {"C": PENALTY, "epsilon": TUBE, **DualModel.parameters}

    def __init__(
        self,
        C: float = 1.0,
        epsilon: float = 0.1,
        *,
        kernel: Any = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        solver: str = "auto",
    ) -> None:
        self.C, self.epsilon = C, epsilon
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def dual(self, K: Any, y: Floats, weight: Floats) -> Dual:
        cap = self.C * weight
        return Dual(K, y, -cap, cap, epsilon=self.epsilon)


class NuSVR(SupportVectorModel):
    """minimise ½|w|² + C (nu·n·ε + Σ max(|y_i - f(x_i)| - ε, 0))  over w, b and ε ≥ 0

    Parameters:
        C: the price of a unit of error beyond the tube, as libsvm scales it.
        nu: in (0, 1]; at least the share of rows beyond the tube, and at most that of support vectors.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        solver: "auto" for the active-set method with OSQP behind it, or "osqp" alone.

    After `fit`: the attributes of `SVR`, and the tube's width `epsilon_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {"C": PENALTY, "nu": NU, **DualModel.parameters}

    def __init__(
        self,
        C: float = 1.0,
        nu: float = 0.5,
        *,
        kernel: Any = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        solver: str = "auto",
    ) -> None:
        self.C, self.nu = C, nu
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def dual(self, K: Any, y: Floats, weight: Floats) -> Dual:
        cap = self.C * weight
        return Dual(K, y, -cap, cap, budget=self.nu * cap.sum(axis=-1, keepdims=True))
