"""What a search hands down to the new estimators that it fits: its seed, its loss, its units and its lack of rows."""

from numbers import Integral
from typing import Any

from ssrmodels.core.labels import parts
from ssrmodels.core.model import Regressor
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.scoring import Criterion, InUnits


def following(model: Any, seed: Any, scoring: Any) -> Any:
    """Give the seed and the loss to whatever in the model has none of its own."""
    for part in parts(model):
        if isinstance(seed, Integral) and lacks_seed(part):
            part.random_state = seed
        if _is_search(part) and not (isinstance(part.cv, Integral) or hasattr(part.cv, "get_n_splits")):
            raise ValueError(
                f"The inner {type(part).__name__} sees other rows in each fold, so its cv must be a number or a "
                "splitter, and not a list of splits."
            )
    if Criterion.of(scoring).key != "mse":
        for part in _outside_searches(model):
            if _is_search(part) and part.scoring is None:
                part.scoring = scoring
            elif hasattr(part, "with_scoring"):
                vars(part).update(vars(part.with_scoring(scoring)))
    return model


def lacks_seed(part: Any) -> bool:
    # A splitter that does not shuffle refuses a seed.
    random = hasattr(part, "fit") or getattr(part, "shuffle", True)
    return random and getattr(part, "random_state", 0) is None


def with_few_folds(model: Any, units: int) -> Any:
    """The user chose an inner search's folds for all the labels. A split has fewer, so it may leave one out."""
    for part in parts(model):
        if _is_search(part) and isinstance(part.cv, Integral):
            part.cv = max(2, min(int(part.cv), units))
    return model


def in_units(model: Any, target: Scaling | None, split: int) -> Any:
    """The model gets standardised targets, but a loss such as a relative error needs the user's own."""
    for search in outermost(model) if target else ():
        if target and (criterion := search.criterion()).key == "loss":
            search.scoring = InUnits(criterion, target.centre[split], target.spread[split])
    return model


def outermost(model: Any) -> list[Any]:
    """The searches in a model that lie inside no other."""
    return list(filter(_is_search, _outside_searches(model)))


def _outside_searches(model: Any) -> list[Any]:
    # A search hands on its own settings when it is fitted, so what lies inside one is left to it.
    found = list(parts(model))
    inside = {id(part) for search in filter(_is_search, found) for part in parts(search.estimator)}
    return [part for part in found if id(part) not in inside]


def _is_search(part: Any) -> bool:
    return isinstance(part, Regressor) and hasattr(part, "criterion")
