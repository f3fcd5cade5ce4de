"""`ray job submit`, against a real job server on test machines that share no disk."""

from tests.sweeps.run.executors import hosts
from tests.sweeps.run.executors.study import assert_equal_results, hosts_that_worked, write_study

# The job's working_dir is the study alone, so ../data has to reach the worker in another way.
SCRIPT = """
import os, platform
os.chdir("/run/host/home/study")
os.environ["AWS_SECRET_ACCESS_KEY"] = "the driver's own"
import sine

fit = sine.Shrunk.fit
def fit_without_keys(self, X, y):
    assert platform.node() == "head" or "AWS_SECRET_ACCESS_KEY" not in os.environ
    return fit(self, X, y)

sine.Shrunk.fit = fit_without_keys
sine.sweep.run("/run/host/home/results")
"""


def test_a_job_with_its_own_working_dir_uses_the_cluster(tmp_path, serial_results):
    hosts.needs()
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "0123456789abcdef"}
    with hosts.network(tmp_path, environment=token) as (_, head, worker):
        (write_study(head.home, hosts.MARKS) / "job.py").write_text(SCRIPT)
        options = "--disable-usage-stats --object-store-memory=200000000"
        head.run(f"ray start --head --num-cpus=0 --node-ip-address={head.address} {options}")

        submit = "ray job submit --address=http://127.0.0.1:8265 --working-dir=study --"
        said = head.run(f"{submit} env SWEEPS_WAIT_SECONDS=8 python job.py", check=False)
        assert "No worker has come in 8 s" in said, said
        assert "Ray has 0 CPUs" in said
        assert "Autoscaler status" in said

        worker.run(f"ray start --address={head.address}:6379 --num-cpus=1 {options}")
        head.run(f"{submit} python job.py")
        assert hosts_that_worked(head.home / "results") == {"worker"}
        assert_equal_results(head.home / "results", serial_results)
        assert [host.attempts_to_leave() for host in (head, worker)] == [0, 0]
