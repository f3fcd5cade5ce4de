"""The CPUs and memory that this process may use. Left alone, Ray takes the whole machine's."""

import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def cpus() -> int:
    """The least of the affinity mask, the cgroup quotas and Slurm's allocation."""
    import joblib

    # joblib knows the affinity mask and a container's quota, but not a quota on a nested group.
    limits = [joblib.cpu_count()]
    limits += [int(quota) // int(period) for quota, period in _cgroup_limits("cpu.max")]
    if slurm := os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE"):
        limits.append(int(slurm))
    return max(1, min(limits))


def memory() -> int:
    """Bytes: the least of the machine's free memory, the cgroup limits and Slurm's allocation."""
    import psutil

    limits = [psutil.virtual_memory().available]
    limits += [int(limit) for (limit,) in _cgroup_limits("memory.max")]
    per_node, per_cpu = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) for unit in ("NODE", "CPU"))
    if megabytes := per_node or per_cpu * cpus():
        limits.append(megabytes * 2**20)
    return min(limits)


def _cgroup_limits(name: str) -> Iterator[list[str]]:
    """The fields of a cgroup v2 limit, for our group and each above it that sets one."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        if line.startswith("0::/"):
            group = Path(line.removeprefix("0::/"))
            for file in (CGROUPS / level / name for level in (group, *group.parents)):
                if file.exists() and (fields := file.read_text().split())[0] != "max":
                    yield fields
