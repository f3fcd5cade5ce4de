"""One command for a spreadsheet: columns -> problem -> an ordinary sweep -> verdict, predictor and intervals."""

from sweeps.compare.commands import Comparison, compare, predict

__all__ = ["Comparison", "compare", "predict"]
