"""Twin grids

One of the ten folds of each twin model's default grid, on one thread, on standardised UCI sets. Folds share nothing
but the kernel, on either side. The peer is the faster of OSQP at a tolerance of 1e-6 and DAQP at its defaults. Each is
set up once for a ridge, and warm-started along the other parameters and from one side to the other. It gets our
decomposition of each kernel and our matrix H for each ridge, and their time counts on both sides.

So that it finishes, the peer solves for one ridge at each kernel width, each ridge in turn, and its time is scaled up.
It is stopped once it is 50 times slower, so 50 is a lower bound. The sets past 800 rows are left out, since
they would take it many minutes.
"""

from collections.abc import Callable, Iterator
from functools import partial

import daqp
import numpy as np
import osqp
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.data import SETS, standardised
from benchmarks.figure import Figure, once, over_sets, seconds
from benchmarks.peers import rbf
from ssrmodels import TSVR, EpsilonTSVR, GridCV, NuTWSVR, warm_up
from ssrmodels.core.splits import Splits
from ssrmodels.models.ridge_basis import RidgeBasis
from ssrmodels.models.twin_model import TwinModel

_MOST = 50
# Solves  minimise ½α'Hα + q'α  subject to  0 ≤ (α, Σα) ≤ top.
Solve = Callable[[np.ndarray, np.ndarray], object]


def by_osqp(H: np.ndarray, budgeted: bool) -> Solve:
    rows, model = len(H), osqp.OSQP(algebra="builtin")
    A = sparse.vstack([sparse.identity(rows), np.ones((int(budgeted), rows))], format="csc")
    P, zeros = sparse.csc_matrix(np.triu(H)), np.zeros(A.shape[0])
    model.setup(
        P, zeros[:rows], sparse.csc_matrix(A), zeros, zeros + 1, eps_abs=1e-6, eps_rel=1e-6, verbose=False
    )
    return lambda q, top: (model.update(q=q, u=top), model.solve(raise_error=False))


def by_daqp(H: np.ndarray, budgeted: bool) -> Solve:
    rows, model = len(H), daqp.Model()
    zeros = np.zeros(rows + budgeted)
    model.setup(H, zeros[:rows], np.ones((int(budgeted), rows)), zeros + 1, zeros)
    return lambda q, top: (model.update(f=q, bupper=top), model.solve())


def problems(model: TwinModel, cells: list[dict], H: np.ndarray, y: np.ndarray) -> Iterator[tuple]:
    for k, s in enumerate((1, -1)):
        for cell in cells[::s]:
            side = clone(model).set_params(**cell).sides(len(y))[k]
            t = y + s * side.lift
            budget = [side.budget] if model.learns_tube else []
            yield side.epsilon - s * (t - H @ t), np.array([side.cap] * len(y) + budget)


def _loop(model: TwinModel, X: np.ndarray, y: np.ndarray, peer: Callable[..., Solve], most: float) -> float:
    """The peer's seconds for the fold, or `most` if they are more."""
    grid, total = GridCV(model).grid(), 0.0
    for number, path in enumerate(grid.paths(np.arange(grid.size))):
        ridges = np.unique(path.varied["C1"])
        ridge = ridges[3 * number % len(ridges)]
        chosen = np.flatnonzero(path.varied["C1"] == ridge)
        cells = [{name: column[k] for name, column in path.varied.items()} for k in chosen]
        decomposing, basis = once(
            partial(RidgeBasis.of_kernel, rbf(X, X, path.fixed["sigma2"]), np.ones((1, len(y))))
        )
        building, H = once(
            lambda basis=basis, ridge=ridge: (F := basis.root(np.full((1, 1, 1), ridge))[0, 0]) @ F.T
        )
        setting_up, solve = once(partial(peer, H, model.learns_tube))
        total += decomposing + len(ridges) * (building + setting_up)
        for problem in problems(model, cells, H, y):
            total += len(ridges) * once(partial(solve, *problem))[0]
            if total > most:
                return most
    return total


def measure(model: TwinModel, name: str) -> tuple[float, float]:
    """Our seconds, and the peer's."""
    X, y = standardised(name)
    train = np.arange(len(y)) % 10 > 0
    grid, fold = GridCV(model).grid(), np.where(train, -1, 0)
    splits = Splits(X, (y * train)[None], 1.0 * train[None], np.arange(len(y)), fold, final=False)

    def fit() -> None:
        for path in grid.paths(np.arange(grid.size)):
            own = clone(model).set_params(**path.fixed).along(path.varied, len(path.cells))
            assert not own.fit_path(splits, len(path.cells)).errors

    ours = seconds(fit)
    theirs = _MOST * ours
    for peer in (by_daqp, by_osqp):
        theirs = _loop(model, X[train], y[train], peer, theirs)
    return ours, theirs


MODELS = (NuTWSVR(), EpsilonTSVR(), TSVR())


def run() -> Iterator[Figure]:
    with threadpool_limits(1):
        warm_up()
        for model in MODELS:
            times = {name: measure(model, name) for name, rows in SETS.items() if rows <= 800}
            yield from over_sets(type(model).__name__, times, 30, 15)
