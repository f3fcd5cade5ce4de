"""What is found of the rows' dependence, and the folds that follow."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from benchmarks.lab_files import lab_file
from sweeps import SweepError
from sweeps.compare.columns import Request
from sweeps.compare.order import dates
from sweeps.compare.task import pose
from sweeps.readers import open_table

RNG = np.random.default_rng(0)
ROWS = np.arange(120)
SLOW = pd.DataFrame(
    lfilter([1], [1, -0.95], RNG.normal(size=(120, 4)), axis=0).round(3), columns=[*"abc", "y"]
)
PLAIN = pd.DataFrame(RNG.normal(size=(120, 4)).round(3), columns=[*"abc", "y"]).eval("y = y / 3 + a")
DAYS = pd.date_range("2023-12-20", periods=120)


@pytest.fixture
def posed(tmp_path):
    def posed(table, labelled=slice(None), **options):
        table.assign(y=table.y[labelled]).to_csv(tmp_path / "t.csv", index=False)
        return pose(open_table(tmp_path / "t.csv"), Request("y", **options), "y")

    return posed


def splits(task, values):
    """For each fold, some value of the labelled rows that it learns from, and of those that it tests."""
    values, training = np.asarray(values)[task.used], task.training
    return [
        (values[rows & training.labelled], values[training.folds == k])
        for k, rows in enumerate(training.trains)
    ]


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d %I:%M:%S %p"],
)
def test_dates_give_the_order_however_they_are_spelled_or_shuffled(posed, spelling):
    table = SLOW.assign(day=DAYS.strftime(spelling), y=SLOW.y[:60]).sample(frac=1, random_state=0)
    assert dates(table.day).tolist() == DAYS[table.index].tolist()
    assert all(learnt.max() < tested.min() for learnt, tested in splits(posed(table), table.index))


def test_days_and_months_in_doubt_are_read_so_that_they_run_evenly():
    assert dates(pd.Series(["01/03/2024", "02/03/2024", "03/03/2024"])).dt.day.tolist() == [1, 2, 3]
    assert dates(pd.Series(["03/01/2024", "03/02/2024", "03/03/2024"])).dt.day.tolist() == [1, 2, 3]
    assert dates(pd.Series(["S01-1", "S01-2"])) is dates(pd.Series(["1.2.3", "x"])) is None


def test_neighbours_that_are_alike_give_folds_that_face_the_rows_to_predict(posed):
    assert all(a.max() < b.min() for a, b in splits(posed(SLOW, ROWS < 60), ROWS))
    assert all(a.min() > b.max() for a, b in splits(posed(SLOW, ROWS >= 60), ROWS))
    for learnt, tested in splits(posed(SLOW, ROWS % 2 == 0), ROWS):
        assert not np.any((tested.min() - 2 <= learnt) & (learnt <= tested.max() + 2))


@pytest.mark.parametrize("by", [[], ["y"], ["a"], ["kind"], ["kind", "y"]])
def test_a_sort_is_no_time_order(posed, by):
    table = PLAIN.assign(kind=np.random.default_rng(1).choice([*"pqr"], 120), y=PLAIN.y[:60])
    table = table.assign(y=table.y + 2 * (table.kind == "q") + table.a**2).sort_values(by)
    assert posed(table).training.groups.tolist()[:60] == list(range(60))
    assert posed(table).folds.timeline is None


def test_the_option_sets_the_time_or_turns_it_off(posed):
    hours = RNG.permutation(120) * 0.7
    task = posed(PLAIN.assign(hour=hours), time="HOUR")
    assert all(learnt.max() < tested.min() for learnt, tested in splits(task, hours))
    assert task.data.roles.left_out == {"hour": "the time"}
    assert posed(PLAIN, time="rows").folds.forward
    assert posed(SLOW.assign(day=DAYS), time="none").folds.timeline is None
    with pytest.raises(SweepError, match="'shift' holds neither numbers nor dates"):
        posed(PLAIN.assign(shift=["early", "late"] * 60), time="shift")


def test_a_lab_value_that_a_log_holds_is_learnt_from_once(posed):
    task = posed(SLOW.assign(y=(SLOW.y + ROWS / 1e4).where(ROWS % 4 == 0).ffill()))
    assert sorted(task.used) == list(range(0, 120, 4))
    assert task.folds.timeline


@pytest.mark.parametrize("labelled", [60, 120])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("lab_noise", [0, 0.05])
def test_repeat_scans_stay_in_one_fold_with_no_id_to_show_them(posed, labelled, shuffled, lab_noise):
    rng = np.random.default_rng(1)
    table = PLAIN.loc[ROWS // 3] + rng.normal(0, [0.02, 0.02, 0.02, lab_noise], (120, 4))
    table = table.assign(y=np.where(labelled > ROWS, table.y, np.nan))
    table = table.iloc[rng.permutation(120) if shuffled else ROWS]
    task = posed(table.reset_index(drop=True))
    assert not any(np.isin(tested, learnt).any() for learnt, tested in splits(task, table.index))
    assert len(task.training.trains) == 10
    assert not len(task.stale)


def test_a_coarse_target_makes_no_repeats(posed):
    assert posed(PLAIN.assign(y=(2 * PLAIN.y).round() + 0.5)).folds.groups.max() > 100
    # Chance ties, among values that are too uneven to look rounded.
    tied = PLAIN.assign(y=np.exp((8 * PLAIN.y).round() / 4))
    assert posed(tied).folds.groups.max() > 100


@pytest.mark.parametrize("names", [True, False])
def test_batches_are_held_out_only_if_the_rows_to_predict_are_from_new_ones(posed, names):
    batch = RNG.permutation(120) // 8
    table = PLAIN + np.random.default_rng(2).normal(0, 6, (15, 4))[batch]
    table = table.assign(lot=[f"L{b}" for b in batch]) if names else table
    task = posed(table, batch < 8)
    assert np.mean([np.isin(tested, learnt).mean() for learnt, tested in splits(task, batch)]) < 0.1
    assert task.data.X.shape[1] == 3
    assert posed(table, ROWS < 60).folds.groups.max() == 59


@pytest.mark.parametrize("kind", ["independent rows", "second assay"])
def test_independent_rows_are_left_alone(posed, kind):
    folds = [posed(lab_file(kind, seed, seed % 2 == 0)[0]).folds for seed in range(15)]
    assert sum(each.clustered or each.timeline is not None for each in folds) <= 1
