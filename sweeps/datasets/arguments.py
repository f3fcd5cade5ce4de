"""Checks of the arguments that several kinds of data set share."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from sweeps.errors import SweepError


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SweepError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_level(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise SweepError(f"{name} must be a number of at least 0, not {value!r}.")


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SweepError(f"There is no {what} {value!r}. Choose from {', '.join(choices)}.")
