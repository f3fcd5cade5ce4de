"""Manifold regularisation (Belkin, Niyogi and Sindhwani 2006): supervised models in a graph's kernel."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack
from scipy.sparse.csgraph import connected_components

from ssrmodels.core.arrays import Floats
from ssrmodels.core.kernels import Distances, Expansion, Kernel
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.dual_model import DualModel
from ssrmodels.models.kernel_model import KernelModel
from ssrmodels.models.kernel_ridge import SQUARED_PENALTY, least_squares
from ssrmodels.models.svr import SVR, TUBE

Lift = Callable[[Floats], Floats]
_ENTRIES_AT_ONCE = 1 << 16

_GRAPH = {
    "graph_weight": Parameter(+1, (0.0, 64.0), closed=True),
    "n_neighbors": Parameter(+1, integer=True),
}
_WIDTHS = replace(KernelModel.parameters["sigma2"], grid=powers_of_two(-2, 10, 2))


class GraphModel(KernelModel):
    """A supervised model on the labelled rows, in the kernel

        k̃(x, z) = k(x, z) - k(x)'(I + MK)⁻¹ M k(z),    M = graph_weight · L

    which adds graph_weight · Σ_edges (f(x_i) - f(x_j))² to |w|². L is the Laplacian of the graph that joins
    each training row to its `n_neighbors` nearest. A fold's held-out rows stay in that graph, unlabelled.
    """

    semi_supervised: ClassVar[bool] = True
    most_rows = 15_000

    graph_weight: float
    n_neighbors: int

    def fit_labelled(self, K: Floats, kernel: Kernel, splits: Splits, cells: int) -> Fits:
        """The supervised model's `fit_path` on splits of labelled rows, whose kernel matrix is K."""
        raise NotImplementedError

    def memory(self, rows: int) -> int:
        return 6 * 8 * rows**2 + 20_000 * rows

    def seconds(self, labelled: int, unlabelled: int, features: int) -> float:
        rows = labelled + unlabelled
        return 1.2e-5 + 6e-11 * rows**2 + 9e-14 * rows**3 + 1e-9 * labelled**2 + 1.6e-12 * labelled**3

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        kernel, rows = self.kernel_on(splits), splits.labelled
        labelled = splits.shared("labelled alone", lambda: _labelled_alone(splits))
        if self.graph_weight:
            K, lift = self._deformed(kernel, splits)
        elif self.precomputed:
            K, lift = self.gram(splits, kernel)[np.ix_(rows, rows)], None
        else:
            K, lift = self.gram(labelled, kernel), None
        return _lifted(self.fit_labelled(K, kernel, labelled, cells), kernel, splits, lift)

    def _deformed(self, kernel: Kernel, splits: Splits) -> tuple[Floats, Lift]:
        """k̃ among the labelled rows, and the map from their coefficients in k̃ to those of all rows in k.

        (I + MK)⁻¹M is (K + M⁻¹)⁻¹, which is symmetric, and all widths and weights share one inverse of L. That
        inverse is infinite along Z, the indicators of the graph's components, so those directions are projected out.
        """
        inverse, Z = splits.shared(
            ("graph", self.n_neighbors),
            lambda: _inverse(laplacian(splits.X, self.n_neighbors, self.precomputed)),
        )
        K, rows = self.gram(splits, kernel), splits.labelled
        sides = np.concatenate([K[rows], Z])
        K_LL, count = sides[: len(rows), rows], len(rows)
        system = blas.daxpy(inverse.ravel("F"), K.ravel(), a=1 / self.graph_weight).reshape(K.shape)
        factor, failed = lapack.dpotrf(system.T, lower=True, clean=False, overwrite_a=True)
        if failed:
            raise ValueError(
                f"A graph_weight of {self.graph_weight:g} times the kernel's values is too large for rounding. "
                "Lower it, or scale the features."
            )
        solved = blas.dtrsm(1.0, factor, sides.T, lower=True, overwrite_b=True)
        V, W = solved[:, :count], solved[:, count:]
        V = blas.dgemm(-1.0, W, np.linalg.solve(W.T @ W, W.T @ V), 1.0, V, overwrite_c=True)

        def lift(coef: Floats) -> Floats:
            lifted = blas.dtrsm(-1.0, factor, V @ coef.T, lower=True, trans_a=True).T
            lifted[:, rows] += coef
            return lifted

        return K_LL - V.T @ V, lift


