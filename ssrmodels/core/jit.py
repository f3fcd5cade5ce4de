"""The one way this package compiles a function, and the choice of running it as plain Python instead."""

import gc
import inspect
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz", "arcp"}
# Without `_nrt`, Numba counts references on every slice, which costs more than a small fit's arithmetic.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
# Rough seconds to load Numba and its cache, and the most that is spent in Python to put off compiling.
_LOADING, _PATIENCE = 0.3, 3.0
_inner: list[Callable[..., Any]] = []
_lock = threading.RLock()


class Compiled:
    """A function that Python calls. It cannot allocate: its caller hands it every array.

    `seconds` takes the same arguments, and estimates the time of a call in plain Python. With it, a first small job
    waits for no compiler, and no sum is reordered, so both ways give the same bits. Without it, all calls are compiled.
    """

    spent, announced = 0.0, False

    def __init__(self, function: Callable[..., Any], seconds: Callable[..., float] | None = None) -> None:
        self.function, self.seconds = function, seconds
        self.calls, self.ready, self.uncached = 0, False, False

    def __call__(self, *arguments: Any) -> Any:
        if self.ready:
            return self.dispatcher(*arguments)
        seconds = np.inf if self.seconds is None else self.seconds(*arguments)
        self.calls += 1
        impatient = Compiled.spent + seconds > _PATIENCE
        if impatient or self.calls > 1 or seconds > _LOADING:
            self._prepare(arguments, may_compile=impatient)
        return self.dispatcher(*arguments) if self.ready else self.in_python(*arguments)

    @cached_property
    def dispatcher(self) -> Any:
        return _dispatcher(self.function, exact=self.seconds is not None)

    @property
    def _numba_type_(self) -> Any:
        """Other compiled code may call it too."""
        return import_module("numba").typeof(self.dispatcher)

    def in_python(self, *arguments: Any) -> Any:
        start = time.thread_time()
        with np.errstate(all="ignore"):
            result = self.function(*arguments)
        Compiled.spent += time.thread_time() - start
        return result

    def _prepare(self, arguments: tuple[Any, ...], may_compile: bool) -> None:
        """Load the machine code from Numba's cache, or else compile it if that is allowed."""
        import numba  # It takes longer to import than a small fit does in Python.

        with _lock:
            if self.ready or (self.uncached and not may_compile):
                return
            try:
                with _watching(may_compile):
                    self.dispatcher.compile(tuple(map(numba.typeof, arguments)))
                self.ready = True
            except _NotCached:
                self.uncached = True


def compiled(function: Callable[..., Any]) -> Compiled:
    return Compiled(function)


def compiled_unless_quick(seconds: Callable[..., float]) -> Callable[[Callable[..., Any]], Compiled]:
    return lambda function: Compiled(function, seconds)


def inner[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that compiled code calls. It is cached as part of its callers."""
    _inner.append(function)
    return function


def no_more_python() -> None:
    """From now on, compile whatever the cache lacks."""
    Compiled.spent = np.inf


class _NotCached(Exception):
    pass


@contextmanager
def _watching(may_compile: bool) -> Iterator[None]:
    """Numba tells of each function that it is about to compile, having not found it in the cache."""
    from numba.core import event

    thread, collecting = threading.get_ident(), gc.isenabled()

    class Listener(event.Listener):
        def on_start(self, event: Any) -> None:
            if threading.get_ident() != thread:
                return
            if not may_compile:
                raise _NotCached
            if not Compiled.announced:
                Compiled.announced = True
                print("Compiling the solvers for this machine, once: about ten seconds.", file=sys.stderr)

        def on_end(self, event: Any) -> None:
            pass

    gc.disable()  # The compiler makes so many objects that collecting would take a tenth of its time.
    try:
        with event.install_listener("numba:compile", Listener()):
            yield
    finally:
        if collecting:
            gc.enable()


def _dispatcher(function: Callable[..., Any], exact: bool) -> Any:
    import numba.extending

    import_module("ssrmodels.core.lowering")
    while _inner:
        numba.extending.register_jitable(forceinline=True, fastmath=False, **_OPTIONS)(_inner.pop())
    # Numba's cache watches only the function's own file. After an upgrade it would serve old callees.
    digest = _digest(Path(inspect.getfile(function)).parent)
    function.__qualname__ = f"{function.__name__}_{digest:08x}"
    options = {"nogil": True, "fastmath": False if exact else _REORDERED, **_OPTIONS}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(**options)(function)


@cache
def _digest(folder: Path) -> int:
    shared = [Path(__file__).with_name(name).read_bytes() for name in ("lanes.py", "lowering.py")]
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return zlib.crc32(b"".join([*shared, *(source for source in sources if b"@inner" in source)]))
