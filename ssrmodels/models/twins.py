"""The three twin regressors. C1 and C3 are ridges, and C2 and C4 are penalties."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.models.svr import NU, TUBE
from ssrmodels.models.twin_model import Side, TwinModel

_RIDGE = Parameter(+1, powers_of_two(-10, 2, 2), path=True)
_PENALTY = Parameter(-1, powers_of_two(-7, 1, 2), path=True)


def _lower(parameter: Parameter) -> Parameter:
    return replace(parameter, grid=(), optional=True)


def _or(own: Any, upper: Any) -> Any:
    return upper if own is None else own


class NuTWSVR(TwinModel):
    """ν-twin SVR (Rastogi, Anand and Chandra 2017). With s = +1 for the upper function and l rows:

        minimise (C1/2)|u|² + ½|y - Gu|² + C2 (nu·ε + Σξ/l)   subject to  s(y - Gu) ≤ ε + ξ,  ξ ≥ 0,  ε ≥ 0

    The lower function has s = -1.

    Parameters:
        C1: the upper function's ridge. A larger one regularises more.
        C2: its price of a row beyond the tube.
        nu: in (0, 1]; at least its share of rows beyond the tube, and at most that of support vectors.
        C3: the lower function's ridge; by default C1.
        C4: its price; by default C2.
        nu2: its share; by default nu.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        solver: "auto" for the active-set method with OSQP behind it, or "osqp" alone.

    After `fit`: the attributes of `EpsilonTSVR`, and each side's width, `epsilon1_` and `epsilon2_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "C1": _RIDGE,
        "C2": replace(_PENALTY, grid=powers_of_two(-2, 7, 3)),
        "nu": NU,
        "C3": _lower(_RIDGE),
        "C4": _lower(_PENALTY),
        "nu2": _lower(NU),
        **TwinModel.parameters,
    }
    learns_tube = True

    def __init__(
        self,
        C1: float = 0.0625,
        C2: float = 1.0,
        nu: float = 0.25,
        *,
        C3: float | None = None,
        C4: float | None = None,
        nu2: float | None = None,
        kernel: Any = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        solver: str = "auto",
    ) -> None:
        self.C1, self.C2, self.nu, self.C3, self.C4, self.nu2 = C1, C2, nu, C3, C4, nu2
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def sides(self, rows: float) -> tuple[Side, Side]:
        C3, C4, nu2 = _or(self.C3, self.C1), _or(self.C4, self.C2), _or(self.nu2, self.nu)
        return Side(self.C1, self.C2 / rows, budget=self.C2 * self.nu), Side(C3, C4 / rows, budget=C4 * nu2)


class EpsilonTSVR(TwinModel):
    """ε-twin SVR (Shao et al. 2013, who number the ridge and the penalty the other way round):

        minimise (C1/2)|u|² + ½|y - Gu|² + C2 Σξ   subject to  s(y - Gu) ≤ epsilon + ξ,  ξ ≥ 0

    The upper function has s = +1, and the lower s = -1.

    Parameters:
        C1: the upper function's ridge. A larger one regularises more.
        C2: its price of a row beyond the tube.
        epsilon: its tube's width, in the target's units.
        C3: the lower function's ridge; by default C1.
        C4: its price; by default C2.
        epsilon2: its width; by default epsilon.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        solver: "auto" for the active-set method with OSQP behind it, or "osqp" alone.

    After `fit`: each side's shares of rows, `errors1_`, `errors2_`, `support1_` and `support2_`; `support_` (rows
    of X), `support_vectors_`, `intercept_`, `coef_` (linear kernel only), `sigma2_`, `solver_` and `kkt_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "C1": _RIDGE,
        "C2": _PENALTY,
        "epsilon": replace(TUBE, grid=powers_of_two(-3, -1, 2)),
        "C3": _lower(_RIDGE),
        "C4": _lower(_PENALTY),
        "epsilon2": _lower(TUBE),
        **TwinModel.parameters,
    }

    def __init__(
        self,
        C1: float = 0.0625,
        C2: float = 0.125,
        epsilon: float = 0.1,
        *,
        C3: float | None = None,
        C4: float | None = None,
        epsilon2: float | None = None,
        kernel: Any = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        solver: str = "auto",
    ) -> None:
        self.C1, self.C2, self.epsilon, self.C3, self.C4, self.epsilon2 = C1, C2, epsilon, C3, C4, epsilon2
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def sides(self, rows: float) -> tuple[Side, Side]:
        lower = Side(_or(self.C3, self.C1), _or(self.C4, self.C2), _or(self.epsilon2, self.epsilon))
        return Side(self.C1, self.C2, self.epsilon), lower


class TSVR(EpsilonTSVR):
    """Twin SVR (Peng 2010): `EpsilonTSVR`'s problem with no tube, fitted to y + epsilon and to y - epsilon2.

    Its two functions are themselves the bounds. In kernel form the ridge C1 is its only regulariser.

    Parameters:
        C1: the upper function's ridge. A larger one regularises more.
        C2: its price of a row beyond it.
        epsilon: how far its targets are raised.
        C3: the lower function's ridge; by default C1.
        C4: its price; by default C2.
        epsilon2: how far its targets are lowered; by default epsilon.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        solver: "auto" for the active-set method with OSQP behind it, or "osqp" alone.

    After `fit`: the attributes of `EpsilonTSVR`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {**EpsilonTSVR.parameters, "epsilon": TUBE}

    def sides(self, rows: float) -> tuple[Side, Side]:
        upper, lower = (Side(side.ridge, side.cap, lift=side.epsilon) for side in super().sides(rows))
        return upper, lower
