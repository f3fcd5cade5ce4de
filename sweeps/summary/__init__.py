"""Tables, tests, plots and the report, all made from a results folder alone."""

from sweeps.summary.results import Results, load
from sweeps.summary.table import Table

__all__ = ["Results", "Table", "load"]
