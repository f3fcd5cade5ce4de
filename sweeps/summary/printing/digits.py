"""Numbers as text, with as many digits as their precision supports."""

import math
from collections.abc import Iterable
from statistics import median_high

MISSING = "n/a"


def place(error: float, value: float) -> int:
    """Decimals that show two digits of the error, or four of a value whose error is unknown or nil."""
    if _has_error(error, value):
        return 1 - _exponent(error, 2)
    if not math.isfinite(value) or (value == round(value) and abs(value) < 1e7):
        return 0
    return 3 - _exponent(value, 4)


def shared_places(errors: Iterable[float], values: Iterable[float], digits: int | None = None) -> list[int]:
    """Places for figures that are read side by side: those within one decimal of the usual take it."""
    pairs = list(zip(errors, values, strict=True))
    if digits is not None:
        return [digits] * len(pairs)
    own = [place(error, value) for error, value in pairs]
    measured = [decimals for decimals, pair in zip(own, pairs, strict=True) if _has_error(*pair)]
    known = [decimals for decimals, (_, value) in zip(own, pairs, strict=True) if math.isfinite(value)]
    usual = median_high(measured or known or [0])

    def joins(decimals: int, error: float, value: float) -> bool:
        # A figure without an error has two digits to spare, and zero suits any place.
        spare = 2 if measured and not _has_error(error, value) else 1
        return -1 <= decimals - usual <= spare or value == error == 0

    return [usual if joins(decimals, *pair) else decimals for decimals, pair in zip(own, pairs, strict=True)]


def fixed(value: float, decimals: int, signed: bool = False) -> str:
    """`value` rounded to `decimals`, which may be negative. Long runs of zeros become an exponent."""
    if math.isnan(value):
        return MISSING
    sign = "+" if signed and value else ""
    if math.isinf(value):
        return f"{value:{sign}}"
    rounded = round(value, decimals)
    if -5 <= decimals <= 6:
        return f"{rounded:{sign}.{max(decimals, 0)}f}"
    if not rounded:
        return "0"
    mantissa, exponent = f"{rounded:{sign}.{max(_exponent(rounded, 15) + decimals, 0)}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def significant(value: float, digits: int = 3) -> str:
    """`value` to so many significant digits."""
    return fixed(value, digits - 1 - _exponent(value, digits) if value and math.isfinite(value) else 0)


def p_value(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    return fixed(p, 3 if p < 0.1 else 2)


def count(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def setting(value: object) -> str:
    """A grid value. Small and large powers of two are written as such: 2⁻⁷, not 0.0078125."""
    if not isinstance(value, float):
        return str(value)
    mantissa, exponent = math.frexp(value)
    return power_of_two(value) if mantissa == 0.5 and not -2 < exponent <= 14 else f"{value:.6g}"


def power_of_two(value: float) -> str:
    return "2" + f"{math.log2(value):.0f}".translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def _has_error(error: float, value: float) -> bool:
    return math.isfinite(error) and error > 1e-9 * abs(value)


def _exponent(value: float, digits: int) -> int:
    """The power of ten of `value` once rounded, so that 0.0999 counts as 0.10."""
    return int(f"{value:.{digits - 1}e}".split("e")[1])
