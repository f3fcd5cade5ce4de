"""A Ray that is already running: joining it, and asking what it has to offer."""

import logging
import math
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from sweeps.errors import SweepError
from sweeps.run.guard import environment

# An idle worker, with its libraries loaded.
WORKER_BYTES = 400 * 2**20

# Tune replaces a worker whenever the request changes, so large requests are rounded up to a power of this.
STEP = 1.25


@contextmanager
def joined(address: str, working_dir: Path | None) -> Iterator[None]:
    """Ray sends `working_dir` to each node once, and starts the workers in its copy."""
    _check_address(address)
    runtime_env = {"working_dir": str(working_dir)} if working_dir else None
    try:
        try:
            # By default, Ray leaves out whatever lies under a folder with a name such as `venv`.
            with environment(RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES=""):
                ray.init(
                    address, runtime_env=runtime_env, logging_level=logging.CRITICAL, log_to_driver=False
                )
        except AuthenticationError as error:
            raise SweepError(
                f"The cluster at {address} wants its token. Put it in ~/.ray/auth_token or RAY_AUTH_TOKEN."
            ) from error
        except (ConnectionError, RuntimeError) as error:
            raise SweepError(
                f"Cannot join a Ray cluster at {address!r}. The sweep must run on one of its nodes, with the "
                f"same Python and Ray. {error}"
            ) from error
        yield
    finally:
        ray.shutdown()


def _check_address(address: str) -> None:
    """Ray retries an address that nobody answers for many minutes, so try it once first."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if "/" in address or not parts.hostname or not parts.port:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise SweepError(
            f"The address must be 'auto' or HOST:PORT, not {address!r}. Run the sweep on a node of the "
            "cluster, for example with `ray exec` or `ray job submit`."
        ) from None
    except OSError as error:
        raise SweepError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None


@dataclass(frozen=True)
class Nodes:
    """The resources of each node that takes trials, under Ray's names."""

    resources: Sequence[Mapping[str, float]]

    @classmethod
    def alive(cls) -> Self:
        return cls([n["Resources"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU", 0) >= 1])

    @property
    def cpus(self) -> int:
        return sum(int(node["CPU"]) for node in self.resources)

    def request(self, memory: int) -> int:
        """Bytes to reserve for a block of `memory`.

        All blocks that fit into one core's share of a node ask for that share. An estimate beyond the
        largest node gets that node to itself, where a larger request would wait for ever.
        """
        need = WORKER_BYTES + memory
        share = min((node["memory"] / node["CPU"] for node in self.resources), default=2 * WORKER_BYTES)
        if need <= share:
            return int(min(share, 4 * WORKER_BYTES) if need <= 4 * WORKER_BYTES else share)
        rounded = STEP ** math.ceil(math.log(need, STEP))
        return int(min(rounded, max((node["memory"] for node in self.resources), default=rounded)))


def status() -> str:
    """What is free, and the report of `ray status`, which has the autoscaler's failures."""
    total, free = ray.cluster_resources(), ray.available_resources()
    summary = (
        f"Ray has {total.get('CPU', 0):g} CPUs, of which {free.get('CPU', 0):g} are free, "
        f"and {free.get('memory', 0) / 1e9:.1f} GB of free memory."
    )
    address = ray.get_runtime_context().gcs_address
    command = [sys.executable, "-m", "ray.scripts.scripts", "status", f"--address={address}"]
    try:
        report = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    except subprocess.TimeoutExpired:
        report = ""
    return f"{summary}\n{report}".strip()
