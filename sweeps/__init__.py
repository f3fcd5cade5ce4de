"""Sweeps over models, grids and replications."""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, so reading results never waits for Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
