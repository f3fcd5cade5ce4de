"""Whatever befalls a run or its files, running again gives a clean run's results."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

import sweeps
from ssrmodels import GridCV, NuTWSVR
from sweeps import SweepError
from sweeps.store import Store
from sweeps.store.folder import Folder
from tests.sweeps.store.kill_driver import KILLS, grown
from tests.sweeps.sweeping import KEYS, ROOT, assert_equal_results, computed, drive, raw, run, small, svr


def test_the_driver_killed_at_twenty_random_moments(tmp_path):
    killer = [sys.executable, "-m", "tests.sweeps.store.kill_driver", tmp_path / "out"]
    moments = subprocess.run(
        killer, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True, timeout=600
    ).stdout
    assert len(moments) == KILLS
    assert moments.count("!") >= 15, "most kills must land within a run"
    final = grown(KILLS)
    forecast = final.dry_run(tmp_path / "out")
    assert min(forecast.kept, forecast.new) > 0
    assert computed(final, tmp_path / "out") == forecast.new
    run(final, tmp_path / "clean")
    assert_equal_results(tmp_path / "out", tmp_path / "clean")
    assert len(raw(tmp_path / "out", "cells")) == forecast.cells


class Crash(BaseException):
    pass


def crash_after(steps, patch):
    """From the given operation on, the process is as good as dead. A write in progress is left half done."""
    counter = itertools.count()

    def mortal(operation):
        def call(folder, name, *rest):
            count = next(counter)
            if count == steps and operation.__name__ == "write":
                operation(folder, name, rest[0][: len(rest[0]) // 2])
            if count >= steps:
                raise Crash
            operation(folder, name, *rest)

        return call

    for name in ("write", "move", "delete"):
        patch.setattr(Folder, name, mortal(getattr(Folder, name)))


def test_a_crash_at_every_step_of_a_redo_a_new_column_and_a_merge(tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.store.writer._MANY_FILES", 1)
    twin = GridCV(NuTWSVR(), {"nu": [0.1, 0.5]}, scale="target")
    before = small(methods={"kept": svr([1]), "redone": svr([1])}, replications=1)
    after = small(methods={"kept": svr([1]), "redone": svr([1], epsilon=0.3), "twin": twin}, replications=1)
    run(before, tmp_path / "before")
    run(after, tmp_path / "clean")
    old = raw(tmp_path / "before", "cells").query("method == 'redone'")
    for steps in itertools.count():
        out = shutil.copytree(tmp_path / "before", tmp_path / str(steps))
        with monkeypatch.context() as patch:
            crash_after(steps, patch)
            try:
                run(after, out, redo="redone")
                break
            except Crash:
                pass
        bare = [row for file in out.glob("cells/*") for row in pq.read_table(file, columns=KEYS).to_pylist()]
        assert len({tuple(row.values()) for row in bare}) == len(bare)
        store = Store(out)
        cells = store.read("cells").to_pandas().query("method == 'redone'")
        # The old cells go with the old definition, and never with the new.
        assert cells.mse.isin(old.mse).any() == ("twin" not in store.manifest["methods"])
        run(after, out, redo=() if "twin" in store.manifest["methods"] else "redone")
        assert_equal_results(out, tmp_path / "clean")
        assert raw(next((out / "archive").iterdir()), "cells").mse.tolist() == old.mse.tolist()
    assert steps > 30
    assert len(list(out.glob("cells/*"))) == 1


@pytest.mark.parametrize(
    ("table", "harm"),
    [
        *itertools.product(
            ["cells", "predictions", "timings", "selected", "inputs"], ["truncated", "deleted"]
        ),
        ("cells", "emptied"),
    ],
)
def test_a_damaged_file_is_named_and_computed_again(table, harm, two_batches, tmp_path, capsys):
    out = shutil.copytree(two_batches, tmp_path / "out")
    files = Store(out).manifest["files"]
    file = (
        out
        / (files["batches"][0] | {"inputs": files["inputs"]["sine"], "selected": files["selected"][0]})[table]
    )
    if harm == "deleted":
        file.unlink()
    else:
        os.truncate(file, file.stat().st_size // 2 * (harm == "truncated"))
    with pytest.raises(SweepError, match=f"{file.name} is damaged"):
        Store(out).read(file.parent.name)
    lost = 0 if table in ("selected", "inputs") else 6
    assert computed(small(), out, progress=True) == lost
    assert (f"{file} is damaged or missing" in capsys.readouterr().err) == bool(lost)
    assert len(list(out.glob("archive/*/damaged/*/*"))) == (3 - (harm == "deleted") if lost else 0)
    assert_equal_results(out, two_batches)
    np.testing.assert_equal(Store(out).inputs("sine"), Store(two_batches).inputs("sine"))


def test_damage_within_a_file_of_the_right_length_is_found_too(two_batches, tmp_path):
    out = shutil.copytree(two_batches, tmp_path / "out")
    file = out / Store(out).manifest["files"]["batches"][0]["cells"]
    metadata = pq.read_metadata(file)
    column = metadata.row_group(0).column(metadata.schema.names.index("mse"))
    data = bytearray(file.read_bytes())
    data[column.data_page_offset - 2] ^= 1
    file.write_bytes(data)
    with pytest.raises(SweepError, match="is damaged"):
        Store(out).read("cells")
    assert computed(small(), out) == 6
    assert_equal_results(out, two_batches)


@pytest.fixture(scope="module")
def two_batches(tmp_path_factory):
    out = tmp_path_factory.mktemp("two")
    run(small(replications=1), out)
    run(small(), out)
    return out


FULL_DISK = """
mount -t tmpfs -o size=1m none disk || exit 77
{python} - <<'END'
import os, pathlib, pytest
from sweeps import SweepError
from tests.sweeps.sweeping import computed, raw, run, small

