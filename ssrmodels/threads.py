"""Keep BLAS to one thread on small matrices.

NumPy and SciPy each bring a BLAS, whose idle threads spin. Between small calls to the two, a search would run up to
five times slower than on one thread.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Below these rows BLAS starts no threads, and above them its threads pay.
_SMALL = range(64, 2000)


def suited_to(rows: int) -> AbstractContextManager[Any]:
    return _blas().limit(limits=1) if rows in _SMALL else nullcontext()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
