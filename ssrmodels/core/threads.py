"""Keep BLAS to one thread where more would not pay.

NumPy and SciPy each bring a BLAS, whose idle threads spin. Between short calls to the two, a fit would run up to five
times slower than on one thread.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# On smaller matrices BLAS starts no threads.
_LEAST_ROWS = 64


def for_rows(rows: int, parallel_from: float) -> AbstractContextManager[Any]:
    return _blas().limit(limits=1) if _LEAST_ROWS <= rows < parallel_from else nullcontext()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
