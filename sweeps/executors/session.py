"""The surroundings of a Ray session: its environment, its scratch folder and its processes."""

import contextlib
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil

from sweeps.errors import SweepError

# A socket's path may have 103 bytes, of which Ray uses 64 and our folder's name 16.
LONGEST_TEMP_PATH = 23


@contextmanager
def scratch_folder() -> Iterator[str]:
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
    started: list[psutil.Process] = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            if any(folder + os.sep in word for word in child.cmdline()):
                # Stopped first, so that it cannot start a worker that we miss.
                child.suspend()
                started += [child, *child.children(recursive=True)]
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                os.sched_yield()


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


def check_address(address: str) -> None:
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
