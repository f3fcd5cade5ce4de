"""Semi-supervised and twin support vector regressors, and grid searches that share their work.

NaN in `y` marks an unlabelled row.
"""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, so reading results never waits for Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
