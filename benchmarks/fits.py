"""Single fits, and predictions

All on one thread, on standardised UCI sets, with the default kernel width. The peer for `SVR`, `NuSVR` and `S3VR` is
the fastest of libsvm, libsvm on a precomputed kernel, and oneDAL, called directly at their default tolerances.
A cold fit is our estimator's `fit`, at C = 1 and C = 32. The peer for `NuTWSVR` is the faster of OSQP and DAQP, after
an explicit Cholesky solve for H.

- The narrow path is twelve values of C at `sigma2` = 1 on red wine, where most rows are free.
- `predict` is for an SVR of 1,000 rows, and 200,000 new rows, or 20,000 with many features. A third peer there is
  scikit-learn's `rbf_kernel`, in tiles. The peers predict a tenth of the rows, and their time is scaled up.
- The large `S3VR` has 200 labelled rows of Friedman's function, and a fixed SVR as its pilot.
- The other kernels are on red wine, against scikit-learn's `SVR` with the same kernel as a function or a matrix.
- Memory is the peak of what NumPy allocates during the call.
"""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import linalg
from sklearn import svm
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from threadpoolctl import threadpool_limits

from benchmarks import peers, twins
from benchmarks.data import standardised
from benchmarks.figure import Figure, once, over_sets, seconds
from ssrmodels import S3VR, SVR, NuSVR, NuTWSVR, warm_up
from ssrmodels.core.splits import Splits
from sweeps.datasets import synthetic

COLD = {"servo": 100, "yacht": 308, "cooling": 768, "red-wine": 1599, "abalone": 4177}


def _fastest(X: np.ndarray, y: np.ndarray, sigma2: float, C: float, nu: float = 0) -> float:
    calls = [partial(peer, X, y, sigma2, C, nu) for peer in peers.on_features().values()]
    calls.append(lambda: peers.libsvm_on_matrix(rbf_kernel(X, gamma=1 / sigma2), y, C, nu))
    return min(seconds(call) for call in calls)


def _twin_by(peer: Callable, model: NuTWSVR, X: np.ndarray, y: np.ndarray) -> None:
    G = np.c_[rbf_kernel(X, gamma=1 / model.sigma2_), np.ones(len(y))]
    root = linalg.solve_triangular(linalg.cholesky(G.T @ G + model.C1 * np.eye(len(G.T))), G.T, trans=1)
    solve = peer(H := root.T @ root, True)
    for problem in twins.problems(model, [{}], H, y):
        solve(*problem)


def cold() -> Iterator[Figure]:
    for kind in (SVR, NuSVR):
        times = {}
        for name, rows in COLD.items():
            X, y = standardised(name, rows)
            for C in (1, 32):
                ours = seconds(partial((model := kind(C=C)).fit, X, y))
                times[f"{name} at {C}"] = ours, _fastest(X, y, model.sigma2_, C, getattr(model, "nu", 0))
        yield from over_sets(f"A cold fit of {kind.__name__}", times, 2, 1)
    times = {}
    for name, rows in list(COLD.items())[:-2]:
        X, y = standardised(name, rows)
        ours = seconds(partial((twin := NuTWSVR()).fit, X, y))
        calls = (partial(_twin_by, peer, twin, X, y) for peer in (twins.by_daqp, twins.by_osqp))
        times[name] = ours, min(seconds(call) for call in calls)
    yield from over_sets("A cold fit of NuTWSVR", times, 2, 1)


def _ratio(work: str, ours: float, theirs: dict[str, float]) -> Figure:
    detail = f"{ours:.3g} s against " + ", ".join(f"{name} {time:.3g} s" for name, time in theirs.items())
    return Figure(work, min(theirs.values()) / ours, at_least=2, detail=detail)


