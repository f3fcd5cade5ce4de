from .datasets import corn, family, outer_folds, splits, synthetic, uci
from .errors import SweepError
from .readers import read_table
from .spec.data import DataSet, Sample
from .spec.metrics import Metric
from .summary import Results, load
from .sweep import Sweep, powers_of_two

__all__ = [
    "DataSet",
    "Metric",
    "Results",
    "Sample",
    "Sweep",
    "SweepError",
    "corn",
    "family",
    "load",
    "outer_folds",
    "powers_of_two",
    "read_table",
    "splits",
    "synthetic",
    "uci",
]
