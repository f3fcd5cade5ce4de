"""Tables, tests, plots and the report, all made from a results folder alone."""

from sweeps.summary.printing.table import Table
from sweeps.summary.results import Results, load

__all__ = ["Results", "Table", "load"]
