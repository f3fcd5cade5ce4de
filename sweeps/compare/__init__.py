"""Commands for a spreadsheet: columns -> task and folds -> an ordinary sweep -> verdict, predictor and report."""

from sweeps.compare.commands import Comparison, compare, predict, suggest

__all__ = ["Comparison", "compare", "predict", "suggest"]