def narrow() -> Figure:
    X, y = standardised("red-wine")
    C, every = 2.0 ** np.arange(-3, 9), np.arange(len(y))
    splits = Splits(X, y[None], np.ones((1, len(y))), every, np.full(len(y), -1))
    ours = seconds(lambda: SVR(sigma2=1).along({"C": C}, len(C)).fit_path(splits, len(C)))

    def on_matrix() -> None:
        K = rbf_kernel(X, gamma=1)
        for cap in C:
            peers.libsvm_on_matrix(K, y, cap)

    theirs = {"libsvm": seconds(on_matrix)}
    if "oneDAL" in peers.on_features():
        theirs["oneDAL"] = seconds(lambda: [peers.onedal(X, y, 1, cap) for cap in C])
    return _ratio("A path with a narrow kernel", ours, theirs)


def kernels() -> Iterator[Figure]:
    X, y = standardised("red-wine")
    width, function = X.shape[1], RBF(X.shape[1] ** 0.5)
    cases = {
        "the Laplacian kernel": ("laplacian", laplacian_kernel, X),
        "Matérn's kernel": ("matern", Matern(width**0.5, nu=2.5), X),
        "a function as its kernel": (function, function, X),
        "a precomputed kernel": ("precomputed", "precomputed", function(X)),
    }
    for name, (own, same, rows) in cases.items():
        models = SVR(kernel=own, sigma2=width), svm.SVR(kernel=same)
        np.testing.assert_allclose(*(model.fit(rows, y).predict(rows) for model in models), atol=0.01)
        ours, theirs = (seconds(lambda m=model, A=rows: m.fit(A, y).predict(A), 0.3) for model in models)
        yield _ratio(f"A cold fit and its predictions, with {name}", ours, {"scikit-learn": theirs})


def _megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def predict(name: str, X: np.ndarray, y: np.ndarray, rows: int) -> Iterator[Figure]:
    model, new = SVR().fit(X, y), np.random.default_rng(0).normal(size=(rows, X.shape[1]))
    gamma, centres, tenth = 1 / model.sigma2_, X[model.support_], new[: rows // 10]
    calls = {
        "libsvm": svm.SVR(gamma=gamma).fit(X, y).predict,
        "tiles": lambda A: [
            rbf_kernel(t, centres, gamma) @ model.dual_coef_[0] for t in np.split(A, len(A) // 1000)
        ],
    }
    if "oneDAL" in peers.on_features():
        calls["oneDAL"] = peers.onedal(X, y, model.sigma2_, 1).predict
    theirs = {peer: 10 * seconds(partial(call, tenth), 0.2) for peer, call in calls.items()}
    yield _ratio(f"`predict`, {name}", seconds(lambda: model.predict(new)), theirs)
    yield Figure(f"`predict`, {name}: memory", _megabytes(lambda: model.predict(new)), "MB")


def large(unlabelled: int) -> Iterator[Figure]:
    sample = synthetic("friedman", rows=200 + unlabelled, labels=200, sd=1).draw(np.random.default_rng, 0)
    X, y = sample.X, (sample.y - np.nanmean(sample.y)) / np.nanstd(sample.y)
    model = S3VR(C1=8, pilot=SVR(C=8))
    ours = seconds(lambda: model.fit(X, y))
    known, z = np.isfinite(y), y.copy()
    z[~known], weight = model.pseudo_labels_, np.where(known, model.C1, model.C2)
    theirs = {
        name: once(partial(peer, X, z, model.sigma2_, 1, weight=weight))[0]
        for name, peer in peers.on_features().items()
    }
    work = f"`S3VR`, {unlabelled:,} unlabelled rows"
    yield _ratio(work, ours, theirs)
    yield Figure(f"{work}: memory", _megabytes(lambda: model.fit(X, y)), "MB", at_most=2000)


def run() -> Iterator[Figure]:
    with threadpool_limits(1):
        warm_up()
        yield from cold()
        yield narrow()
        yield from kernels()
        yield from predict("8 features", *standardised("concrete", 1000), 200_000)
        for features in (100, 700):
            X = np.random.default_rng(1).normal(size=(1000, features))
            yield from predict(f"{features} features", X, np.sin(X[:, 0]) + X[:, 1], 20_000)
        for unlabelled in (10_000, 100_000):
            yield from large(unlabelled)
