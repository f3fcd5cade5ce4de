import numpy as np
import pandas as pd
import pytest

from sweeps.readers import open_table

IDS = {
    "numbered": [f"S{i}" for i in range(24)],
    "words": [a + b for a in ("Al", "Be", "Ca", "Do", "El", "Fa") for b in ("rn", "sel", "nton", "ley")],
    "row numbers": list(range(1, 25)),
}
FEET = [
    ["sum"],
    ["mean"],
    ["std"],
    ["mean", "std"],
    ["mean", "min", "max"],
    ["count", "median", "var", "sem"],
    ["mean", "skew", "std"],
]


@pytest.fixture
def count(tmp_path):
    def count(frame, **options):
        frame.to_csv(tmp_path / "a.csv", **{"index_label": "sample"} | options)
        return len(open_table(tmp_path / "a.csv"))

    return count


def samples(ids, seed=0):
    values = np.random.default_rng(seed).normal([50, 30, 12], 2, (len(ids), 3))
    return pd.DataFrame(values, index=ids, columns=["a", "b", "fat"])


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("foot", FEET, ids="+".join)
def test_statistics_are_known_by_their_values(count, ids, foot):
    frame = samples(IDS[ids])
    frame.iloc[15:, 2] = np.nan
    labels = ["Moyenne", "合計", "x̄", "Kenn wert"][: len(foot)]
    whole = pd.concat([frame, frame.agg(foot).set_axis(labels)]).round(3)
    assert count(whole) == count(whole, sep=";", decimal=",") == 24


def test_statistics_without_a_label_or_of_one_column(count):
    frame = samples(IDS["numbered"]).round(2)
    assert count(pd.concat([frame, frame.agg(["mean", "std"])]), index=False) == 24
    assert count(pd.concat([frame, frame[["fat"]].agg(["mean"]).round(2)])) == 24
    assert count(pd.concat([frame, frame.describe()])) == 24
    assert count(pd.concat([frame, frame.agg(["mean"]).round()])) == 24


def test_statistics_above_the_rows_and_between_them(count):
    frame = samples(IDS["numbered"])
    assert count(pd.concat([frame.agg(["mean", "std"]), frame]).round(3)) == 24
    blocks = [pd.concat([frame[i : i + 6], frame[i : i + 6].agg(["mean", "std"])]) for i in range(0, 24, 6)]
    assert count(pd.concat([*blocks, frame.agg(["mean"])]).round(3)) == 24


def test_samples_that_look_like_statistics_stay(count):
    frame = samples([*IDS["numbered"], "average", "Total"])
    assert count(frame.round(3)) == 26
    frame.loc["Blank"] = 0
    assert count(frame.round(3)) == 27
    design = pd.DataFrame([[a, b, np.nan] for a in (0.25, 0.75) for b in (1.5, 2.5)] * 2 + [[0.5, 2, np.nan]])
    design.iloc[:4, 2] = [3.1, 4.7, 2.2, 5.9]
    assert count(design.add_prefix("x"), index=False) == 9
    rising = samples(range(20)).apply(np.sort).round(3)
    assert count(pd.concat([rising, rising[-1:]]), index=False) == 21
    frame = samples(IDS["numbered"])
    frame.loc["S24"] = frame.mean()
    assert count(frame.round(3)) == 25


def test_no_row_of_random_tables_is_taken_for_a_statistic(count):
    rng = np.random.default_rng(0)
    for _ in range(60):
        rows, columns = rng.integers(4, 25), rng.integers(1, 5)
        frame = pd.DataFrame(rng.normal(5, 2, (rows, columns)).round(rng.integers(3))).add_prefix("x")
        frame = frame.apply(np.sort) if rng.integers(2) else frame
        assert count(frame.set_axis(IDS["words"][:rows]), index=bool(rng.integers(2))) == rows
