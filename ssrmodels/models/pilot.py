"""Models that train on labels and on pseudo-labels, from a pilot that is fitted afresh in every split."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.dual import Dual
from ssrmodels.core.kernels import Expansion
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.rows import is_pairwise
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.dual_model import DualModel
from ssrmodels.models.kernel_model import KernelModel
from ssrmodels.models.kernel_ridge import SQUARED_PENALTY, least_squares
from ssrmodels.models.svr import PENALTY, SVR, TUBE, SupportVectorModel
from ssrmodels.search import GridCV
from ssrmodels.search.nested import pseudo_labels


class PilotModel(KernelModel):
    """A model that trains on the labels and on its `pilot`'s pseudo-labels. List it first among the bases."""

    semi_supervised: ClassVar[bool] = True

    pilot: Any
    random_state: int | None

    def default_pilot(self) -> Any:
        """The pilot used when none is given: a cross-validated SVR, in the user's own kernel or else the RBF."""
        kernel = self.kernel if self.precomputed or callable(self.kernel) else "rbf"
        return GridCV(
            SVR(kernel=kernel, solver=getattr(self, "solver", "auto")), random_state=self.random_state
        )

    def with_scoring(self, scoring: Any) -> Self:
        """A shallow copy whose default pilot, if it uses that, is tuned on this loss."""
        model = self._copy()
        if self.pilot is None and scoring is not None:
            model.pilot = self.default_pilot().set_params(scoring=scoring)
        return model

    def helper(self) -> Any:
        return self.default_pilot() if self.pilot is None else self.pilot

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Fit on the rows of X. NaN in y marks an unlabelled row. `groups` and weights reach the pilot too."""
        return self._fit(X, y, sample_weight, groups)

    def targets(self, splits: Splits) -> Floats:
        """Each split's labels, with its own pilot's predictions on the unlabelled rows."""
        # What decides the pilot is stored beside its labels, so that its id stays its own.
        source = self.kernel if self.pilot is None and callable(self.kernel) else self.pilot
        key = "pilot", id(source), self.random_state
        return splits.shared(key, lambda: (source, self._pseudo_labels(splits)))[1]

    def _pseudo_labels(self, splits: Splits) -> Floats:
        pilot = self.helper()
        if splits.unlabelled.any() and is_pairwise(pilot) != self.precomputed:
            raise ValueError(
                "A model and its pilot see the same X: give both kernel='precomputed', or neither."
            )
        return pseudo_labels(pilot, splits)

    def with_pseudo_labels(self, fits: Fits, splits: Splits) -> Fits:
        found = {"pseudo_labels_": self.targets(splits)[-1, splits.unlabelled]}
        return replace(fits, attributes=fits.attributes | found)


class S3VR(PilotModel, SupportVectorModel):
    """minimise ½|w|² + C1 Σ_labelled |y_i - f(x_i)|_ε + C2 Σ_unlabelled |pilot(x_i) - f(x_i)|_ε

    After Seok (2014).

    Parameters:
        C1: the price of an error on a labelled row.
        C2: the price on an unlabelled row. At 0 they count for nothing.
        epsilon: the tube's half-width, in the target's units.
        pilot: the regressor that gives the pseudo-labels; by default a cross-validated SVR.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        solver: "auto" for the active-set method with OSQP behind it, or "osqp" alone.
        random_state: the seed of the default pilot's folds.

    After `fit`: the attributes of `SVR`, and `pseudo_labels_` for the unlabelled rows, in order.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "C1": PENALTY,
        "C2": Parameter(-1, powers_of_two(-7, 3, 2), path=True, closed=True),
        "epsilon": TUBE,
        **DualModel.parameters,
    }

    def __init__(
        self,
        C1: float = 1.0,
        C2: float = 0.125,
        epsilon: float = 0.1,
        *,
        pilot: Any = None,
        kernel: Any = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        solver: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.C1, self.C2, self.epsilon, self.pilot, self.random_state = C1, C2, epsilon, pilot, random_state
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def dual(self, K: Any, y: Floats, weight: Floats) -> Dual:
        own = weight.max(axis=0)
        cap = np.where(own > 0, self.C1 * own, self.C2)
        return Dual(K, y, -cap, cap, epsilon=self.epsilon)

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        return self.with_pseudo_labels(super().fit_path(splits, cells), splits)


class _S3LeastSquares(PilotModel):
    parameters: ClassVar[Mapping[str, Parameter]] = {
        "C1": SQUARED_PENALTY,
        "C2": Parameter(-1, powers_of_two(-7, 2, 3), path=True, closed=True),
        **KernelModel.parameters,
    }
    most_rows = 15_000

    def __init__(
        self,
        C1: float = 8.0,
        C2: float = 0.125,
        *,
        pilot: Any = None,
        kernel: Any = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        random_state: int | None = 0,
    ) -> None:
        self.C1, self.C2, self.pilot, self.random_state = C1, C2, pilot, random_state
        self.kernel, self.sigma2, self.degree = kernel, sigma2, degree

    def memory(self, rows: int) -> int:
        return 6 * 8 * rows**2

    def seconds(self, labelled: int, unlabelled: int, features: int) -> float:
        eliminating = (
            1e-10 * (labelled + unlabelled) ** 2 + (6e-14 * unlabelled + 5e-13 * labelled) * unlabelled**2
        )
        return 1e-5 + eliminating + (1e-9 * labelled**2 + 1.4e-12 * labelled**3) / (1 if unlabelled else 4)

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        kernel, penalties = self.kernel_on(splits), (np.ravel(self.C1), np.ravel(self.C2))
        held_out, a, b = least_squares(
            self.gram(splits, kernel),
            splits,
            self.targets(splits),
            *penalties,
            free_intercept=self.shift_invariant,
        )
        fits = Fits(held_out, Expansion(kernel, splits.X, a, b))
        return self.with_pseudo_labels(fits, splits)


class S3LSSVR(_S3LeastSquares):
    """minimise |w|² + C1 Σ_labelled (y_i - f(x_i))² + C2 Σ_unlabelled (pilot(x_i) - f(x_i))²

    f has a free intercept, so C2 = 0 gives least-squares SVR. After Xu et al. (2011).

    Parameters:
        C1: the price of an error on a labelled row.
        C2: the price on an unlabelled row. At 0 they count for nothing.
        pilot: the regressor that gives the pseudo-labels; by default a cross-validated SVR.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        random_state: the seed of the default pilot's folds.

    After `fit`: `pseudo_labels_`, `intercept_`, `coef_` (linear kernel only) and `sigma2_`.
    """

    shift_invariant = True


class S3KRR(_S3LeastSquares):
    """The objective of `S3LSSVR`, with the intercept fixed at the mean label.

    C2 = 0 gives kernel ridge regression on centred targets. After Cortes and Mohri (2007) and Seok (2013).

    Parameters:
        C1: the price of an error on a labelled row.
        C2: the price on an unlabelled row. At 0 they count for nothing.
        pilot: the regressor that gives the pseudo-labels; by default a cross-validated SVR.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        random_state: the seed of the default pilot's folds.

    After `fit`: `pseudo_labels_`, `intercept_`, `coef_` (linear kernel only) and `sigma2_`.
    """
