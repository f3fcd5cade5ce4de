"""The Ray that a sweep runs on: connecting to it, sending the sweep, and asking what it has to offer."""

import logging
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from sweeps.errors import SweepError
from sweeps.run import files, local_ray
from sweeps.run.backlog import Work
from sweeps.run.guard import environment, warm_up
from sweeps.run.packing import pack

# An idle worker, with its libraries loaded.
WORKER_BYTES = 400 * 2**20

# Tune replaces a worker whenever the request changes, so large requests are rounded up to a power of this.
STEP = 1.25


class Session(ExitStack):
    """Uses the Ray that this process is connected to. Otherwise it joins `address`, or starts a Ray."""

    def __init__(self, address: str | None, cores: int, workers: int | None) -> None:
        super().__init__()
        if ray.util.client.ray.is_connected():
            raise SweepError("A sweep cannot run through Ray Client (ray://). Use `ray job submit`.")
        self._address, self._cores, self._local = address, cores, address is None and not ray.is_initialized()
        self._copies: dict[tuple[str | None, ...], files.Copy | None] = {}
        self.is_borrowed = ray.is_initialized()
        self.workers = cores if self._local else workers
        self.scratch = self.enter_context(local_ray.scratch_folder())

    def send(self, work: Work) -> Any:
        """A reference to the packed work. The first call connects."""
        if not self._local and (key := (work.script, *work.files)) not in self._copies:
            self._copies[key] = self._send_files(work, Path(self.scratch, f"files-{len(self._copies)}"))
        package = pack(work, None if self._local else self._copies[key])
        if not ray.is_initialized():
            # Or each worker would compile the solvers, unseen.
            warm_up()
            self._connect(local_ray.started(self._cores, package.size, self.scratch))
        return ray.put(package)

    def _send_files(self, work: Work, staging: Path) -> files.Copy | None:
        if self._address and not ray.is_initialized():
            # Only a job can have a `working_dir`, so it is ours to set only where the job is.
            in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
            copy = None if in_job else files.stage(work.script, work.files, staging)
            self._connect(_joined(self._address, None if in_job else staging))
            if copy:
                return copy
        try:
            copy = files.stage(work.script, work.files, staging)
        except SweepError:
            # Too much to copy, but on one machine nothing has to be.
            if len(ray.nodes()) > 1:
                raise
            return None
        here = ray.get_runtime_context().get_node_id()
        return replace(copy, archive=ray.put(files.archive(staging)), drivers_node=here)

    def _connect(self, connection: AbstractContextManager[None]) -> None:
        with process_restored():
            connection.__enter__()
            self.push(process_restored()(connection.__exit__))


@contextmanager
def process_restored() -> Iterator[None]:
    """Silence Ray's log, and undo what it does to this process, which may be a notebook's."""
    logger = logging.getLogger("ray")
    level, excepthook, path = logger.level, sys.excepthook, sys.path[:]
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGUSR1)}
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), environment(PYTHONBREAKPOINT=os.environ.get("PYTHONBREAKPOINT")):
            warnings.filterwarnings("ignore", module=r"ray\.")
            yield
    finally:
        logger.setLevel(level)
        sys.excepthook, sys.path[:] = excepthook, path
        for number, handler in handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)


@contextmanager
def _joined(address: str, working_dir: Path | None) -> Iterator[None]:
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
        # Nodes of one kind differ a little, and the request must not change as they join.
        if need <= (share := 2 ** int(math.log2(share))):
            return share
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
    # Otherwise Ray would put this machine's address on the network in the place of loopback.
    local = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if address.startswith(("127.", "[::1]")) else {}
    try:
        report = subprocess.run(
            command, capture_output=True, text=True, timeout=60, env=os.environ | local
        ).stdout
    except subprocess.TimeoutExpired:
        report = ""
    return f"{summary}\n{report}".strip()
