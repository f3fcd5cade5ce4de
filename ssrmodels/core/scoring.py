"""The losses that a search selects on, each pooled over all the held-out predictions."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.identity import plain
from ssrmodels.core.names import no_such
from ssrmodels.core.parameters import signature_of

# Each of these ranks cells as the pooled squared or absolute error does.
_BUILT_IN = {"mse": "mse", "mae": "mae", "rmse": "mse", "r2": "mse", "sse_sst": "mse"}
_SCORERS = {
    "neg_mean_squared_error": "mse",
    "neg_mean_absolute_error": "mae",
    "neg_root_mean_squared_error": "rmse",
}
_MOST_BLOCKS = 100


@dataclass(frozen=True, eq=False)
class Truth:
    """The label and weight behind each held-out prediction. Those of one `draw`, a row or a group, count as one."""

    y: Floats
    weight: Floats | None = None
    draw: Integers | None = None

    def mean(self, losses: Floats) -> tuple[Floats, Floats]:
        """The means of losses of shape (rows, predictions), and their standard errors."""
        mean = losses @ self.share
        deviations = (losses - mean[:, None]) * self.share
        if self.draw is not None:
            deviations = deviations @ self._members
        draws = deviations.shape[1]
        correction = draws / (draws - 1) if draws > 1 else np.nan
        return mean, np.sqrt(np.einsum("ij,ij->i", deviations, deviations) * correction)

    def part(self, chosen: Any) -> Truth:
        return Truth(self.y[chosen], None if self.weight is None else self.weight[chosen])

    @cached_property
    def share(self) -> Floats:
        return (
            np.full(len(self.y), 1 / len(self.y)) if self.weight is None else self.weight / self.weight.sum()
        )

    @cached_property
    def _members(self) -> Any:
        assert self.draw is not None
        return sparse.csr_array((np.ones(len(self.y)), (np.arange(len(self.y)), self.draw)))


@dataclass(frozen=True)
class Criterion:
    """What a search selects on: the entry `key` of its errors, which is "mse", "mae", or "loss" for `function`."""

    name: str
    key: str
    function: Callable[..., Any] | None = None

    @classmethod
    def of(cls, scoring: Any) -> Criterion:
        if scoring is None or isinstance(scoring, str):
            name = _SCORERS.get(scoring, scoring) if scoring is not None else "mse"
            if name in _BUILT_IN:
                return cls(name, _BUILT_IN[name])
            if name == "r":
                return cls(name, "loss", _negated_correlation)
            if name not in get_scorer_names():
                known = [*_BUILT_IN, "r", *(each for each in get_scorer_names() if "_error" in each)]
                raise ValueError(no_such("scoring", name, known))
            return cls(name, "loss", partial(_negated_score, get_scorer(name)))
        if not callable(scoring):
            raise ValueError(
                f"scoring must be one metric's name, or a loss f(y, prediction), not {scoring!r}."
            )
        return cls(
            str(plain(scoring)), "loss", partial(_negated_score, scoring) if _is_scorer(scoring) else scoring
        )

    def errors(self, held_out: Floats, truth: Truth) -> tuple[dict[str, Floats], dict[int, str]]:
        """Each loss and its standard error, for each row of `held_out`; and why the user's loss has no value."""
        cells, failures = len(held_out), {}
        losses = np.empty((2 * cells, len(truth.y)))
        np.abs(np.subtract(held_out, truth.y, out=losses[cells:]), out=losses[cells:])
        np.square(losses[cells:], out=losses[:cells])
        mean, se = truth.mean(losses)
        found = {"mse": mean[:cells], "mse_se": se[:cells], "mae": mean[cells:], "mae_se": se[cells:]}
        if self.function is not None:
            found["loss"], found["loss_se"] = np.full((2, cells), np.nan)
            for k in np.flatnonzero(np.isfinite(found["mse"])).tolist():
                try:
                    found["loss"][k], found["loss_se"][k] = self.loss(held_out[k], truth)
                except Exception as error:
                    failures[k] = f"the loss {self.name} raised {type(error).__name__}: {error}"
                if not np.isfinite(found["loss"][k]):
                    failures.setdefault(k, f"the loss {self.name} is NaN or infinite")
        return found, failures

    def loss(self, prediction: Floats, truth: Truth) -> tuple[float, float]:
        """The user's loss, and its standard error if it gives a value for each row."""
        assert self.function is not None
        weights = {"sample_weight": truth.weight.copy()} if truth.weight is not None and self._weighs else {}
        value = np.asarray(self.function(truth.y.copy(), prediction.copy(), **weights), dtype=float)
        if value.shape == prediction.shape and not weights:
            mean, se = truth.mean(value[None])
            return mean[0], se[0]
        if value.size != 1:
            raise ValueError(f"it gave {value.size} numbers for {len(prediction)} rows")
        if truth.weight is not None and not weights:
            raise ValueError("with sample weights, it must take sample_weight or give a value for each row")
        return value.item(), np.nan

    def standard_error(self, prediction: Floats, truth: Truth) -> float:
        """Of a loss that gives one number: from its value on each draw, if it proves to be their mean, else NaN."""
        whole, se = self.loss(prediction, truth)
        if not np.isnan(se):
            return se
        block = (np.arange(len(prediction)) if truth.draw is None else truth.draw) % _MOST_BLOCKS
        try:
            with warnings.catch_warnings(action="ignore"):
                members = block == np.arange(block.max() + 1)[:, None]
                losses = np.array([self.loss(prediction[own], truth.part(own))[0] for own in members])
        except Exception:  # It is not defined on so few rows.
            return np.nan
        mean, errors = Truth(truth.y, truth.weight, block).mean(losses[None, block])
        return errors[0] if np.isclose(mean[0], whole, rtol=1e-9, atol=0) else np.nan

    def check(self, truth: Truth) -> None:
        """Try the user's loss on good and bad predictions, since a score in its place would select the worst cell."""
        if self.function is None:
            return
        ranks = np.argsort(truth.y)
        wrong = np.empty_like(truth.y)
        wrong[ranks] = truth.y[ranks[::-1]]
        try:
            good, bad = (self.loss(truth.y + step * (wrong - truth.y), truth)[0] for step in (1e-3, 0.9))
        except Exception as error:
            raise ValueError(f"scoring={self.name} cannot score these labels: {error}") from error
        if good > bad:
            raise ValueError(
                f"scoring={self.name} is higher for better predictions, and a loss must be lower. "
                "Negate it, or pass make_scorer of it."
            )

    def scores(self, errors: Floats, truth: Truth) -> Floats:
        """The errors as scikit-learn would show them, where higher is better."""
        if self.name == "rmse":
            return -np.sqrt(errors)
        if self.name in ("r2", "sse_sst") and self.function is None:
            variance = np.square(truth.y - truth.y @ truth.share) @ truth.share
            return (self.name == "r2") - errors / (variance or 1.0)
        return -errors

    @cached_property
    def _weighs(self) -> bool:
        assert self.function is not None
        return "sample_weight" in signature_of(self.function).parameters


