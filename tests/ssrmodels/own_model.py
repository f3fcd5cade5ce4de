"""A model that the package does not have, stated by its dual alone."""

from typing import ClassVar

from ssrmodels import Dual, DualModel, Parameter


class QuantileSVR(DualModel):
    parameters: ClassVar = {
        "C": Parameter(-1, path=True),
        "tau": Parameter(path=True),
        **DualModel.parameters,
    }

    def __init__(self, C=1.0, tau=0.5, kernel="rbf", sigma2=None, solver="auto"):
        self.C, self.tau, self.kernel, self.sigma2, self.solver = C, tau, kernel, sigma2, solver

    def dual(self, K, y, weight):
        return Dual(K, y, self.C * (self.tau - 1) * weight, self.C * self.tau * weight)
