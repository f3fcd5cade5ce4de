"""What a model declares about each of its parameters."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any


@dataclass(frozen=True)
class Parameter:
    """A parameter's range, the way it regularises, and its default grid.

    `regularises` is +1 if larger values regularise more, -1 if smaller ones do, and 0 if neither.
    Values lie above `low` (or at it, if `closed`) and at most at `high`, unless `choices` lists them.
    With `function`, a function will do too.
    A `path` parameter reaches `fit_path` as a column with one value for each cell, so that its cells share work.
    """

    regularises: int = 0
    grid: tuple[Any, ...] = ()
    path: bool = False
    low: float = 0.0
    closed: bool = False
    high: float = math.inf
    integer: bool = False
    optional: bool = False
    choices: tuple[Any, ...] = ()
    function: bool = False

    def check(self, name: str, value: Any) -> None:
        if not self._allows(value):
            shown = value.item() if hasattr(value, "item") and not getattr(value, "ndim", 0) else value
            raise ValueError(f"{name} must be {self._range()}, not {shown!r}.")

    def _allows(self, value: Any) -> bool:
        if value is None:
            return self.optional
        if callable(value):
            return self.function and not isinstance(value, type)
        if self.choices:
            return isinstance(value, str | Real) and value in self.choices
        if isinstance(value, bool) or not isinstance(value, Integral if self.integer else (float, Real)):
            return False
        number = float(value)
        return (number >= self.low if self.closed else number > self.low) and math.inf > number <= self.high

    def _range(self) -> str:
        if self.choices:
            return "one of " + ", ".join(map(repr, self.choices)) + ", or a function" * self.function
        text = f"a {'whole' if self.integer else 'finite'} number {'of at least' if self.closed else 'above'}"
        return f"{text} {self.low:g}" + (f" and at most {self.high:g}" if self.high < math.inf else "")


def powers_of_two(first: int, last: int, step: int = 1) -> tuple[float, ...]:
    """2^first, 2^(first + step), ..., up to and including 2^last."""
    return tuple(2.0**power for power in range(first, last + (1 if step > 0 else -1), step))


def declared(estimator: Any) -> Mapping[str, Parameter]:
    """The declarations of an estimator and of those inside it, under their `set_params` names."""
    found = dict(_own(estimator))
    for name, value in estimator.get_params(deep=True).items():
        found.update({f"{name}__{inner}": parameter for inner, parameter in _own(value).items()})
    return found


def explain_gamma(estimator: Any, name: str, values: Any) -> None:
    """Raise if `name` is scikit-learn's gamma, meant for a model in `estimator` that takes sigma2 instead."""
    sigma2 = name.removesuffix("gamma") + "sigma2"
    if name.endswith("gamma") and sigma2 in declared(estimator) and name not in estimator.get_params():
        raise ValueError(gamma_advice(name, values))


def gamma_advice(name: str, values: Any) -> str:
    many = isinstance(values, Iterable) and not isinstance(values, str)
    gammas, sigma2 = list(values) if many else [values], name.removesuffix("gamma") + "sigma2"
    if all(isinstance(gamma, Real) and float(gamma) > 0 for gamma in gammas):
        widths = ", ".join(f"{1 / gamma:.6g}" for gamma in gammas[:12]) + ", ..." * (len(gammas) > 12)
        advice = f"Use {sigma2}=[{widths}]." if many else f"Use {sigma2}={widths}."
    else:
        advice = f"Leave {sigma2} unset for the like of 'scale', and give the number of features for 'auto'."
    return f"There is no {name}: the kernel's width is sigma2 = 1 / gamma. {advice}"


def _own(estimator: Any) -> Mapping[str, Parameter]:
    parameters = getattr(type(estimator), "parameters", None)
    return parameters if isinstance(parameters, Mapping) else {}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A user's annotations may name types that are imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
