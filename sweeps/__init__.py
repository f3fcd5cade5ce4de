"""Sweeps over models, grids and replications."""

from importlib import import_module
from typing import Any

# Names are imported on first use, so that reading results never waits for scikit-learn or Numba.
_EXPORTS = {
    "DataSet": "sweeps.spec.data",
    "Metric": "sweeps.spec.metrics",
    "Results": "sweeps.summary",
    "Sample": "sweeps.spec.data",
    "Sweep": "sweeps.spec.sweep",
    "SweepError": "sweeps.errors",
    "load": "sweeps.summary",
    "powers_of_two": "ssrmodels.parameters",
    "read_table": "sweeps.readers",
    "corn": "sweeps.datasets",
    "family": "sweeps.datasets",
    "outer_folds": "sweeps.datasets",
    "splits": "sweeps.datasets",
    "synthetic": "sweeps.datasets",
    "uci": "sweeps.datasets",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
