"""A Ray of our own, which speaks only to loopback and leaves nothing behind.

A plain `ray.init()` listens on the network and queries cloud metadata addresses, and no public option stops
either. So this file, and no other, uses Ray's private names. A Ray that lacks them is not started.
"""

import ipaddress
import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from unittest.mock import patch

import psutil
import ray

from ssrmodels.core import limits
from sweeps.errors import SweepError
from sweeps.run.guard import ONE_THREAD, environment

# A socket's path may have 103 bytes, of which Ray uses 64 and our folder's name 16.
LONGEST_TEMP_PATH = 23

# Ray refuses a larger object store on macOS. What does not fit in it is kept in a file.
MOST_STORE_BYTES = 2**31 if sys.platform == "darwin" else sys.maxsize


@contextmanager
def started(cpus: int, data_bytes: int, scratch: str) -> Iterator[None]:
    store = min(data_bytes + 2**26 * (cpus + 2), MOST_STORE_BYTES)
    memory = min(limits.memory(), psutil.virtual_memory().available)
    with _own_token():
        try:
            with _off_the_network(), _sigterm_blocked():
                ray.init(
                    "local",
                    num_cpus=cpus,
                    num_gpus=0,
                    object_store_memory=store,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                    _memory=max(memory - store, 2**28),
                    _temp_dir=scratch,
                    _skip_env_hook=True,
                    # Tune cannot use prestarted workers, and any other busy program would starve nice ones.
                    _system_config={
                        "enable_worker_prestart": False,
                        "worker_niceness": 0,
                        "enable_metrics_collection": False,
                    },
                )
            yield
        finally:
            _shut_down(scratch)


def _shut_down(scratch: str) -> None:
    """Ray disconnects, and then gives each of its processes a second to heed SIGTERM, which they have blocked.

    They are killed during the first such wait, while the workers are still their children and can be found.
    """
    killer = threading.Timer(0.5, _kill, [scratch])
    killer.start()
    try:
        ray.shutdown()
    finally:
        killer.cancel()
        killer.join()
        # Ray forgets its processes if it is interrupted while starting.
        _kill(scratch)


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Ray's processes inherit this. A scheduler signals them too, and without them the driver would hang."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _off_the_network() -> Iterator[None]:
    with ExitStack() as stack:
        try:
            # Without this, Ray finds its address by routing towards a public DNS server, and listens on it.
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            # The dashboard queries cloud metadata addresses, even when switched off.
            stack.enter_context(patch("ray._private.node.Node.start_api_server"))
            # The autoscaler's monitor and the dashboard's full agent would open ports that ask for no token.
            stack.enter_context(patch("ray._private.node.Node.start_monitor"))
            stack.enter_context(patch("ray._private.utils.get_dashboard_dependency_error"))
            start = import_module("ray._private.node").Node.start_head_processes
            if "start_api_server" not in start.__code__.co_names:
                raise _unfit("it starts its dashboard in a new way")
        except (AttributeError, ImportError) as error:
            raise _unfit(error) from error
        if not ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback:
            raise _unfit("it would listen beyond loopback")
        # These are for the processes that Ray starts.
        with environment(
            **ONE_THREAD,
            **dict.fromkeys(("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_GCS_SERVER_PORT")),
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE="1",
        ):
            yield


@contextmanager
def _own_token() -> Iterator[None]:
    """Other users can reach loopback too. A token in the environment keeps them out, and writes no file."""
    try:
        with environment(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)):
            _read_token_again()
            yield
    finally:
        _read_token_again()


def _read_token_again() -> None:
    try:
        core = import_module("ray._raylet")
        core.Config.initialize("")
        core.AuthenticationTokenLoader.instance().reset_cache()
    except (AttributeError, ImportError) as error:
        raise _unfit(error) from error


def _unfit(reason: object) -> SweepError:
    return SweepError(
        f"Ray {ray.__version__} cannot be kept off the network ({reason}), so it was not started. Install an "
        "earlier Ray, use the serial executor, or call ray.init() yourself."
    )


@contextmanager
def scratch_folder() -> Iterator[str]:
    """A private folder that is removed even if this process is killed."""
    parent = tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="sweeps-", dir=parent if len(parent) <= LONGEST_TEMP_PATH else "/tmp")
    # Its input ends when we die. The pause lets Ray's processes notice that too, and stop writing logs.
    with subprocess.Popen(
        ["sh", "-c", 'read -r _; sleep 3; rm -rf -- "$0"', folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as cleaner:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            cleaner.kill()


def _kill(folder: str) -> None:
    """End the children of this process that keep their files in `folder`, and all that they started."""
    ours = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder + os.sep in word for word in child.cmdline()):
                # Stopped first, so that it cannot start a worker that we miss.
                child.suspend()
                ours += [child, *child.children(recursive=True)]
    for process in ours:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for process in ours:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.001)
