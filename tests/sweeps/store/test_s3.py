"""Results under s3://, against a real server on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from pyarrow import fs

import sweeps
from ssrmodels import GridCV, NuTWSVR
from sweeps import SweepError
from sweeps.store import Store
from sweeps.store.folder import Folder
from tests.sweeps.sweeping import assert_equal_results, drive, run, small, svr

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="needs seaweedfs's `weed` on the PATH")

HOLDER = """
import sys, time
from sweeps.store.claim import claim
from sweeps.store.folder import Folder
with claim(Folder(sys.argv[1])):
    print(flush=True)
    time.sleep(600)
"""


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("s3")
    user = {
        "name": "test",
        "credentials": [{"accessKey": "key", "secretKey": "secret"}],
        "actions": ["Admin"],
    }
    narrow = {"name": "narrow", "credentials": [{"accessKey": "narrow", "secretKey": "secret"}]}
    narrow["actions"] = [f"{action}:bucket/mine/*" for action in ("Read", "Write", "List")]
    (home / "users.json").write_text(json.dumps({"identities": [user, narrow]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    start = ["weed", "server", "-s3", f"-dir={home}", f"-s3.config={home}/users.json", "-s3.port.iceberg=0"]
    start += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"]
    start += [
        "-master.volumeSizeLimitMB=16",
        "-master.raftHashicorp",
        *(f"-{n}={p}" for n, p in ports.items()),
    ]
    with (
        open(home / "log", "w") as log,
        subprocess.Popen(start, cwd=home, stdout=log, stderr=log) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            for name in [name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()]:
                patch.delenv(name)
            endpoint = f"http://127.0.0.1:{ports['s3.port']}"
            settings = {"ENDPOINT_URL": endpoint, "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
            for name, value in (settings | {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret"}).items():
                patch.setenv(f"AWS_{name}", value)
            make_bucket(endpoint, process)
            yield
        finally:
            process.kill()


def make_bucket(endpoint, process):
    once = fs.AwsStandardS3RetryStrategy(max_attempts=1)
    client = fs.S3FileSystem(
        region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True, retry_strategy=once
    )
    deadline = time.monotonic() + 120
    while True:
        try:
            client.create_dir("bucket")
            Folder("s3://bucket").write("ready", b"yes")
            return
        except OSError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def test_writing_resuming_redoing_and_reading(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = "s3://bucket/a study/first"
    run(small(replications=2), out)
    twin = GridCV(NuTWSVR(), {"nu": [0.1, 0.5]}, scale="target")
    wider = small(methods={"SVR": svr(), "twin": twin})
    assert run(wider, f"{out}/").manifest["runs"][-1]["cells"] == 6 + 6
    folder = Folder(out)
    name = Store(out).manifest["files"]["batches"][0]["cells"]
    folder.write(name, folder.read(name)[:500])
    assert run(wider, out, redo="twin").manifest["runs"][-1]["cells"] == 6 + 6
    assert not list(tmp_path.iterdir())

    clean = run(wider, tmp_path / "clean")
    assert_equal_results(out, tmp_path / "clean")
    assert str(sweeps.load(out).table("mse")) == str(clean.table("mse"))
    assert sweeps.load(out).query("SELECT count(*) AS n FROM cells").n.item() == 24
    assert "finished, with 24 of 24 cells" in sweeps.load(out).status()


def test_a_busy_prefix_is_refused_and_a_killed_run_blocks_nothing():
    out = "s3://bucket/busy"
    run(small(replications=1), out)
    with subprocess.Popen([sys.executable, "-c", HOLDER, out], stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            assert Store(out).is_running()
            with pytest.raises(SweepError, match="Another run is writing"):
                run(small(), out)
        finally:
            holder.kill()
    assert not Store(out).is_running()
    assert run(small(), out).finished


def test_another_machines_lease_is_taken_once_it_is_no_longer_renewed(monkeypatch):
    monkeypatch.setattr("sweeps.store.claim._LEASE_SECONDS", 0.5)
    lease = {"token": "theirs", "machine": "elsewhere", "pid": 1, "renewed": time.time() + 3600}
    Folder("s3://bucket/abandoned").write(".lease", json.dumps(lease).encode())
    assert run(small(replications=1), "s3://bucket/abandoned").finished


def test_a_run_that_has_lost_its_lease_commits_nothing(monkeypatch):
    def usurped(work, blocks, commit):
        lease = {"token": "theirs", "machine": "elsewhere", "pid": 1, "renewed": time.time()}
        Folder("s3://bucket/lost").write(".lease", json.dumps(lease).encode())
        commit(work.run(blocks[0]))

    monkeypatch.setattr("sweeps.store.claim._RENEWAL_SECONDS", 600)
    drive(monkeypatch, usurped)
    with pytest.raises(SweepError, match="Another run is writing"):
        run(small(), "s3://bucket/lost")
    assert len(Store("s3://bucket/lost").read("cells")) == 0


def test_a_missing_bucket_is_named():
    with pytest.raises(SweepError, match="no-such-bucket"):
        run(small(), "s3://no-such-bucket/results")


def test_keys_that_are_limited_to_a_prefix_will_do(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "narrow")
    with pytest.raises(PermissionError):
        Folder("s3://bucket")._request("head_bucket")
    assert run(small(replications=1), "s3://bucket/mine/results").finished
    assert len(run(small(replications=2), "s3://bucket/mine/results").selected) == 2
    with pytest.raises(PermissionError, match="s3://bucket/theirs"):
        run(small(), "s3://bucket/theirs")


def test_of_writers_that_saw_the_same_version_only_one_succeeds():
    folder, version = Folder("s3://bucket/race"), None
    for turn in range(2):
        contents = [f"{turn} {writer}".encode() for writer in range(8)]
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(folder.replace, ["file"] * 8, contents, [version] * 8))
        content, version = folder.read_with_version("file")
        assert [each for each, wrote in zip(contents, won, strict=True) if wrote] == [content]


def test_files_are_listed_past_one_page_and_by_their_whole_names(monkeypatch):
    folder = Folder("s3://bucket/names")
    names = ["a/1", "a/1 +é%", "a/2"]
    for name in [*names, "a/deeper/3", "ab"]:
        folder.write(name, b"")
    listing = folder._list
    monkeypatch.setattr(folder, "_list", lambda start, **more: listing(start, MaxKeys=2, **more))
    assert folder.names("a") == names
    assert [folder.exists(name) for name in ("a", "a/1", "a/deep", "b")] == [True, True, False, False]


def test_a_worker_without_access_finds_out_at_once(monkeypatch):
    Folder("s3://bucket/out").write("marker", b"")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{silent.getsockname()[1]}"
        for name, value in {
            "ENDPOINT_URL": nobody,
            "SECRET_ACCESS_KEY": "wrong",
            "ACCESS_KEY_ID": "",
        }.items():
            with monkeypatch.context() as patch:
                patch.setenv(f"AWS_{name}", value)
                patch.setattr("botocore.endpoint.time.sleep", lambda _: pytest.fail("It tried again."))
                with pytest.raises(OSError, match="s3://bucket/out"):
                    Folder("s3://bucket/out", impatient=True).read("marker")
