"""The one way this package compiles a function."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
REORDERED = frozenset({"reassoc", "contract", "nsz", "arcp"})


def compiled(function: Callable[..., Any], fastmath: frozenset[str] = REORDERED) -> Any:
    """Compile a function that Python calls. It cannot allocate: its caller hands it every array."""
    # Numba's cache watches only the function's own file. After an upgrade it would serve old callees.
    function.__qualname__ += f"_{_digest(Path(inspect.getfile(function)).parent):08x}"
    try:
        return _compile(function, fastmath, cache=True)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return _compile(function, fastmath)


def inner(function: Callable[..., Any], fastmath: frozenset[str] = REORDERED, **options: str) -> Any:
    """Compile a function that only compiled code calls. It is cached as part of its callers."""
    return _compile(function, fastmath, no_cpython_wrapper=True, forceinline=True, **options)


@cache
def _digest(folder: Path) -> int:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return zlib.crc32(b"".join(source for source in sources if b"@inner" in source))


def _compile(function: Callable[..., Any], fastmath: frozenset[str], **options: object) -> Any:
    # Without `_nrt`, Numba counts references on every slice, which costs more than a small fit's arithmetic.
    njit: Any = numba.njit
    return njit(
        fastmath=set(fastmath), error_model="numpy", nogil=True, no_cfunc_wrapper=True, _nrt=False, **options
    )(function)
