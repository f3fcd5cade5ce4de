"""The first run, and OSQP alone

Each first run is a new process with an empty Numba cache, timed from Python's start. The first fit is `SVR().fit` and
`predict` on 100 rows. Compiling is what an empty cache adds to `warm_up`, which is all that a sweep's node compiles.

With `solver="osqp"`, `GridCV.fit` cross-validates 12 values of `C` and 9 of `sigma2` over five folds, on one thread.
The plain loop sets OSQP up once for each fold and kernel, on the whole dual, and warm-starts it along `C`. Its
tolerance is 1e-6, it is not checked, and it may stop at OSQP's limit of iterations. It is timed on one fold, and its
time is scaled up.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import osqp
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.data import standardised
from benchmarks.figure import Figure, once, seconds
from benchmarks.peers import rbf
from ssrmodels import SVR, GridCV, warm_up
from sweeps.studies import seok2014

FIRST_FIT = """
import numpy as np
from ssrmodels import SVR
X = np.random.default_rng(0).normal(size=(100, 5))
SVR().fit(X, np.sin(X).sum(axis=1)).predict(X)
"""
C, WIDTHS = 2.0 ** np.arange(-3, 9), 2.0 ** np.arange(-2, 7)


def _cold_then_warm(code: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
        options = {"env": environment | {"NUMBA_CACHE_DIR": cache}, "check": True, "capture_output": True}
        return [once(lambda: subprocess.run([sys.executable, "-c", code], **options))[0] for _ in range(2)]


def plain_loop(X: np.ndarray, y: np.ndarray) -> None:
    signs = np.repeat([1.0, -1.0], len(y))
    A = sparse.csc_matrix(sparse.vstack([sparse.identity(len(signs)), signs[None]]))
    top = np.append(np.abs(signs), 0)
    for sigma2 in WIDTHS:
        P = sparse.csc_matrix(np.triu(np.tile(rbf(X, X, sigma2), (2, 2)) * np.outer(signs, signs)))
        model, q = osqp.OSQP(algebra="builtin"), 0.1 - signs * np.tile(y, 2)
        model.setup(P, q, A, 0 * top, top, eps_abs=1e-6, eps_rel=1e-6, verbose=False)
        for cap in C:
            model.update(u=cap * top)
            model.solve(raise_error=False)


def _grid(name: str, rows: int) -> Figure:
    X, y = standardised(name, rows)
    search = GridCV(SVR(solver="osqp"), {"C": C, "sigma2": WIDTHS}, cv=5)
    ours = seconds(lambda: search.fit(X, y))
    assert np.isfinite(search.cv_results_["cv_mse"]).all()
    theirs = 5 * once(lambda: plain_loop(X[search.folds_ > 0], y[search.folds_ > 0]))[0]
    detail = f"{ours:.2f} s against {theirs:.2f} s"
    return Figure(f"OSQP alone, {rows} rows of {name}", theirs / ours, at_least=5, detail=detail)


def _with_osqp(search: GridCV) -> GridCV:
    search = clone(search)
    return search.set_params(**{name: "osqp" for name in search.get_params() if name.endswith("solver")})


def run() -> Iterator[Figure]:
    yield Figure("The first fit, imports included", _cold_then_warm(FIRST_FIT)[0], "s", at_most=5)
    cold, warm = _cold_then_warm("import ssrmodels; ssrmodels.warm_up()")
    yield Figure("Compiling", cold - warm, "s", at_most=12, detail=f"{cold:.1f} s against {warm:.1f} s")
    warm_up()
    with threadpool_limits(1), tempfile.TemporaryDirectory() as out:
        yield from (_grid(*case) for case in (("yacht", 25), ("auto-mpg", 100), ("concrete", 200)))
        methods = {name: _with_osqp(search) for name, search in seok2014.sweep.methods.items()}
        sweep = replace(seok2014.sweep, methods=methods, replications=1)
        taken, results = once(lambda: sweep.run(out, executor="serial", progress=False))
        made = (results.cells.solver == "osqp") & (results.cells.status == "ok")
        detail = f"OSQP made {made.sum():,} of {len(made):,} cells"
        yield Figure("OSQP alone, one replication of `seok2014`", taken, "s", at_most=60, detail=detail)
