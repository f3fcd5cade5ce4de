"""The memory, CPUs and threads that this process may use, and the refusal of a fit that would not fit in them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import ThreadpoolController

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# Reading the limits takes longer than a small fit, and a process that has loaded NumPy already holds this much.
_SURELY_AVAILABLE = 32 * 2**20
# On smaller matrices BLAS starts no threads.
_LEAST_THREADED_ROWS = 64


def memory() -> int:
    """Bytes: the least of the machine's memory, the limits of our cgroups and Slurm's allocation."""
    files = [*_cgroup_files("", "memory.max"), *_cgroup_files("memory", "memory.limit_in_bytes")]
    limits = [psutil.virtual_memory().total, *(int(limit) for (limit,) in files)]
    per_node, per_cpu = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) for unit in ("NODE", "CPU"))
    if megabytes := per_node or (per_cpu and per_cpu * (_slurm_cpus() or cpus())):
        limits.append(megabytes * 2**20)
    return min(limits)


def cpus() -> int:
    """The least of the affinity mask, the quotas of our cgroups and Slurm's allocation."""
    import joblib  # It is slow to import.

    # joblib knows the affinity mask and a container's quota, but not a quota on a nested group.
    periods = _cgroup_files("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    quotas = [int(quota) // int(period) for quota, period in (*_cgroup_files("", "cpu.max"), *periods)]
    allowed = joblib.cpu_count()
    return max(1, min(allowed, _slurm_cpus() or allowed, *quotas))


def require(model: str, rows: int, most_rows: int, needed: int) -> None:
    """Raise if `rows` is past the model's stated limit, or if `needed` bytes are more than we may use."""
    if rows > most_rows:
        raise ValueError(
            f"{model} takes at most {most_rows:,} rows. These {rows:,} would need {needed / 1e9:,.1f} GB. "
            "Use fewer rows, or SVR, NuSVR or S3VR, which hold no n × n matrix."
        )
    if needed > _SURELY_AVAILABLE and needed > (allowed := memory()):
        raise ValueError(
            f"{model} needs {needed / 1e9:,.1f} GB for {rows:,} rows, and this machine, container or job "
            f"allows {allowed / 1e9:,.1f} GB. Use fewer rows."
        )


@contextmanager
def blas_threads(rows: int, parallel_from: float) -> Iterator[None]:
    """Keep BLAS to one thread where more would not pay.

    NumPy and SciPy each bring a BLAS, whose idle threads spin. Between short calls to the two, a fit would run up to
    five times slower than on one thread.
    """
    # threadpoolctl's own `limit` takes a tenth of a small fit, and two threads inside it could leave one for good.
    libraries = _blas() if _LEAST_THREADED_ROWS <= rows < parallel_from else []
    lowered = [(library, count) for library in libraries if (count := library.get_num_threads() or 1) > 1]
    for library, _ in lowered:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, count in lowered:
            library.set_num_threads(count)


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _slurm_cpus() -> int:
    return int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or 0)


def _cgroup_files(controller: str, *names: str) -> Iterator[list[str]]:
    """The fields of some files, for our group and each above it that sets a limit. Version 2's controller is ""."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (CGROUPS / controller / level for level in (group, *group.parents)):
                if os.access(folder / names[0], os.R_OK):
                    fields = [field for name in names for field in (folder / name).read_text().split()]
                    if fields[0] not in ("max", "-1"):
                        yield fields
