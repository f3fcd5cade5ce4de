import re

import numpy as np
import pandas as pd
import pytest

from sweeps.compare.checks import wild_values
from sweeps.compare.columns import Request, assign_roles
from sweeps.errors import SweepError
from sweeps.readers import open_table
from sweeps.readers.features import encode

N = 60
RNG = np.random.default_rng(0)
A, B, TRUTH = RNG.normal(size=N), RNG.normal(size=N), RNG.uniform(5, 9, N).round(3)
Y = np.where(np.arange(N) < 25, TRUTH, np.nan)


@pytest.fixture
def table(tmp_path):
    def table(**columns):
        pd.DataFrame({"a": A, "b": B, "fat": Y} | columns).to_csv(tmp_path / "t.csv", index=False)
        return open_table(tmp_path / "t.csv")

    return table


def used(table, **options):
    return [feature.name for feature in assign_roles(table, Request("FAT", **options), "FAT").features]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(N)),
        ("shuffled", RNG.permutation(N) + 1000),
        ("SampleID", RNG.integers(1e5, 1e6, N)),
        ("sample_id", [*range(N - 1), "59b"]),
        ("code", RNG.permutation(10**4)[:N]),
        ("Sample No.", np.arange(N) // 3 + np.arange(N) % 3 / 10 + 0.1),
        ("ID_animal", A.round(2)),
        ("label", [f"S{i}" for i in range(N)]),
    ],
)
def test_an_id_is_found_and_is_no_feature(table, name, values):
    roles = assign_roles(table(**{name: values}), Request("fat"), "fat")
    assert (roles.id, [feature.name for feature in roles.features]) == (name, ["a", "b"])


def test_measurements_are_not_taken_for_ids(table):
    columns = {"NO": A**2, "index": 1.3 + B**2, "lipid": RNG.permutation(10**4)[:N], "age": np.arange(N) % 9}
    assert used(table(**columns)) == ["a", "b", *columns]


@pytest.mark.parametrize(
    "copy", [Y, TRUTH, Y * 10 - 3, (Y * 1.8 + 32).round(3), Y.round(1), np.log(Y), np.exp(Y)], ids=range(7)
)
def test_a_copy_of_the_target_stops_the_run(table, copy):
    with pytest.raises(SweepError, match="'again' repeats the target 'fat'"):
        used(table(again=copy))
    assert used(table(again=copy), drop=["again"]) == ["a", "b"]


def test_classes_of_the_target_stop_the_run_but_a_good_predictor_does_not(table):
    classes = np.where(TRUTH > 7, "High", "Low")
    with pytest.raises(SweepError, match="'fat class' sorts the rows"):
        used(table(**{"fat class": classes}))
    assert used(table(breed=classes, nir=TRUTH + A / 50)) == ["a", "b", "breed", "nir"]
    assert "nir" in used(table(nir=TRUTH), keep=["nir"])


def test_columns_left_out_have_their_reasons(table):
    assay = [*(A[:24] ** 2), "<LOD", *[None] * (N - 25)]
    days = pd.date_range("2024-01-01", periods=6).repeat(10)
    roles = assign_roles(
        table(protein=assay, day=days, lab="x", late=[*[None] * 50, *A[:10]]), Request("fat"), "fat"
    )
    assert roles.left_out == {
        "protein": "filled on labelled rows, but mostly blank on the others",
        "day": "dates or times",
        "lab": "constant",
        "late": "blank on every labelled row",
    }


def test_rows_that_are_yet_to_be_measured_cost_no_column(table):
    later = np.where(np.arange(N) < 30, 1, np.nan)
    assert used(table(a=A * later, b=B * later, assay=A * B + 0 * Y, id=np.arange(N))) == ["a", "b"]


def test_a_stray_word_is_placed_and_makes_no_categories(table):
    with pytest.raises(SweepError, match="line 9, column 'b': 'error' is not a number"):
        used(table(b=[*B[:7], "error", *B[8:]]))


def test_features_by_name_list_range_and_pattern(table):
    wide = table(**{str(nm): RNG.normal(size=N) for nm in range(1100, 1112, 2)})
    assert used(wide, features=["1102:1106", "A"]) == ["a", "1102", "1104", "1106"]
    assert used(wide, drop=["110?", "a, b"]) == ["1110"]
    with pytest.raises(SweepError, match="no column 'c'"):
        used(wide, features=["a,c"])


def test_categories_ignore_letter_case_and_gaps_stay_gaps(table):
    steel = table(alloy=["Steel", "steel ", "Brass", None] * 15)
    X = encode(steel, assign_roles(steel, Request("fat"), "fat").features)
    np.testing.assert_array_equal(X[:4, 2:], [[0, 1], [0, 1], [1, 0], [np.nan, np.nan]])


def test_a_target_of_words_is_refused(table):
    with pytest.raises(SweepError, match="must hold numbers"):
        used(table(fat="high"))


def test_zeros_far_from_the_other_labels_are_refused_but_zeros_among_them_are_not(table):
    with pytest.raises(SweepError, match=r"line 27, column 'fat': 0 looks like a mark.*fills 35 rows"):
        used(table(fat=np.nan_to_num(Y)))
    assert used(table(fat=np.nan_to_num(Y)), keep=["fat"]) == used(table(fat=(Y - 6).clip(0))) == ["a", "b"]


@pytest.mark.parametrize(("mark", "others"), [(0, 70 + A), (-1, A**2)])
def test_a_features_pile_of_marks_is_refused_but_a_dose_of_zero_is_not(table, mark, others):
    with pytest.raises(SweepError, match=f"column 'c': {mark} looks like a mark"):
        used(table(c=np.where(B > 0, others, mark)))
    assert used(table(c=np.where(B > 0, 5 + A, 0))) == ["a", "b", "c"]


def test_a_slipped_decimal_point_is_wild_but_a_long_tail_is_not():
    X = np.column_stack([TRUTH, np.exp(2 * A), np.arange(N) == 3, B])
    X[7, 0], X[9, 3] = 10 * X[7, 0], -40
    assert wild_values(X) == {7: 0, 9: 3}


@pytest.mark.parametrize("mark", [-200, -999.9, 9999, -3.4028235e38])
def test_a_loggers_mark_for_a_gap_is_not_taken_for_a_value(table, mark):
    with pytest.raises(SweepError, match=r"line 27, column 'fat': .* looks like a mark for a gap"):
        used(table(fat=np.nan_to_num(Y, nan=mark)))
    with pytest.raises(SweepError, match=re.escape(f"--missing {mark} if it is one, or else --keep 'b'")):
        used(table(b=[mark, *B[1:]]))
    assert used(table(b=[mark, *B[1:]]), keep=["b"]) == ["a", "b"]


def test_round_values_at_the_end_of_a_range_are_values(table):
    assert used(table(a=(A * 100).clip(-200), b=(B * 30 + 60).clip(max=99))) == ["a", "b"]