@dataclass(frozen=True)
class InUnits:
    """A loss for standardised targets, which hands them to `criterion` in the user's units."""

    criterion: Criterion
    centre: float
    spread: float

    def __call__(self, y: Floats, prediction: Floats, sample_weight: Floats | None = None) -> float:
        y, prediction = (values * self.spread + self.centre for values in (y, prediction))
        return self.criterion.loss(prediction, Truth(y, sample_weight))[0]


class _Predicted(RegressorMixin, BaseEstimator):
    """What a scorer needs in place of the pooled predictions."""

    def __init__(self, prediction: Floats) -> None:
        self.prediction = prediction

    def predict(self, X: Any) -> Floats:
        return self.prediction


def _is_scorer(function: Any) -> bool:
    """A scorer takes (estimator, X, y)."""
    try:
        signature_of(function).bind(0, 0)
    except TypeError:
        return True
    except ValueError:  # A compiled function may have no signature.
        return False
    return False


def _negated_score(scorer: Any, y: Floats, prediction: Floats, sample_weight: Floats | None = None) -> float:
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    return -scorer(_Predicted(prediction), None, y, **weights)


def _negated_correlation(y: Floats, prediction: Floats, sample_weight: Floats | None = None) -> float:
    covariance = np.cov(y, prediction, aweights=sample_weight, ddof=0)
    spreads = np.sqrt(covariance.diagonal()).prod()
    return -covariance[0, 1] / spreads if spreads else 0.0
