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


class SVR(SupportVectorModel):
    """minimise ½|w|² + C Σ max(|y_i - f(x_i)| - epsilon, 0)

    After `fit`: `support_` (rows of X), `dual_coef_` (1, n_support), `intercept_` (1,), `sigma2_` and `kkt_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {"C": PENALTY, "epsilon": TUBE, **DualModel.parameters}

    def __init__(
        self,
        C: float = 1.0,
        epsilon: float = 0.1,
        *,
        kernel: str = "rbf",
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

    This is libsvm's scaling of C. After `fit`: the attributes of `SVR`, and the tube's width `epsilon_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {"C": PENALTY, "nu": NU, **DualModel.parameters}

    def __init__(
        self,
        C: float = 1.0,
        nu: float = 0.5,
        *,
        kernel: str = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        solver: str = "auto",
    ) -> None:
        self.C, self.nu = C, nu
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def dual(self, K: Any, y: Floats, weight: Floats) -> Dual:
        cap = self.C * weight
        return Dual(K, y, -cap, cap, budget=self.nu * cap.sum(axis=-1, keepdims=True))
