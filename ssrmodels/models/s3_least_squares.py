"""Least-squares regressors that train on labels and on a pilot's pseudo-labels."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ssrmodels.core.kernels import Expansion
from ssrmodels.core.model import KernelModel
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.kernel_ridge import SQUARED_PENALTY, least_squares
from ssrmodels.models.pilot import PilotModel


class _S3LeastSquares(PilotModel, KernelModel):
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
        kernel: str = "rbf",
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
            splits.gram(kernel), splits, self.targets(splits), *penalties, free_intercept=self.shift_invariant
        )
        fits = Fits(held_out, Expansion(kernel, splits.X, a, b), attributes={"sigma2_": kernel.sigma2})
        return self.with_pseudo_labels(fits, splits)


class S3LSSVR(_S3LeastSquares):
    """minimise |w|² + C1 Σ_labelled (y_i - f(x_i))² + C2 Σ_unlabelled (pilot(x_i) - f(x_i))²

    f has a free intercept, so C2 = 0 gives least-squares SVR. After Xu et al. (2011). `pilot` is as in `S3VR`.
    After `fit`: `pseudo_labels_` and `sigma2_`.
    """

    shift_invariant = True


class S3KRR(_S3LeastSquares):
    """The objective of `S3LSSVR`, with the intercept fixed at the mean label.

    C2 = 0 gives kernel ridge regression on centred targets. After Cortes and Mohri (2007) and Seok (2013).
    After `fit`: `pseudo_labels_` and `sigma2_`.
    """