class LapRLS(GraphModel):
    """minimise |w|² + C Σ_labelled (y_i - f(x_i))² + graph_weight Σ_edges (f(x_i) - f(x_j))²

    The intercept is the mean label, so graph_weight = 0 gives kernel ridge regression on centred targets.

    Parameters:
        C: the price of a squared error on a labelled row.
        graph_weight: the price of differences between neighbours. At 0 the unlabelled rows count for nothing.
        n_neighbors: how many nearest rows the graph joins to each.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.

    After `fit`: `intercept_`, `coef_` (linear kernel only) and `sigma2_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "C": SQUARED_PENALTY,
        **_GRAPH,
        **KernelModel.parameters,
        "sigma2": _WIDTHS,
    }

    def __init__(
        self,
        C: float = 256.0,
        graph_weight: float = 16.0,
        n_neighbors: int = 6,
        *,
        kernel: Any = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
    ) -> None:
        self.C, self.graph_weight, self.n_neighbors = C, graph_weight, n_neighbors
        self.kernel, self.sigma2, self.degree = kernel, sigma2, degree

    def fit_labelled(self, K: Floats, kernel: Kernel, splits: Splits, cells: int) -> Fits:
        size = 0.0 if self.precomputed else kernel.diagonal(splits.X).max()
        held_out, a, b = least_squares(K, splits, splits.y, np.ravel(self.C), np.zeros(cells), False, size)
        return Fits(held_out, Expansion(kernel, splits.X, a, b))


class LapSVR(GraphModel):
    """minimise ½|w|² + C Σ_labelled |y_i - f(x_i)|_ε + (graph_weight/2) Σ_edges (f(x_i) - f(x_j))²

    graph_weight = 0 gives `SVR`.

    Parameters:
        C: the price of a unit of error beyond the tube.
        graph_weight: the price of differences between neighbours. At 0 the unlabelled rows count for nothing.
        n_neighbors: how many nearest rows the graph joins to each.
        epsilon: the tube's half-width, in the target's units.
        kernel: "rbf", "laplacian", "matern", "linear", "poly", "precomputed", or a function k(A, B).
        sigma2: the kernel's width, which is 1 / gamma. By default it follows the features' spread.
        degree: the polynomial's degree. Matérn's smoothness is degree - ½.
        solver: "auto" for the active-set method with OSQP behind it, or "osqp" alone.

    After `fit`: the attributes of `SVR` but `dual_coef_`, since every training row enters f.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "C": Parameter(-1, powers_of_two(-2, 12, 2), path=True),
        "epsilon": TUBE,
        **_GRAPH,
        **DualModel.parameters,
        "sigma2": _WIDTHS,
    }
    shift_invariant = True

    def __init__(
        self,
        C: float = 128.0,
        graph_weight: float = 16.0,
        n_neighbors: int = 6,
        epsilon: float = 0.1,
        *,
        kernel: Any = "rbf",
        sigma2: float | None = None,
        degree: int = 3,
        solver: str = "auto",
    ) -> None:
        self.C, self.graph_weight, self.n_neighbors, self.epsilon = C, graph_weight, n_neighbors, epsilon
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def fit_labelled(self, K: Floats, kernel: Kernel, splits: Splits, cells: int) -> Fits:
        svr = _GivenMatrix(self.C, self.epsilon, sigma2=kernel.sigma2, solver=self.solver)
        svr.K = K
        return svr.fit_path(splits, cells)


class _GivenMatrix(SVR):
    K: Floats

    def matrix(self, splits: Splits, kernel: Kernel, fits: int) -> Floats:
        return self.K


def _labelled_alone(splits: Splits) -> Splits:
    rows = splits.labelled
    y, weight = splits.y.take(rows, axis=1), splits.weight.take(rows, axis=1)
    return Splits(splits.X[rows], y, weight, np.arange(len(rows)), splits.fold, splits.final)


def _lifted(fits: Fits, kernel: Kernel, splits: Splits, lift: Lift | None) -> Fits:
    """Fits in k̃ on the labelled rows, restated in k on all rows."""
    functions, confirm, rows = fits.functions, fits.confirm, splits.labelled
    if isinstance(functions, Expansion) and splits.final:
        coef = np.zeros((len(functions.coef), len(splits.X)))
        coef[:, rows] = functions.coef
        coef = coef if lift is None else lift(functions.coef)
        functions = Expansion(kernel, splits.X, coef, functions.intercept)
    attributes = {"support_": rows[fits.attributes["support_"]]} if "support_" in fits.attributes else {}
    again = None if confirm is None else lambda cell: _lifted(confirm(cell), kernel, splits, lift)
    return replace(fits, functions=functions if splits.final else None, attributes=attributes, confirm=again)


def laplacian(X: Floats, neighbours: int, precomputed: bool = False) -> Any:
    """The Laplacian of the symmetrised nearest-neighbour graph, whose edges weigh 1.

    Rows that tie with the last neighbour are all joined, so that neither row order nor rounding picks one.
    If X is a `precomputed` kernel, the distances are those in its feature space.
    """
    n, found = len(X), []
    last, step = min(neighbours, n - 1), max(16, _ENTRIES_AT_ONCE // n)  # Position 0 is the row itself.
    measure = Distances(X)
    for first in range(0, n, step):
        part, own = X[first : first + step], X.diagonal()[first : first + step, None]
        distances = np.abs(X.diagonal() + own - 2 * part if precomputed else measure.of(part))
        reach = np.partition(distances, last, axis=1)[:, last] * (1 + 1e-9) + 1e-13 * distances.mean(axis=1)
        found.append(first * n + np.flatnonzero(distances <= reach[:, None]))
    rows, columns = np.divmod(np.concatenate(found), n)
    nearest = sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=(n, n))
    edges = (nearest + nearest.T).astype(float)
    return (sparse.diags_array(edges.sum(axis=1)) - edges).tocsr()


def _inverse(L: Any) -> tuple[Floats, Floats]:
    """The lower triangle of an inverse of L, which holds up to terms in Z, and the components' indicators Z."""
    count, component = connected_components(L, directed=False)
    Z = (component == np.arange(count)[:, None]).astype(float)
    grounded, firsts = L.toarray(order="C").T, Z.argmax(axis=1)
    grounded[firsts, firsts] += 1
    factor = lapack.dpotrf(grounded, lower=True, clean=False, overwrite_a=True)[0]
    return lapack.dpotri(factor, lower=True, overwrite_c=True)[0], Z
