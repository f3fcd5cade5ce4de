"""The files in examples/cluster."""

import os
import shutil

import pandas as pd
import pytest
import yaml

from tests.sweeps.run.executors import hosts
from tests.sweeps.run.executors.hosts import CHECKOUT
from tests.sweeps.run.executors.study import assert_equal_results, held, hosts_that_worked, write_study
from tests.sweeps.run.executors.toys import wait_until

SLURM_CONF = """
ClusterName=test
SlurmctldHost=head
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm/spool
SlurmctldLogFile=/run/host/slurmctld.log
SlurmdLogFile=/run/host/slurmd.log
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=head,worker CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.mark.parametrize("name", ["cluster.yaml", "examples/cluster/aws.yaml"])
def test_a_cluster_file_fits_rays_schema(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = yaml.safe_load((CHECKOUT / name).read_text())
    assert all((CHECKOUT / source).exists() for source in config["file_mounts"].values())
    validate_config(prepare_config(config))


def start_slurm(node, key):
    (node.disk / "slurm.conf").write_text(SLURM_CONF)
    (node.disk / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (node.disk / "munge.key").write_bytes(key)
    # Control groups belong to the real machine, so they are put out of Slurm's sight.
    node.run("mount -t tmpfs tmpfs /sys/fs/cgroup && mkdir -p /run/munge /run/slurm/spool")
    node.run(
        "munged --force --key-file=/run/host/munge.key --log-file=/run/munge/log --seed-file=/run/munge/seed"
    )
    node.run("slurmctld && slurmd" if node.name == "head" else "slurmd")


def test_the_slurm_script_spreads_a_sweep_over_its_allocation(tmp_path, serial_results):
    hosts.needs("munged", "slurmctld", "slurmd", "sbatch", "srun", "ps")
    with hosts.network(tmp_path, environment={"SLURM_CONF": "/run/host/slurm.conf"}) as (_, head, worker):
        key = os.urandom(128)
        for node in (head, worker):
            start_slurm(node, key)
        study = write_study(head.home, hosts.MARKS)
        shutil.copy(CHECKOUT / "examples/cluster/slurm.sbatch", study)
        with held(head):
            job = head.start(
                "cd study && sbatch --quiet --wait --nodes=2 --cpus-per-task=1 slurm.sbatch sine.py"
            )
            wait_until(
                lambda: job.poll() is not None or "worker" in hosts_that_worked(study / "results/sine"),
                "the second node's results",
            )
        assert job.wait(300) == 0, (study / "slurm-1.out").read_text()
        # Each node has two CPUs, of which the job was given one.
        timings = pd.read_parquet(study / "results/sine/timings")
        assert timings.groupby("host").pid.nunique().to_dict() == {"head": 1, "worker": 1}
        assert_equal_results(study / "results/sine", serial_results)
        for node in (head, worker):
            wait_until(lambda node=node: "ray" not in node.run("ps -eo comm"), "Ray to end", seconds=30)
            assert node.attempts_to_leave() == 0
