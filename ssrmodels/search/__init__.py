"""Grid searches, and the view that a sweep takes of any method."""

from typing import Any

from sklearn.base import clone

from ssrmodels.core.grid import Axis
from ssrmodels.core.parameters import declared
from ssrmodels.search.average import GridAverageCV
from ssrmodels.search.base import Search, Workload, searches_in
from ssrmodels.search.evaluation import Evaluation, Finalist
from ssrmodels.search.grid_cv import GridCV
from ssrmodels.search.scoring import TIE

__all__ = [
    "TIE",
    "Axis",
    "Evaluation",
    "Finalist",
    "GridAverageCV",
    "GridCV",
    "Search",
    "Workload",
    "as_search",
    "searches_in",
]


class _OneCell(Search):
    """A plain regressor, seen as a search with nothing to choose."""

    def grid(self) -> tuple[Axis, ...]:
        return ()


def as_search(method: Any, folds: int, seed: int, solver: str | None = None) -> Search:
    """A copy of a search or of any regressor, with a sweep's folds, seed and solver.

    The seed reaches every search and model of this package, nested ones included, and any other estimator
    whose `random_state` is unset.
    """
    if isinstance(method, type) or not all(
        hasattr(method, name) for name in ("fit", "predict", "get_params")
    ):
        raise ValueError(
            f"A method must be a GridCV or a scikit-learn regressor, such as SVR(), not {method!r}."
        )
    search = clone(method) if isinstance(method, Search) else _OneCell(clone(method), scale=False)
    search.cv = folds
    for part in (search, *search.get_params(deep=True).values()):
        if hasattr(part, "get_params") and not isinstance(part, type):
            own, known = part.get_params(deep=False), declared(part) if solver else {}
            ours = type(part).__module__.startswith("ssrmodels.")
            if "random_state" in own and (ours or isinstance(part, Search) or own["random_state"] is None):
                part.random_state = seed % 2**32
            if "solver" in known:
                known["solver"].check("solver", solver)
                part.solver = solver
    return search
