"""The surroundings of a Ray session: its environment, its scratch folder and its processes."""

import contextlib
import gc
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil

from sweeps.errors import SweepError
from sweeps.run import nursery
from sweeps.run.guard import ONE_THREAD

SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The searcher limits the pending trials, by the cluster's size at the time.
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # By default, Ray leaves out whatever lies under a folder with a name such as `venv`.
    "RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES": "",
}
WORKER_SETTINGS = ONE_THREAD | {"RAY_CHDIR_TO_TRIAL_DIR": "0"}
# Without this, Ray finds its address by routing towards a public DNS server, and listens on it.
LOCAL_SETTINGS = WORKER_SETTINGS | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

# A socket's path may have 103 bytes, of which Ray uses 64 and our folder's name 16.
LONGEST_TEMP_PATH = 23

_NURSERIES: dict[tuple[str | None, ...], tuple[str, ...]] = {}


@dataclass(frozen=True)
class Session:
    """`launcher` stands in for Python in the command that starts a local worker."""

    scratch: str
    address: str | None
    launcher: tuple[str, ...] = ()


@contextmanager
def prepared(address: str | None) -> Iterator[Session]:
    """All that comes before Ray is imported. With no address, that is for a Ray of our own."""
    with _scratch_folder() as scratch, patch.dict(os.environ, SETTINGS):
        if address is not None:
            _check_address(address)
            yield Session(scratch, address)
            return
        for name in (
            "RAY_ADDRESS",
            "RAY_REDIS_ADDRESS",
            "RAY_GCS_SERVER_PORT",
            "RAY_JOB_CONFIG_JSON_ENV_VAR",
        ):
            os.environ.pop(name, None)
        # Other users can reach loopback too. A token in the environment keeps them out, and writes no file.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        with open_nursery() as launcher:
            yield Session(scratch, None, launcher)


@contextmanager
def open_nursery() -> Iterator[tuple[str, ...]]:
    """Yields a launcher. Nested calls share a nursery, unless a script has put other libraries on the path."""
    libraries = tuple(getattr(find_spec(name), "origin", None) for name in ("ssrmodels", "sklearn", "numba"))
    if launcher := _NURSERIES.get(libraries):
        yield launcher
        return
    with (
        _scratch_folder() as scratch,
        _nursery(os.path.join(scratch, "nursery")) as launcher,
        patch.dict(_NURSERIES, {libraries: launcher}),
    ):
        yield launcher


@contextmanager
def _nursery(address: str) -> Iterator[tuple[str, ...]]:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        process = subprocess.Popen(
            [sys.executable, "-P", nursery.__file__, "serve", str(listener.fileno()), *sys.path],
            env=os.environ | SETTINGS | LOCAL_SETTINGS | {"RAY_AUTH_MODE": "token"},
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
    with process:
        try:
            yield sys.executable, "-IS", nursery.__file__, "stand-in", address
        finally:
            _kill([psutil.Process(process.pid)])


@contextmanager
def _scratch_folder() -> Iterator[str]:
    """A private folder that is removed even if this process is killed."""
    parent = tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="sweeps-", dir=parent if len(parent) <= LONGEST_TEMP_PATH else "/tmp")
    # Its input ends when we die. The pause lets Ray's processes notice that too, and stop writing logs.
    janitor = subprocess.Popen(
        ["sh", "-c", 'read -r _; sleep 3; rm -rf -- "$0"', folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with janitor:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            janitor.kill()


def kill_started_in(folder: str) -> None:
    """End the children of this process that keep their files in `folder`, and all that they started."""
    ours = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            if any(folder + os.sep in word for word in child.cmdline()):
                ours.append(child)
    _kill(ours)


def _kill(parents: list[psutil.Process]) -> None:
    started: list[psutil.Process] = []
    for parent in parents:
        with contextlib.suppress(psutil.NoSuchProcess):
            # Stopped first, so that it cannot start a worker that we miss.
            parent.suspend()
            started += [parent, *parent.children(recursive=True)]
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                os.sched_yield()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collections take a quarter of the time that libraries need to load, and find nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def hooks_restored() -> Iterator[None]:
    """Silence Ray's log, and undo what it does to this process, which may be a notebook's."""
    logger = logging.getLogger("ray")
    level, excepthook, path, on_term = (
        logger.level,
        sys.excepthook,
        sys.path[:],
        signal.getsignal(signal.SIGTERM),
    )
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
        sys.excepthook, sys.path[:] = excepthook, path
        if on_term is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_term)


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
            "cluster, for example with `ray exec`."
        ) from None
    except OSError as error:
        raise SweepError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None
