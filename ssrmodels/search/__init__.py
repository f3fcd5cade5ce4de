"""Searches over grids and random draws, and the view that a sweep takes of any method."""

from ssrmodels.search.average import GridAverageCV
from ssrmodels.search.base import Search, Workload
from ssrmodels.search.evaluation import Evaluation, Finalist
from ssrmodels.search.grid_cv import GridCV, RandomCV
from ssrmodels.search.methods import Default, as_search, settings

__all__ = [
    "Default",
    "Evaluation",
    "Finalist",
    "GridAverageCV",
    "GridCV",
    "RandomCV",
    "Search",
    "Workload",
    "as_search",
    "settings",
]
