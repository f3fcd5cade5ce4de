"""Loading the libraries that a command needs, which is most of a short command's time."""

import gc
from importlib import import_module


def preload(*modules: str) -> None:
    """Import out of the garbage collector's sight. It would search them, in vain, on the way and at exit."""
    gc.disable()
    try:
        for module in modules:
            import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def settle() -> None:
    """One collection, which closes a script's open files, in place of the several that an exit makes."""
    gc.collect()
    gc.freeze()
