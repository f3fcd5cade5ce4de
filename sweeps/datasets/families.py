"""One data set for each combination of some factors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ssrmodels.core.parameters import signature_of
from sweeps.errors import SweepError
from sweeps.spec.data import DataSet, Sample, Streams

_PER_ROW = ("X", "y", "groups", "time", "sample_weight", "keep")


def family(
    name: str, make: Callable[..., DataSet | Sample], /, *args: Any, **options: Any
) -> dict[str, DataSet]:
    """Call `make(*args, **options)` for every combination of the options that are given as lists.

    `family("sinc", synthetic, "sinc", sd=[0.1, 0.2], labels=[10, 20], rows=200)` has four members, such as
    "sinc sd=0.1 labels=10". They share their random numbers, and `sd` and `labels` become result columns.
    A tuple, a range or an array is a factor too. `X`, `y`, `groups`, `time`, `sample_weight` and `keep`
    never are. `make` may also be a plain generator, `make(rng, *args, **options)`, that returns a `Sample`.
    """
    factors = {
        key: _levels(key, value)
        for key, value in options.items()
        if isinstance(value, list | tuple | range | np.ndarray) and key not in _PER_ROW
    }
    if not factors:
        raise SweepError(f"The family {name!r} has no factor. Give one as a list, such as labels=[10, 20].")
    members = {}
    for levels in product(*factors.values()):
        chosen = dict(zip(factors, levels, strict=True))
        given = options | chosen
        member = (
            DataSet(Generated(make, args, given)) if _takes_rng(make, args, given) else make(*args, **given)
        )
        if not isinstance(member, DataSet):
            raise SweepError(
                f"The family {name!r} needs a function that returns a DataSet, such as synthetic or splits, "
                f"or a generator whose first parameter is rng, but got a {type(member).__name__}."
            )
        title = " ".join([name, *(f"{key}={level}" for key, level in chosen.items())])
        members[title] = replace(member, family=name, factors={**member.factors, **chosen})
    return members


@dataclass(frozen=True)
class Generated:
    """A plain generator with its arguments, as a data set's `draw`."""

    generator: Callable[..., Any]
    args: tuple[Any, ...]
    options: dict[str, Any]

    def __call__(self, streams: Streams, replication: int) -> Sample:
        return self.generator(streams(replication), *self.args, **self.options)


def _takes_rng(make: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether the function's first parameter is called rng, or is left over by the arguments."""
    signature = signature_of(make)
    if signature.return_annotation is DataSet:
        return False
    try:
        signature.bind(*args, **options)
    except TypeError:
        try:
            signature.bind(None, *args, **options)
        except TypeError as error:
            raise SweepError(f"The family cannot call {getattr(make, '__name__', make)}: {error}.") from None
        return True
    return next(iter(signature.parameters)) == "rng" and "rng" not in options


def _levels(factor: str, values: Iterable[Any]) -> list[float | int | str]:
    levels = [value.item() if isinstance(value, np.generic) else value for value in values]
    # np.linspace(0.1, 0.4, 4) would otherwise give a name such as sd=0.30000000000000004.
    levels = [float(f"{level:.15g}") if isinstance(level, float) else level for level in levels]
    words = all(isinstance(level, str) for level in levels)
    if not levels or not (words or all(isinstance(level, int | float) for level in levels)):
        raise SweepError(f"The factor {factor} needs a list of numbers or a list of words, not {levels!r}.")
    if len(set(levels)) < len(levels):
        raise SweepError(f"The factor {factor} repeats a level. List each once.")
    return levels