run(small(), "disk/out")
room = os.statvfs("disk")
pathlib.Path("disk/filler").write_bytes(bytes(room.f_bavail * room.f_bsize - 30_000))
with pytest.raises(SweepError, match="The disk is full"):
    run(small(replications=60), "disk/out")
assert 18 <= len(raw("disk/out", "cells")) < 360 and not os.listdir("disk/out/.staging")
os.remove("disk/filler")
run(small(replications=60), "disk/out")
END
[ $? = 0 ] && cp -r disk/out out
"""


def test_a_disk_that_really_fills(tmp_path):
    (tmp_path / "disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs a mount namespace, from unshare")
    script = FULL_DISK.format(python=sys.executable)
    done = subprocess.run(
        [*private, "sh", "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    if done.returncode == 77:
        pytest.skip("a small disk needs the right to mount a tmpfs")
    assert done.returncode == 0
    run(small(replications=60), tmp_path / "clean")
    assert_equal_results(tmp_path / "out", tmp_path / "clean")


def test_a_commit_that_fails_stops_the_trials(tmp_path, monkeypatch):
    def endless(work, blocks, commit):
        outcome, deadline = work.run(blocks[0]), time.monotonic() + 60
        while time.monotonic() < deadline:
            commit(outcome)
            time.sleep(0.01)
        pytest.fail("the run went on")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    drive(monkeypatch, endless)
    monkeypatch.setattr("sweeps.store.writer.Writer.append", full)
    with pytest.raises(SweepError, match="The disk is full"):
        run(small(), tmp_path)


def test_during_a_run_results_are_readable_and_a_second_run_is_refused(tmp_path, monkeypatch):
    def watched(work, blocks, commit):
        assert (len(raw(tmp_path, "cells")), sweeps.load(tmp_path).finished) == (0, False)
        *first, last = blocks
        for block in first:
            commit(work.run(block))
        # No further trial has to end for these to be committed.
        deadline = time.monotonic() + 60
        while len(Store(tmp_path).read("selected")) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert (len(Store(tmp_path).read("selected")), Store(tmp_path).is_running()) == (2, True)
        with pytest.raises(SweepError, match="Another run is writing"):
            run(small(), tmp_path)
        commit(work.run(last))

    drive(monkeypatch, watched)
    assert run(small(), tmp_path).finished
    assert not Store(tmp_path).is_running()


HOLDER = """
import os, sys, time
from sweeps.store.claim import claim
from sweeps.store.folder import Folder
with claim(Folder(sys.argv[1])):
    if os.fork() == 0:
        print(os.getpid(), flush=True)
    time.sleep(600)
"""


def test_a_killed_runs_claim_blocks_nothing_even_while_its_child_lives(tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], stdout=subprocess.PIPE) as holder:
        child = int(holder.stdout.readline())
        try:
            with pytest.raises(SweepError, match="Another run is writing"):
                run(small(), tmp_path)
            holder.kill()
            holder.wait()
            assert computed(small(), tmp_path) == 18
        finally:
            holder.kill()
            os.kill(child, signal.SIGKILL)


def test_a_folder_of_someone_elses_files_is_left_alone(tmp_path):
    (tmp_path / "cells").mkdir()
    (tmp_path / "cells" / "000001.parquet").write_text("microscopy")
    with pytest.raises(SweepError, match=r"has files in cells/, but no sweep\.json"):
        run(small(), tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["cells", "000001.parquet"]


@pytest.mark.parametrize(
    "name", ["cells/000007.parquet", "selected/notes.txt", f"timings/{'a' * 32}.parquet"]
)
def test_a_stray_file_is_named_and_neither_counted_nor_touched(name, two_batches, tmp_path, capsys):
    out = shutil.copytree(two_batches, tmp_path / "out")
    content = min(out.glob(f"{name.partition('/')[0]}/*")).read_bytes()
    mine = [out / name, out / ".staging" / "mine.txt", out / ".staging" / "journal.json"]
    for path in mine:
        path.write_bytes(content)
    assert_equal_results(out, two_batches)
    assert computed(small(), out, redo="all", progress=True) == 18
    assert f"not counted: {name}" in capsys.readouterr().err
    assert [path.read_bytes() for path in mine] == [content] * 3


def test_a_folder_fetched_over_an_older_copy_is_the_newer_one(two_batches, tmp_path):
    source, copy = (shutil.copytree(two_batches, tmp_path / name) for name in ("source", "copy"))
    edited = small(methods={"SVR": svr(epsilon=0.4)})
    run(edited, source, redo="SVR")
    shutil.copytree(source, copy, dirs_exist_ok=True)
    assert len(Store(copy).strays()) > 3
    assert computed(edited, copy) == 0
    assert_equal_results(copy, source)


@pytest.mark.parametrize("name", ["../victim", "cells/../../victim", "notes.txt"])
def test_a_manifest_cannot_have_other_files_deleted(name, two_batches, tmp_path):
    out = shutil.copytree(two_batches, tmp_path / "out")
    (out / name).write_text("mine")
    manifest = json.loads((out / "sweep.json").read_bytes())
    manifest["files"]["moves"] = [[name, None]]
    (out / "sweep.json").write_text(json.dumps(manifest))
    with pytest.raises(SweepError, match="no file of a sweep's"):
        run(small(), out)
    assert (out / name).read_text() == "mine"
