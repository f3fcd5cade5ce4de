"""A folder that an earlier release wrote still opens, and can be extended. A later release's is refused."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import sweeps
from sweeps import Metric, SweepError
from sweeps.store import Store
from tests.sweeps.store.format_1.study import sine, svr, sweep
from tests.sweeps.sweeping import assert_equal_results, computed, content, raw, run


def copied(version, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format_{version}") / "folder", tmp_path / "stored")


@pytest.fixture
def stored(tmp_path):
    return copied(1, tmp_path)


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens(version, tmp_path):
    results = sweeps.load(stored := copied(version, tmp_path))
    assert (results.manifest["format_version"], results.finished, len(results.cells)) == (version, True, 24)
    expected = raw(stored, "selected").groupby("method")["worst"].mean().to_dict()
    assert results.means("worst").frame.set_index("method")["mean"].to_dict() == pytest.approx(expected)
    assert "The selected fits on sine" in Path(results.report()).read_text("utf-8")


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_is_extended_to_what_a_clean_run_gives(version, tmp_path):
    longer, stored = sweep.with_settings(replications=4), copied(version, tmp_path)
    assert computed(longer, stored) == 8
    run(longer, tmp_path / "clean")
    assert_equal_results(stored, tmp_path / "clean", without=["cv_mae", "cv_mae_se"] * (version == 1))
    assert (Store(stored).manifest["format_version"], Store(stored).strays()) == (2, [])
    assert computed(longer, stored) == 0


def test_migration_clears_the_values_that_format_1_wrote_down(stored):
    manifest = json.loads((stored / "sweep.json").read_bytes())
    manifest["fingerprints"]["datasets"]["sine"]["generator.TOKEN"] = "'made-up-value'"
    (archive := stored / "archive" / "20260101T000000.000000Z").mkdir(parents=True)
    for folder in (stored, archive):
        (folder / "sweep.json").write_text(json.dumps(manifest))
    assert computed(sweep, stored) == 0
    assert not any(b"made-up-value" in held for held in content(stored).values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": {"sine": lambda rng: replace(s := sine(rng), y=s.y + 1e-3)}}, "--redo sine"),
        ({"data": {"sine": lambda rng: replace(s := sine(rng), X=2 * s.X)}}, "--redo SVR"),
        ({"methods": {"SVR": clone(svr).set_params(estimator__epsilon=0.2)}}, "--redo SVR"),
        ({"metrics": {"worst": Metric(lambda y, p: np.abs(y - p).min())}}, "--redo worst"),
    ],
)
def test_format_1_is_checked_by_its_own_cells(settings, message, stored):
    before = content(stored)
    with pytest.raises(SweepError, match=message):
        run(sweep.with_settings(**settings), stored)
    assert before.items() <= content(stored).items()


def test_format_1_lacks_the_absolute_error_so_selecting_on_it_computes_the_cells_again(stored):
    assert computed(sweep.with_settings(methods={"SVR": svr}, scoring="mae"), stored) == 12
    assert len(raw(next((stored / "archive").iterdir()), "cells")) == 12


def test_a_commit_of_format_1_that_broke_off_is_read_whole_and_finished(stored):
    (stored / ".staging").mkdir(exist_ok=True)
    moves = [[f".staging/{n:032x}", name] for n, name in enumerate(["cells/000001.parquet", "sweep.json"])]
    for source, target in moves:
        (stored / target).rename(stored / source)
    (stored / ".staging" / "journal.json").write_text(json.dumps(moves))
    assert len(sweeps.load(stored).cells) == 24
    assert run(sweep, stored).manifest["runs"][-1]["cells"] == 24
    assert (len(raw(stored, "cells")), list((stored / ".staging").iterdir())) == (24, [])


def test_format_1_with_a_batch_twice_is_refused(stored):
    for table in ("cells", "predictions", "timings"):
        shutil.copy(stored / table / "000001.parquet", stored / table / "000002.parquet")
    with pytest.raises(SweepError, match=r"000002\.parquet and .*000001\.parquet hold the same cells"):
        sweeps.load(stored)


@pytest.mark.parametrize("use", [sweeps.load, sweep.dry_run, lambda out: run(sweep, out)])
def test_a_newer_format_is_refused_and_left_alone(use, stored):
    manifest = stored / "sweep.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"format_version": 3}))
    before = content(stored)
    with pytest.raises(SweepError, match=r"format version 3.*Upgrade ssr-sweeps"):
        use(stored)
    assert content(stored) == before
