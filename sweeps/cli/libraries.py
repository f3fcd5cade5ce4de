"""Loading the libraries that a command needs, which is most of a short command's time."""

import atexit
import gc
from importlib import import_module


def preload(*modules: str) -> None:
    """Import out of the garbage collector's sight. It would search them, in vain, on the way and afterwards."""
    # A module that is still frozen at exit is never cleaned up, and DuckDB 1.5 then aborts the process.
    atexit.register(gc.unfreeze)
    gc.disable()
    try:
        for module in modules:
            import_module(module)
    finally:
        gc.freeze()
        gc.enable()
