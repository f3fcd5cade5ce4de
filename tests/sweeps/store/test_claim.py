"""Claims on a disk that has no locks."""

import errno
import json
import subprocess
import sys
import time

import pytest

from sweeps import SweepError
from sweeps.store.claim import claim, is_claimed
from sweeps.store.folder import Folder

HOLDER = """
import sys, time
from sweeps.store import claim, folder
claim._RENEWAL_SECONDS = 0.05
if sys.argv[2] == "elsewhere":
    claim._machine = lambda: "elsewhere"
with claim.claim(folder.Folder(sys.argv[1])):
    print(flush=True)
    time.sleep(600)
"""


@pytest.mark.parametrize("machine", ["here", "elsewhere"])
def test_a_live_run_is_respected_and_a_killed_one_blocks_nothing(tmp_path, monkeypatch, machine):
    def lock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", lock)
    monkeypatch.setattr("fcntl.lockf", lock)
    folder = Folder(tmp_path)
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, tmp_path, machine], stdout=subprocess.PIPE
    ) as holder:
        try:
            holder.stdout.readline()
            assert is_claimed(folder)
            with pytest.raises(SweepError, match="Another run is writing"), claim(folder):
                pass
        finally:
            holder.kill()
    if machine == "elsewhere":
        monkeypatch.setattr("sweeps.store.claim._LEASE_SECONDS", 0.5)
    with claim(folder) as check:
        check()
    assert not is_claimed(folder)


def test_a_run_that_was_taken_for_dead_finds_out_and_leaves_the_new_lease(tmp_path):
    theirs = json.dumps({"token": "theirs", "machine": "elsewhere", "pid": 1, "renewed": time.time()})
    with claim(Folder(tmp_path)) as check:
        (tmp_path / ".lease").write_text(theirs)
        with pytest.raises(SweepError, match="Another run is writing"):
            check()
    assert (tmp_path / ".lease").read_text() == theirs


@pytest.mark.parametrize(
    "location", ["s3://user:hunter2@bucket/x", "s3://user:hunter2/b@c", "gs://u:hunter2@b"]
)
def test_a_key_in_a_location_is_refused_and_not_repeated(location):
    with pytest.raises(SweepError, match="keys in the environment") as refusal:
        Folder(location)
    assert "hunter2" not in str(refusal.value)


def test_a_lease_that_could_not_be_deleted_blocks_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "delete", lambda *_: None)
    with claim(Folder(tmp_path)):
        assert is_claimed(Folder(tmp_path))
    assert not is_claimed(Folder(tmp_path))
