import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower

from examples.interval_coverage import Design, coverage
from sweeps.summary.statistics import critical_difference, friedman, holm, paired, ranks, replications_needed

quick = settings(derandomize=True, max_examples=40, deadline=None)


@quick
@given(st.integers(0, 10**6), st.integers(2, 200), st.integers(-12, 12))
def test_the_paired_test_is_scipys_at_any_scale(seed, n, power):
    a, b = np.random.default_rng(seed).normal(size=(2, n)) * 10.0**power
    ours, theirs = paired(a, b), stats.ttest_rel(a, b)
    assert ours.p == pytest.approx(theirs.pvalue)
    assert (ours.lower, ours.upper) == pytest.approx(tuple(theirs.confidence_interval()), rel=1e-6, abs=0)
    assert (ours.below, ours.ties, ours.above) == ((a < b).sum(), 0, (a > b).sum())


def test_the_corrected_test_inflates_the_variance_by_the_overlap():
    a, b = np.random.default_rng(0).normal([[0.8], [0]], size=(2, 30))
    t = stats.ttest_rel(a, b).statistic / math.sqrt(1 + 30 * 0.25)
    result = paired(a, b, overlap=0.25)
    assert result.p == pytest.approx(2 * stats.t.sf(abs(t), 29))
    assert result.upper == pytest.approx((a - b).mean() * (1 + stats.t.ppf(0.975, 29) / t))


def test_only_complete_pairs_count():
    result = paired([1, 2, np.nan, 5, np.inf], [0, 0, 0, 1, 3])
    assert (result.pairs, result.difference) == (3, pytest.approx(7 / 3))


def test_differences_within_solver_tolerance_are_ties():
    a = np.random.default_rng(0).uniform(1, 2, 50)
    result = paired(a, a * (1 + 1e-8))
    assert (result.ties, result.difference, result.p) == (50, 0, 1)


@pytest.mark.parametrize(("a", "b"), [([], []), ([1], [2]), ([0.1] * 7, [0.3] * 7)])
def test_no_spread_gives_no_test(a, b):
    result = paired(a, b)
    assert np.isnan([result.p, result.lower, result.upper]).all()


def test_intervals_cover_95_percent_when_there_is_no_difference():
    rng = np.random.default_rng(1)
    shared = rng.lognormal(size=(4000, 1, 30))
    errors = shared * rng.gamma(4, size=(4000, 2, 30))
    covered = [result.lower <= 0 <= result.upper for result in (paired(a, b) for a, b in errors)]
    assert 0.935 < np.mean(covered) < 0.975


def test_on_splits_with_few_labels_only_the_corrected_interval_covers():
    uncorrected, default = coverage(Design("splits", 200, 20, 60, 20), "equal", studies=150)
    assert uncorrected < 0.8
    assert default > 0.95


@settings(quick, max_examples=10)
@given(st.lists(st.floats(0, 1) | st.just(math.nan), max_size=12))
def test_holm_is_statsmodels(p):
    p = np.array(p)
    known = ~np.isnan(p)
    adjusted = holm(p)
    assert np.isnan(adjusted[~known]).all()
    if known.any():
        assert adjusted[known] == pytest.approx(multipletests(p[known], method="holm", is_sorted=False)[1])


@pytest.mark.parametrize(("effect", "alpha"), [(0.05, 0.05), (0.3, 0.05), (-0.5, 0.01), (1.0, 0.05)])
def test_replications_needed_is_a_power_analysis(effect, alpha):
    expected = TTestPower().solve_power(abs(effect), power=0.8, alpha=alpha)
    assert replications_needed(2 * effect, 2, alpha=alpha) == pytest.approx(expected, abs=1.1)


def test_more_splits_cannot_resolve_a_difference_below_the_overlaps_floor():
    assert replications_needed(1.0, 1, overlap=0.25) == math.inf
    assert replications_needed(0.0, 1) == math.inf
    assert replications_needed(1.5, 1) < replications_needed(1.5, 1, overlap=0.25) < 100


@quick
@given(st.integers(0, 10**6), st.integers(3, 12), st.integers(3, 15))
def test_friedman_is_scipys_with_ties(seed, n, k):
    losses = np.random.default_rng(seed).integers(0, 6, size=(n, k)).astype(float)
    losses[0] = np.arange(k)
    ranked = np.array([ranks(row * (1 + 1e-9 * np.arange(k))) for row in losses])
    assert ranked == pytest.approx(stats.rankdata(losses, axis=1))
    assert friedman(ranked) == pytest.approx(tuple(stats.friedmanchisquare(*losses.T)), abs=1e-9)


def test_friedman_of_two_methods_is_the_sign_test():
    assert friedman(np.array([[1, 2]] * 7 + [[2, 1], [1.5, 1.5]]))[0] == (7 - 1) ** 2 / 8
    assert friedman(np.full((4, 3), 2.0)) == (0, 1)


@pytest.mark.parametrize(("k", "q"), [(2, 1.960), (4, 2.569), (10, 3.164)])
def test_the_critical_difference_follows_nemenyis_table(k, q):
    assert critical_difference(9, k) == pytest.approx(q * math.sqrt(k * (k + 1) / 54), rel=1e-3)
