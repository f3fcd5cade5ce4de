import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.summary.printing.digits import fixed, p_value, place, setting, shared_places


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (0.045234, 0.003141, "0.0452 0.0031"),
        (0.045234, 0.00999, "0.045 0.010"),
        (8123456.0, 431234.0, "8120000 430000"),
        (1.23456e-9, 4.4e-11, "1.235e-9 4.4e-11"),
        (3.14159e12, 2.7e10, "3.142e12 2.7e10"),
        (0.123456, math.nan, "0.1235 n/a"),
        (20.0, 0.0, "20 0"),
        (0.3, 1e-17, "0.3000 0.0000"),
    ],
)
def test_digits_match_the_precision(value, error, expected):
    decimals = place(error, value)
    assert f"{fixed(value, decimals)} {fixed(error, decimals)}" == expected


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(-1e3, 1e3), st.floats(1e-3, 10), st.integers(-30, 30))
def test_rounding_costs_at_most_a_twentieth_of_the_error(value, error, power):
    value, error = value * 10.0**power, error * 10.0**power
    assert abs(float(fixed(value, place(error, value))) - value) <= 0.0505 * error


def test_a_row_shares_its_decimals_unless_a_figure_is_of_another_size():
    assert shared_places([0.0095, 0.011, 0.012, 0.013, 250], [1, 1, 1, 1, 4000]) == [3, 3, 3, 3, -1]


def test_small_figures_keep_their_sign_and_p_is_never_zero():
    assert [fixed(-0.00001, 3, True), fixed(0.00001, 3, True), fixed(0, 0, True)] == ["-0.000", "+0.000", "0"]
    assert [p_value(p) for p in (1e-30, 0.0312, 0.456, math.nan)] == ["<0.001", "0.031", "0.46", "n/a"]


def test_settings():
    assert [setting(v) for v in (2.0**-7, 0.25, 0.1, 256.0, 3, "rbf")] == [
        "2⁻⁷",
        "0.25",
        "0.1",
        "256",
        "3",
        "rbf",
    ]
