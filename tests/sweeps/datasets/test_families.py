import numpy as np
import pytest

from sweeps.datasets import family, splits, synthetic
from sweeps.errors import SweepError
from sweeps.spec.data import Sample


def test_members_cross_the_factors_and_share_random_numbers():
    data = family("s", synthetic, "sine", sd=[0.1, 0.2], labels=[10, 20], rows=50)
    assert list(data) == [
        "s sd=0.1 labels=10",
        "s sd=0.1 labels=20",
        "s sd=0.2 labels=10",
        "s sd=0.2 labels=20",
    ]
    assert data["s sd=0.2 labels=10"].factors == {"sd": 0.2, "labels": 10}
    assert {member.family for member in data.values()} == {"s"}
    quiet, *_, loud = (member.draw(np.random.default_rng, 3) for member in data.values())
    assert np.allclose(2 * (quiet.y - quiet.y_test)[:10], (loud.y - loud.y_test)[:10])


def test_more_labels_extend_fewer_on_the_same_test_rows():
    rows = np.arange(60.0)
    data = family("mine", splits, rows, rows, labels=[5, 15], groups=rows // 2)
    few, many = (member.draw(np.random.default_rng, 0) for member in data.values())
    assert np.array_equal(few.y_test, many.y_test)
    assert set(few.y[np.isfinite(few.y)]) < set(many.y)


@pytest.mark.parametrize("options", [{"sd": 0.1}, {"sd": []}, {"sd": [0.1, 0.1]}, {"labels": [10, None]}])
def test_bad_factors_are_refused(options):
    with pytest.raises(SweepError, match="factor"):
        family("s", synthetic, "sine", **options)


def test_an_array_is_a_factor_but_groups_never_are():
    assert list(family("s", synthetic, "sine", sd=np.linspace(0.1, 0.4, 4)))[2] == "s sd=0.3"
    data = family("s", splits, range(9), range(9), labels=np.arange(2, 4), groups=[0, 1, 2] * 3)
    assert list(data) == ["s labels=2", "s labels=3"]


def shifted(rng, shift, rows=3):
    X = rng.uniform(size=(rows, 1))
    return Sample(X, X[:, 0] + shift, X, X[:, 0])


@pytest.mark.parametrize("make", [shifted, lambda random, shift=0, rows=1: shifted(random, shift, rows)])
def test_a_plain_generator_makes_a_family(make):
    data = family("mine", make, shift=[0, 5], rows=4)
    low, high = (member.draw(np.random.default_rng, 1) for member in data.values())
    assert high.y - low.y == pytest.approx([5] * 4)
    assert (data["mine shift=5"].design, data["mine shift=5"].factors) == ("simulation", {"shift": 5})
    with pytest.raises(SweepError, match=r"cannot call.*row"):
        family("mine", make, shift=[0, 5], row=4)
