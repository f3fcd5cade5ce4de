import numpy as np
import pytest

from sweeps.compare.preparation import plan_preparation
from sweeps.errors import SweepError
from sweeps.readers.features import Feature

CHANNELS = [Feature(str(nm)) for nm in range(1100, 1160, 2)]
RNG = np.random.default_rng(0)
SPECTRA = RNG.normal(size=(20, 30)).cumsum(axis=1)


def prepared(X, *steps, features=CHANNELS):
    return plan_preparation(X, features, steps, 7).fit(X).views(X)[0]


def test_centring_keeps_the_channels_relative_sizes():
    centred = SPECTRA - SPECTRA.mean(axis=0)
    np.testing.assert_allclose(prepared(SPECTRA, "center"), centred / centred.std())


@pytest.mark.parametrize(
    ("step", "artefact"),
    [
        ("snv", lambda X, u: X * (1 + u) + u),
        ("sg1", lambda X, u: X + u),
        ("sg2", lambda X, u: X + u * np.arange(30)),
        ("snv,sg1", lambda X, u: X * (1 + u)),
    ],
)
def test_each_step_removes_its_artefact(step, artefact):
    spoiled = artefact(SPECTRA, RNG.uniform(size=(20, 1)))
    np.testing.assert_allclose(prepared(spoiled, step), prepared(SPECTRA, step), atol=1e-9)
    assert np.abs(prepared(spoiled, "centre") - prepared(SPECTRA, "centre")).max() > 0.05
    assert prepared(spoiled, step).var(axis=0).mean() == pytest.approx(1)


def test_a_column_beside_the_spectrum_is_no_part_of_it():
    X = np.column_stack([RNG.normal(300, 20, 20), SPECTRA])
    both = prepared(X, "snv", features=[Feature("temperature"), *CHANNELS])
    np.testing.assert_allclose(both[:, 1:], prepared(SPECTRA, "snv"))


def test_a_gap_in_a_spectrum_is_filled_from_its_neighbours():
    whole = SPECTRA.copy()
    whole[3, 10] = whole[3, [9, 11]].mean()
    gapped = np.where(whole == SPECTRA, whole, np.nan)
    np.testing.assert_allclose(prepared(gapped, "sg1"), prepared(whole, "sg1"), atol=1e-12)


@pytest.mark.parametrize(("step", "window", "message"), [("msc", 7, "'msc'"), ("sg1", 8, "odd")])
def test_bad_options(step, window, message):
    with pytest.raises(SweepError, match=message):
        plan_preparation(SPECTRA, CHANNELS, [step], window)


def test_a_spectrum_is_found_from_its_values_in_the_order_of_its_numbers():
    order = RNG.permutation(30)
    found = plan_preparation(SPECTRA[:, order], [CHANNELS[j] for j in order], (), 7)
    assert found.spectrum == tuple(np.argsort(order))
    assert plan_preparation(RNG.normal(size=(20, 30)), CHANNELS, (), 7).spectrum == ()


def test_models_get_a_spectrum_whose_zero_is_where_it_was():
    ratios = plan_preparation(SPECTRA, CHANNELS, (), 7).fit_transform(SPECTRA) / SPECTRA
    np.testing.assert_allclose(ratios, ratios[0, 0])
