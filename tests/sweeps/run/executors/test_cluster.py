"""The shipped cluster.yaml, brought up by the real `ray up` on test machines.

The nodes share a home, of a user who is not root. They have no network but each other and the laptop, which serves
the folder of wheels that SWEEPS_WHEELS names as a pip mirror.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sweeps.run.executors import hosts
from tests.sweeps.run.executors.hosts import ADDRESSES, CHECKOUT
from tests.sweeps.run.executors.study import assert_equal_results, held, hosts_that_worked, write_study
from tests.sweeps.run.executors.toys import wait_until

KEY = ".ssh/ssr-sweeps"
# Unlike the home, this lies on each node's own disk.
WORK = "/run/host/work"


def serve_mirror(laptop, wheels):
    """Returns pip's settings for it."""
    for wheel in Path(wheels).glob("*.whl"):
        project = laptop.disk / "mirror" / re.sub(r"[_.]+", "-", wheel.name.partition("-")[0]).lower()
        project.mkdir(parents=True, exist_ok=True)
        (project / wheel.name).symlink_to(wheel)
    laptop.run("setsid -f python -m http.server --directory /run/host/mirror 8000 >/dev/null 2>&1")
    return f"[global]\nindex-url = http://{laptop.address}:8000\ntrusted-host = {laptop.address}\n"


def check_out(laptop):
    """The project, with only the addresses and the login changed in its cluster.yaml."""
    project = laptop.home / "ssr-sweeps"
    for name in ("sweeps", "ssrmodels", "examples"):
        shutil.copytree(CHECKOUT / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, project)
    text = (CHECKOUT / "cluster.yaml").read_text()
    for key, value in {
        "head_ip": ADDRESSES["head"],
        "worker_ips": f"[{ADDRESSES['worker']}]",
        "ssh_user": hosts.USER,
    }.items():
        text = re.sub(rf"(?m)^(  {key}:).*", rf"\1 {value}", text)
    (project / "cluster.yaml").write_text(text)


def ray(laptop, verb, arguments="", **options):
    return laptop.run(f"cd ssr-sweeps && ray {verb} cluster.yaml {arguments}", **options)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The laptop, head and worker, after `ray up`. The worker does not answer ssh yet."""
    hosts.needs("sshd", "ssh", "ssh-keygen", "rsync", "ss", "ps")
    if not (wheels := os.environ.get("SWEEPS_WHEELS")):
        pytest.skip("needs SWEEPS_WHEELS, a folder with wheels of the dependencies, uv and hatchling")
    wheels = os.path.abspath(wheels)
    folder, python = tmp_path_factory.mktemp("hosts"), Path(sys.base_prefix, "bin")
    # The head compiles the solvers, and that is quicker without optimisation.
    with hosts.network(folder, python, [wheels], {"NUMBA_OPT": "0"}, shared_home=True) as (laptop, *nodes):
        head = nodes[0]
        (head.home / ".pip").mkdir()
        (head.home / ".pip/pip.conf").write_text(serve_mirror(laptop, wheels))
        (head.disk / "work").mkdir()
        subprocess.run(["chown", "-R", str(hosts.USER_ID), head.home, head.disk / "work"], check=True)
        laptop.run(f"mkdir .ssh && ssh-keygen -q -t ed25519 -N '' -f {KEY}")
        head.serve_ssh(laptop.home / KEY)
        check_out(laptop)
        write_study(laptop.home / "work", hosts.MARKS)
        ray(laptop, "up", "--yes")
        ray(laptop, "rsync-up", f"~/work/ {WORK}/")
        yield laptop, *nodes
    # The head has installed a gigabyte.
    for installed in (*folder.glob("*/home/.ssr-sweeps"), *folder.glob("*/home/.cache")):
        shutil.rmtree(installed)


def launch(laptop, name):
    """Start a sweep that outlives the laptop's connection."""
    run = f"sweeps run sine.py --address auto --out ~/{name} >~/{name}.log 2>&1; echo \\$? >~/{name}.status"
    ray(laptop, "exec", shlex.quote(f'cd {WORK}/study && nohup setsid -f bash -c "{run}"'))


def fetch(laptop, head, name):
    status = head.home / f"{name}.status"
    wait_until(lambda: status.exists() and status.read_text(), "the sweep to end", seconds=300)
    assert status.read_text() == "0\n", (head.home / f"{name}.log").read_text()
    ray(laptop, "rsync-down", f"{name}/ ~/{name}/")
    return laptop.home / name


def test_from_ray_up_to_ray_down(cluster, serial_results):
    """One test, because each step needs the last, and the cluster is too costly to build twice."""
    laptop, head, worker = cluster

    # A worker that joins during a sweep gets work, with code and data that were never on its disk.
    installed = (head.home / ".ssr-sweeps/venv/installed").stat()
    with held(head) as head_waits:
        launch(laptop, "late")
        wait_until(head_waits, "the sweep to begin on the head")
        with held(worker) as worker_waits:
            worker.serve_ssh(laptop.home / KEY)
            wait_until(worker_waits, "the worker to join", seconds=600)
        wait_until(lambda: "worker" in hosts_that_worked(head.home / "late"), "the worker's results")
    results = fetch(laptop, head, "late")
    assert hosts_that_worked(results) == {"head", "worker"}
    assert_equal_results(results, serial_results)
    assert (head.home / ".ssr-sweeps/venv/installed").stat().st_mtime_ns == installed.st_mtime_ns
    assert "shrunk" in laptop.run("sweeps table late")

    # The dashboard is on loopback, the token is demanded, and nothing has looked beyond the cluster.
    assert re.findall(r"(\S+):8265\b", head.run("ss -ltn")) == ["127.0.0.1"]
    stranger = "RAY_AUTH_TOKEN=wrong sweeps run sine.py --address auto"
    assert "wants its token" in head.run(f". .bashrc; cd {WORK}/study; {stranger}", check=False)
    assert [host.attempts_to_leave() for host in cluster] == [0, 0, 0]

    # A node that is lost in mid-trial costs no cell, and doubles none.
    with held(head), held(worker) as worker_waits:
        launch(laptop, "lost")
        wait_until(worker_waits, "a trial to begin on the worker")
        worker.power_off()
    assert_equal_results(fetch(laptop, head, "lost"), serial_results)

    ray(laptop, "down", "--yes")
    assert not {"raylet", "gcs_server"} & set(head.run("ps -eo comm").split())
