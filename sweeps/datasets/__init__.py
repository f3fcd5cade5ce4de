"""Data for sweeps: simulations, public data sets, your own rows, and families of any of them."""

from sweeps.datasets.families import family
from sweeps.datasets.public import UCI_SETS, corn, corn_split, uci
from sweeps.datasets.resampling import outer_folds, splits
from sweeps.datasets.rows import Rows
from sweeps.datasets.simulations import synthetic

__all__ = ["UCI_SETS", "Rows", "corn", "corn_split", "family", "outer_folds", "splits", "synthetic", "uci"]
