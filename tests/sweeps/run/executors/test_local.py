"""A local Ray, in real processes."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

from sweeps.errors import SweepError
from tests.sweeps.run.executors import hosts, toys
from tests.sweeps.run.executors.study import COMMAND, assert_equal_results, hosts_that_worked, write_study
from tests.sweeps.run.executors.toys import outcomes, spans, wait_until


@pytest.fixture
def study(tmp_path):
    (tmp_path / "marks").mkdir()
    study = write_study(tmp_path, tmp_path / "marks")
    yield study
    for process in working_in(study):
        process.kill()


def working_in(folder):
    """A run's processes inherit its working folder, whoever their parent has become."""
    found = psutil.process_iter(["cwd"])
    return [process for process in found if process.info["cwd"] == str(folder) and toys.is_alive(process)]


def scratch_of(driver):
    """Ray's folder, once its first process is up."""
    for child in psutil.Process(driver.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if found := re.search(r"--log_dir=(.*/sweeps-\w+)/session", " ".join(child.cmdline())):
                return Path(found[1])
    return None


def start(study):
    """As from a terminal: in a process group of its own, and with Ctrl-C not ignored."""
    return subprocess.Popen(
        [*COMMAND, "--workers=1"],
        cwd=study,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def start_and_hold(study):
    """A run that has committed some results, and has a trial stuck in a fit."""
    marks = study.parent / "marks"
    (marks / "slow").touch()
    driver = start(study)
    wait_until(lambda: hosts_that_worked(study / "results/sine") and (marks / "working").exists(), "results")
    (marks / "hold").touch()
    wait_until((marks / "held").exists, "a trial to be held")
    (marks / "slow").unlink()
    return driver


def test_a_script_keeps_to_loopback_gives_the_serial_results_and_leaves_nothing(
    study, serial_results, tmp_path
):
    hosts.needs("strace")
    (home := tmp_path / "home").mkdir()
    # A network card that leads nowhere, and nothing in the environment that would restrain Ray.
    network = "ip link set lo up; ip link add lan type veth; ip address add 10.213.0.1/24 dev lan; ip link set lan up"
    trace = "strace -f --seccomp-bpf -e trace=bind,connect,sendto,sendmsg,sendmmsg -o ../calls"
    environment = {name: value for name, value in os.environ.items() if name.startswith(("NUMBA_", "PYTHON"))}
    environment |= {"PATH": f"{os.environ['PATH']}:{hosts.SYSTEM_PATH}", "HOME": str(home)}
    environment |= {"RAY_ADDRESS": "10.213.0.1:6379"}
    command = ["unshare", "--net", "sh", "-ec", f'{network}; exec {trace} "$0" sine.py', sys.executable]
    run = subprocess.run(command, cwd=study, env=environment, capture_output=True, text=True, timeout=600)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr
    assert "ray" not in run.stderr.replace(str(tmp_path), "").lower()

    calls = (tmp_path / "calls").read_text()
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]*)"', calls))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls
    assert not list(home.iterdir())
    assert_equal_results(study / "results/sine", serial_results)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.delattr("ray._private.node.Node.start_api_server"),
        lambda patch: patch.setattr("ray._private.node.Node.start_head_processes", lambda node: None),
        lambda patch: patch.setattr("ray.util.get_node_ip_address", lambda: "192.0.2.1"),
    ],
)
def test_a_ray_that_cannot_be_kept_local_is_not_started(monkeypatch, change):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started."))
    change(monkeypatch)
    with pytest.raises(SweepError, match="cannot be kept off the network"):
        outcomes(str, spans(1))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_run_leaves_nothing_and_resumes(study, serial_results, number, status):
    with start_and_hold(study) as driver:
        scratch = scratch_of(driver)
        # A terminal or a scheduler signals Ray's processes too.
        os.killpg(driver.pid, number)
        assert driver.wait(120) == status, driver.stderr.read()
        assert not working_in(study)
        said = driver.stderr.read()
    assert "Interrupted" in said
    assert "Traceback" not in said
    assert not scratch.exists()
    stored = len(pd.read_parquet(study / "results/sine/cells"))
    assert 0 < stored < len(pd.read_parquet(serial_results / "cells"))
    (study.parent / "marks/hold").unlink()
    subprocess.run([*COMMAND, "--executor", "serial"], cwd=study, check=True, capture_output=True)
    assert_equal_results(study / "results/sine", serial_results)


def test_ctrl_c_while_ray_starts_leaves_nothing(study):
    with start(study) as driver:
        wait_until(lambda: scratch_of(driver), "Ray to begin starting")
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(120) == 130
    assert not working_in(study)


def test_killing_the_driver_leaves_nothing(study):
    with start_and_hold(study) as driver:
        scratch = scratch_of(driver)
        assert len(working_in(study)) > 4
        driver.kill()
    wait_until(lambda: not working_in(study), "Ray's processes to end", seconds=120)
    assert not scratch.exists()
