import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ssrmodels import SVR, NuSVR, NuTWSVR, warm_up
from ssrmodels.core.jit import Compiled
from ssrmodels.solvers import solve
from tests.ssrmodels.samples import wave
from tests.ssrmodels.solvers.test_solve import degenerate

FIRST_FIT = """
import sys
import numpy as np
from ssrmodels import SVR
from ssrmodels.core.kernels import Kernel

X = np.linspace(0, 3, 100)[:, None]
print(SVR().fit(X, X[:, 0] ** 2).predict(X).tobytes().hex(), "numba" in sys.modules)
for _ in range(2):
    Kernel().of_distances(np.ones(10))
print("so far in Python", file=sys.stderr)
Kernel().of_distances(np.ones(10**6))
"""


def both_ways(work, monkeypatch):
    warm_up()
    compiled = work()
    monkeypatch.setattr(Compiled, "__call__", Compiled.in_python)
    return compiled, work()


@pytest.mark.parametrize("seed", range(16))
def test_python_solves_a_table_to_the_same_bits(seed, monkeypatch):
    dual = degenerate(np.random.default_rng(seed))
    compiled, plain = both_ways(lambda: solve(dual), monkeypatch)
    for name in ("beta", "intercept", "tube", "kkt"):
        assert_array_equal(getattr(plain, name), getattr(compiled, name))


@pytest.mark.parametrize("features", [1, 7, 20])
@pytest.mark.parametrize(
    "model", [SVR(C=64), SVR(kernel="matern"), NuSVR(C=8, kernel="laplacian"), NuTWSVR()]
)
def test_python_predicts_the_same_bits(model, features, monkeypatch):
    X, y = wave(60, features)
    assert_array_equal(*both_ways(lambda: model.fit(X, y).predict(X[:20] + 0.1), monkeypatch))


def test_a_first_small_fit_needs_no_compiler_and_a_large_job_says_that_it_compiles(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    environment["NUMBA_CACHE_DIR"] = str(tmp_path)
    cold, warm = (
        subprocess.run([sys.executable, "-c", FIRST_FIT], env=environment, capture_output=True, text=True)
        for _ in range(2)
    )
    X = np.linspace(0, 3, 100)[:, None]
    warm_up()
    expected = [SVR().fit(X, X[:, 0] ** 2).predict(X).tobytes().hex(), "False"]
    assert cold.stdout.split() == warm.stdout.split() == expected
    assert cold.stderr.startswith("so far in Python\nCompiling the solvers")
    assert warm.stderr == "so far in Python\n"
