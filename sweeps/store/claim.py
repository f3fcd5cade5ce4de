"""One run at a time in a folder, with no claim outliving its run.

The claim is a lease: a small file that its holder keeps renewing, each time on condition that nobody else has
written it. It needs no locks, which S3 lacks, and which a shared file system may lack or keep to one host.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import psutil

from sweeps.errors import SweepError
from sweeps.store.folder import Folder

_LEASE = ".lease"
_RENEWAL_SECONDS = 2.0
_LEASE_SECONDS = 20.0
_SETTLING_SECONDS = 0.3

# The tokens of this process's runs. It outlives a lease that it failed to delete.
_HELD: set[str] = set()


@contextmanager
def claim(folder: Folder) -> Iterator[Callable[[], None]]:
    """Hold the folder. The context gives a check, which raises if the claim has been lost."""
    if folder.is_local:
        os.makedirs(folder.root, exist_ok=True)
    lease = _Lease(folder, _await_expiry(folder))
    released = threading.Event()

    def renew() -> None:
        with suppress(SweepError):
            while not released.wait(_RENEWAL_SECONDS):
                with suppress(OSError):
                    lease.renew()

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield lease.renew
    finally:
        released.set()
        renewer.join()
        _HELD.discard(lease.token)
        with suppress(SweepError, OSError):
            lease.version()
            folder.delete(_LEASE)


def is_claimed(folder: Folder) -> bool:
    lease = _parse(folder.read(_LEASE))
    if not lease or time.time() - lease["renewed"] > _LEASE_SECONDS:
        return False
    return lease["machine"] != _machine() or _is_alive(lease)


class _Lease:
    def __init__(self, folder: Folder, dead_version: Any) -> None:
        self._folder, self.token, self._turn = folder, uuid4().hex, threading.Lock()
        _HELD.add(self.token)
        self._sign(dead_version)
        if dead_version is not None or not folder.is_local:
            # Where a conditional write is not one step, the later of two signatures stands.
            time.sleep(_SETTLING_SECONDS)
            self.version()

    def version(self) -> Any:
        content, version = self._folder.read_with_version(_LEASE)
        if _parse(content).get("token") != self.token:
            raise _busy(self._folder)
        return version

    def renew(self) -> None:
        with self._turn:
            self._sign(self.version())

    def _sign(self, version: Any) -> None:
        lease = {"token": self.token, "machine": _machine(), "pid": os.getpid(), "renewed": time.time()}
        lease["folder"] = _identity(self._folder)
        # Of one size, it is renewed in place even on a full disk.
        if not self._folder.replace(_LEASE, json.dumps(lease).ljust(1024).encode(), version):
            # A write that S3 took, but did not acknowledge, fails its condition when it is sent again.
            self.version()


def _await_expiry(folder: Folder) -> Any:
    """The lease's version, once it is known to be dead. It is watched, not dated, as two clocks may disagree."""
    content, version = folder.read_with_version(_LEASE)
    lease = _parse(content)
    if lease.get("machine") == _machine():
        # A lease of another folder's has come with a copy of that.
        if not _is_alive(lease) or (folder.is_local and lease["folder"] != _identity(folder)):
            return version
        # Its holder may be suspended, and renew nothing.
        if folder.is_local:
            raise _busy(folder)
    deadline = time.monotonic() + (_LEASE_SECONDS if lease else 2 * _RENEWAL_SECONDS)
    while version is not None and time.monotonic() < deadline:
        time.sleep(_SETTLING_SECONDS)
        earlier, version = version, folder.read_with_version(_LEASE)[1]
        if version not in (None, earlier):
            raise _busy(folder)
    return version


def _parse(content: bytes | None) -> dict[str, Any]:
    try:
        return json.loads(content or "{}")
    except ValueError:  # It is being written, or its writer was killed meanwhile.
        return {}


def _busy(folder: Folder) -> SweepError:
    return SweepError(f"Another run is writing to {folder.location}. Wait for it, or choose another folder.")


def _identity(folder: Folder) -> int | None:
    """The same under every path that leads to a folder."""
    return os.stat(folder.root).st_ino if folder.is_local else None


def _machine() -> str:
    # Containers may share a host name, but not the space in which process ids have a meaning.
    space = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(space) if os.path.exists(space) else ''}"


def _is_alive(lease: dict[str, Any]) -> bool:
    """Whether the holder, on this machine, still runs. Its id may have gone to a younger process."""
    if lease["pid"] == os.getpid():
        return lease["token"] in _HELD
    try:
        holder = psutil.Process(lease["pid"])
        return holder.status() != psutil.STATUS_ZOMBIE and holder.create_time() <= lease["renewed"] + 1
    except psutil.NoSuchProcess:
        return False
