import os

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ssrmodels import SVR, GridCV, NuTWSVR
from ssrmodels.core import limits
from tests.ssrmodels.samples import wave


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """64 CPUs, and a function that writes the files of the cgroups."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


VERSION_2 = {
    "membership": "0::/a/b",
    "a/b/cpu.max": "max 100000",
    "a/b/memory.max": "max",
    "a/cpu.max": "350000 100000",
    "a/memory.max": 2**27,
}
# A container sees the host's path for its group, and its own limits at the root.
VERSION_1 = {
    "membership": "4:memory:/docker/a\n2:cpu,cpuacct:/a\n0::/",
    "memory/memory.limit_in_bytes": 2**27,
    "cpu/cpu.cfs_quota_us": -1,
    "cpu/cpu.cfs_period_us": 100000,
    "cpu/a/cpu.cfs_quota_us": 350000,
    "cpu/a/cpu.cfs_period_us": 100000,
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_limit_on_any_enclosing_cgroup_holds(machine, files):
    assert limits.cpus() == 64
    assert limits.memory() > 2**27
    machine(files)
    assert (limits.cpus(), limits.memory()) == (3, 2**27)
    with pytest.raises(ValueError, match=r"needs 0.4 GB for 3,000 rows.*container or job allows 0.1 GB"):
        NuTWSVR().fit(*wave(3000))


@pytest.mark.parametrize("variable", ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"])
def test_slurms_allocation_holds(machine, monkeypatch, variable):
    monkeypatch.setenv(variable, "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "32")
    assert (limits.cpus(), limits.memory()) == (4, 2**27)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("model", [SVR(), GridCV(SVR(), {"C": [1]}, cv=2)])
def test_a_small_fit_takes_one_thread_and_gives_the_others_back(model, monkeypatch):
    seen, dual = [], SVR.dual
    monkeypatch.setattr(SVR, "dual", lambda *arguments: seen.append(blas_threads()) or dual(*arguments))
    with threadpool_limits(2):
        before = blas_threads()
        model.fit(*wave(100))
        assert blas_threads() == before
    assert set.union(*seen) == {1}
