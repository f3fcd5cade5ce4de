"""A folder that an earlier release wrote still opens, and can be extended. A later release's is refused."""

import json
import shutil
from pathlib import Path

import pytest

import sweeps
from sweeps import SweepError
from tests.sweeps.store.format_1.study import sweep
from tests.sweeps.sweeping import assert_equal_results, computed, content, raw, run


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1") / "folder", tmp_path / "stored")


def test_format_1_opens(stored):
    results = sweeps.load(stored)
    assert (results.manifest["format_version"], results.finished, len(results.cells)) == (1, True, 24)
    expected = raw(stored, "selected").groupby("method")["worst"].mean().to_dict()
    assert results.means("worst").frame.set_index("method")["mean"].to_dict() == pytest.approx(expected)
    assert "The selected fits on sine" in Path(results.report()).read_text("utf-8")


def test_format_1_is_extended_to_what_a_clean_run_gives(stored, tmp_path):
    longer = sweep.with_settings(replications=4)
    assert computed(longer, stored) == 8
    run(longer, tmp_path / "clean")
    assert_equal_results(stored, tmp_path / "clean")


@pytest.mark.parametrize("use", [sweeps.load, sweep.dry_run, lambda out: run(sweep, out)])
def test_a_newer_format_is_refused_and_left_alone(use, stored):
    manifest = stored / "sweep.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"format_version": 2}))
    before = content(stored)
    with pytest.raises(SweepError, match=r"format version 2.*Upgrade ssr-sweeps"):
        use(stored)
    assert content(stored) == before
