"""One run at a time in a folder, with no claim outliving its run.

A local folder is claimed by a lock that the system drops when the process dies. S3 has no locks, so there the
claim is a lease: a small object that its holder keeps renewing.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from uuid import uuid4

from sweeps.errors import SweepError
from sweeps.store.folder import Folder

_LOCK = ".lock"
_LEASE = ".lease"
_LEASE_BYTES = 1024
_RENEWAL_SECONDS = 2.0
_LEASE_SECONDS = 20.0
_SETTLING_SECONDS = 0.3


def claim(folder: Folder) -> AbstractContextManager[Callable[[], None]]:
    """Hold the folder. The context gives a check, which raises if the claim has been lost."""
    return _locked(folder) if folder.is_local else _leased(folder)


def is_claimed(folder: Folder) -> bool:
    if not folder.is_local:
        lease = _read_lease(folder)
        return bool(lease) and time.time() - lease["renewed"] < _LEASE_SECONDS and not _died_here(lease)
    if not folder.exists(_LOCK):
        return False
    try:
        with _locked(folder, patience=0):
            return False
    except SweepError:
        return True
    except OSError:  # A folder that this user may only read.
        return False


def _busy(folder: Folder) -> SweepError:
    return SweepError(f"Another run is writing to {folder.location}. Wait for it, or choose another folder.")


@contextmanager
def _locked(folder: Folder, patience: float = 0.5) -> Iterator[Callable[[], None]]:
    from filelock import FileLock, Timeout

    os.makedirs(folder.root, exist_ok=True)
    lock = FileLock(folder.path(_LOCK))
    try:
        # The patience is for `is_claimed`, which holds the lock for an instant.
        lock.acquire(timeout=patience)
    except Timeout:
        raise _busy(folder) from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _leased(folder: Folder) -> Iterator[Callable[[], None]]:
    _await_expiry(folder)
    token = uuid4().hex
    released = threading.Event()
    # Some servers have no such object for an instant while it is replaced, so no check overlaps a renewal.
    turn = threading.Lock()

    def sign() -> None:
        lease = {"token": token, "machine": _machine(), "pid": os.getpid(), "renewed": time.time()}
        # Arrow asks for an object's size and then for that many bytes, so a renewal must not change the size.
        with turn:
            folder.write(_LEASE, json.dumps(lease).ljust(_LEASE_BYTES).encode())

    def check() -> None:
        with turn:
            if _read_lease(folder).get("token") != token:
                raise _busy(folder)

    def renew() -> None:
        with suppress(SweepError):
            while not released.wait(_RENEWAL_SECONDS):
                with suppress(OSError):
                    check()
                    sign()

    sign()
    # Of two runs that start together, the later signature stands.
    time.sleep(_SETTLING_SECONDS)
    check()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield check
    finally:
        released.set()
        renewer.join()
        with suppress(SweepError, OSError):
            check()
            folder.delete(_LEASE)


def _await_expiry(folder: Folder) -> None:
    """Return once a lease is known to be dead. It is watched, not dated, as two clocks may disagree."""
    lease = _read_lease(folder)
    deadline = time.monotonic() + _LEASE_SECONDS
    while lease and not _died_here(lease) and time.monotonic() < deadline:
        time.sleep(_SETTLING_SECONDS)
        earlier, lease = lease, _read_lease(folder)
        if lease and lease != earlier:
            raise _busy(folder)


def _read_lease(folder: Folder) -> dict[str, Any]:
    return json.loads(folder.read(_LEASE) or "{}")


def _machine() -> str:
    # Containers may share a host name, but not the space in which process ids have a meaning.
    space = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(space) if os.path.exists(space) else ''}"


def _died_here(lease: dict[str, Any]) -> bool:
    import psutil

    return lease["machine"] == _machine() and not psutil.pid_exists(lease["pid"])
