import numpy as np
import pandas as pd
import pytest

from sweeps import SweepError
from sweeps.compare import suggest


@pytest.fixture
def suggested(tmp_path):
    def suggested(table, count, **options):
        table.to_csv(tmp_path / "t.csv", index=False)
        return suggest(tmp_path / "t.csv", "fat", count, **options)

    return suggested


def test_before_any_label_every_kind_of_row_is_visited(suggested):
    rng, kind = np.random.default_rng(0), np.arange(100) % 4
    table = pd.DataFrame(np.eye(4)[kind] + rng.normal(0, 0.03, (100, 4)), columns=[*"abcd"]).assign(
        fat=np.nan
    )
    rows = suggested(table, 4)
    assert rows.columns.tolist() == ["row", "rank", "line"]
    assert sorted(kind[rows.row - 1]) == [0, 1, 2, 3]
    assert suggested(table.drop(columns="fat"), 4).equals(rows)
    with pytest.raises(SweepError, match="Did you mean 'fats'"):
        suggested(table.rename(columns={"fat": "fats"}), 4)


def test_labelled_and_broken_rows_are_never_suggested(suggested, lab):
    lab.loc[1, "mass"] *= 100
    lab.loc[3, ["site", "mass", "shift"]] = np.nan
    rows = suggested(lab, 60)
    assert set(rows["sample"]) <= set(lab["sample"][5::2])
    assert rows["sample"].is_unique
    assert len(rows) >= 26


def test_a_group_gives_one_row_and_a_measured_one_none(suggested, lab):
    lab["vial"] = np.arange(60) // 3 * 7 + 100
    rows = suggested(lab.assign(fat=lab.fat[:24]), 10, group="vial")
    vials = lab.set_index("sample").vial[rows["sample"]]
    assert vials.nunique() == 10
    assert vials.min() > lab.vial[23]


def test_a_full_column_or_a_bad_count_is_refused(suggested, lab):
    with pytest.raises(SweepError, match="none is left to measure"):
        suggested(lab.dropna(), 3)
    with pytest.raises(SweepError, match="at least 1"):
        suggested(lab, 0)
