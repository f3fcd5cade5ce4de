"""Seok's (2014) semi-supervised support vector regression."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.dual import Dual
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.dual_model import DualModel
from ssrmodels.models.pilot import PilotModel
from ssrmodels.models.svr import PENALTY, TUBE, SupportVectorModel


class S3VR(PilotModel, SupportVectorModel):
    """minimise ½|w|² + C1 Σ_labelled |y_i - f(x_i)|_ε + C2 Σ_unlabelled |pilot(x_i) - f(x_i)|_ε

    `pilot` is any regressor, by default a cross-validated SVR whose folds come from `random_state`.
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
        kernel: str = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        solver: str = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.C1, self.C2, self.epsilon, self.pilot, self.random_state = C1, C2, epsilon, pilot, random_state
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def dual(self, K: Any, y: Floats, weight: Floats) -> Dual:
        cap = np.where(weight.any(axis=0), self.C1, self.C2)
        return Dual(K, y, -cap, cap, epsilon=self.epsilon)

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        return self.with_pseudo_labels(super().fit_path(splits, cells), splits)
