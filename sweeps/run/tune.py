"""Blocks as Ray Tune trials. No other module imports Ray.

A searcher offers the backlog's blocks to Tune. Each trial runs one, and its outcome is taken out of the
result before Tune stores that. Some of Ray's private names are used, so its minor version is pinned.
"""

import logging
import os
import platform
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError, RayError
from ray.tune.execution import class_cache
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from sweeps.errors import SweepError
from sweeps.run import allotment, session
from sweeps.run.backlog import Backlog, Work
from sweeps.run.dispatch import Dispatcher, Order, Reply
from sweeps.run.guard import Guard
from sweeps.run.resources import Nodes
from sweeps.run.shipment import Shipment, pack


def run_on_tune(work: Work, backlog: Backlog, place: session.Session, workers: int | None) -> None:
    if ray.is_initialized():
        raise SweepError(
            "This process is already connected to Ray. Call ray.shutdown() before the sweep, and pass "
            "an address if it should run on a cluster."
        )
    with ExitStack() as stack:
        stack.enter_context(session.hooks_restored())
        # These would copy the driver's AWS keys to the workers through a runtime environment.
        stack.enter_context(patch.multiple(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=()))
        # Ray would print each lost worker on standard output, among the results.
        stack.enter_context(patch("ray._private.worker.listen_error_messages", lambda *_: None))
        if place.address is None:
            workers = min(workers or 1, len(backlog.waiting))
            shipment = pack(work, None)
            stack.enter_context(_local_ray(workers, shipment.size, place))
        else:
            shipment = pack(work, files := Path(place.scratch, "files"))
            stack.enter_context(_joined_ray(place.address, files))
        _run_trials(Dispatcher(backlog, _survey, workers), ray.put(shipment), place.scratch)


@contextmanager
def _local_ray(cpus: int, data_bytes: int, place: session.Session) -> Iterator[None]:
    """A Ray of our own that speaks only to loopback, and leaves nothing behind."""
    scratch = place.scratch
    store = data_bytes + 2**26 * (cpus + 2)
    memory = max(allotment.memory() - store, 2**28)
    AuthenticationTokenLoader.instance().reset_cache()
    with (
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        _lean_raylet(place.launcher),
        # The answer is for an agent that we do not start, and takes a web server's imports to find.
        patch("ray._private.utils.get_dashboard_dependency_error", lambda: None),
        patch.multiple(
            Node,
            # The dashboard queries cloud metadata addresses, even when switched off.
            start_api_server=lambda *_, **__: None,
            start_ray_processes=_start_and_await_raylet,
            start_monitor=lambda _: None,
            start_log_monitor=lambda _: None,
            kill_all_processes=lambda *_, **__: session.kill_started_in(scratch),
        ),
    ):
        try:
            with patch.dict(os.environ, session.LOCAL_SETTINGS):
                _init(
                    "local",
                    num_cpus=cpus,
                    num_gpus=0,
                    include_dashboard=False,
                    object_store_memory=store,
                    _memory=memory,
                    _temp_dir=scratch,
                    _system_config={
                        "enable_metrics_collection": False,
                        "task_events_report_interval_ms": 0,
                        # The driver would wait for prestarted workers, deaf to Ctrl-C.
                        "enable_worker_prestart": False,
                        # By default, any other busy program would starve the workers.
                        "worker_niceness": 0,
                        # After an install, the nursery has to compile the solvers.
                        "worker_register_timeout_seconds": 600,
                        # The raylet's first try at its own object store comes too soon, and costs a second.
                        "raylet_client_connect_timeout_milliseconds": 20,
                        "raylet_client_num_connect_attempts": 3000,
                    },
                )
            yield
        finally:
            try:
                ray.shutdown()
            finally:
                # Ray forgets its processes if it is interrupted while starting.
                session.kill_started_in(scratch)
                AuthenticationTokenLoader.instance().reset_cache()


def _start_and_await_raylet(node: Node, start: Callable[[Node], None] = Node.start_ray_processes) -> None:
    """Ray looks for its raylet just once a second."""
    start(node)
    deadline = time.monotonic() + 30
    while not node.get_gcs_client().get_all_node_info() and time.monotonic() < deadline:
        time.sleep(0.01)


@contextmanager
def _lean_raylet(launcher: Sequence[str]) -> Iterator[None]:
    """Take workers from the nursery, and do without the dashboard and runtime-environment agents.

    The raylet insists on a command and ports for each agent. The command waits on the raylet's pipe, and so ends
    with it. It ignores Ctrl-C, since the raylet would end with it, and take the driver down before its last commit.
    The port is one that we hold and never answer.
    """
    start = services.start_ray_process

    def start_idle(command: list[str], kind: str, **options: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET:
            flag = "--python_worker_command="
            python, ours = (flag + subprocess.list2cmdline(words) for words in ([sys.executable], launcher))
            command = [word.replace(python, ours) for word in command]
            # Of two values for a flag, the later holds.
            command.append("--num_prestart_python_workers=0")
            idle = """sh -c 'trap "" INT; exec cat'"""
            command += [f"--{agent}_agent_command={idle}" for agent in ("dashboard", "runtime_env")]
            ports = ("metrics_agent", "metrics_export", "runtime_env_agent", "dashboard_agent_listen")
            command += [f"--{name}_port={held.getsockname()[1]}" for name in ports]
        return start(command, kind, **options)

    with socket.socket() as held, patch.object(services, "start_ray_process", start_idle):
        held.bind(("127.0.0.1", 0))
        yield


@contextmanager
def _joined_ray(address: str, files: Path) -> Iterator[None]:
    # Ray sends the folder to each node once, and removes it when we leave.
    environment = {"env_vars": session.WORKER_SETTINGS, "working_dir": str(files)}
    try:
        try:
            _init(address, runtime_env=environment)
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


def _init(address: str, **options: Any) -> None:
    with warnings.catch_warnings(action="ignore"):
        # Under `uv run`, the hook would upload the working folder and install it again for each worker.
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, _skip_env_hook=True, **options)


def _survey() -> Nodes:
    return Nodes([node["Resources"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]])


def _run_trials(dispatcher: Dispatcher, shipment: Any, scratch: str) -> None:
    # Even when silent, Tune's own callback keeps every trial.
    with patch.multiple(
        "ray.tune.tune", TuneController=_Controller, _create_default_callbacks=lambda ours, **_: ours
    ):
        while True:
            try:
                tune.run(
                    _Worker,
                    name="sweep",
                    search_alg=_Blocks(dispatcher, shipment),
                    callbacks=[_Outcomes(dispatcher)],
                    num_samples=-1,
                    reuse_actors=True,
                    storage_path=scratch,
                    # Trials write nothing, so they can share the folder that Tune insists on.
                    trial_dirname_creator=lambda _: "trial",
                    verbose=0,
                )
            except _Stop as stop:
                if stop.error is None:
                    return
                raise stop.error from stop.error.__cause__
            except RuntimeError as error:
                # Tune gives up when Ray kills a worker for memory, or a result is lost with its node.
                if not isinstance(error.__cause__, RayError):
                    raise
                dispatcher.all_lost(str(error.__cause__))


class _Blocks(Searcher):
    """The search space: each point is a block."""

    def __init__(self, dispatcher: Dispatcher, shipment: Any) -> None:
        super().__init__()
        self._dispatcher, self._shipment = dispatcher, shipment

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        order = self._dispatcher.offer(trial_id)
        return None if order is None else {"order": order, "shipment": self._shipment}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Tune requires this, but no result steers the search."""


class _Outcomes(tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **_: Any) -> None:
        self._dispatcher.started(trial.trial_id)

    def on_trial_result(self, iteration: int, trials: Any, trial: Trial, result: Any, **_: Any) -> None:
        self._dispatcher.replied(trial.trial_id, result.pop("reply").reply)

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **_: Any) -> None:
        self._dispatcher.lost(trial.trial_id, str(trial.get_pickled_error()))

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        try:
            self._dispatcher.settle()
        except Exception as error:
            raise _Stop(error) from None
        if self._dispatcher.finished:
            raise _Stop(None)


@dataclass(frozen=True, repr=False)
class _Sealed:
    """Tune formats each result for its debug log, even when that is off. On bytes, that is most of a driver's work."""

    reply: Reply


class _Stop(BaseException):
    """Leaves Tune's loop at once. After an `Exception`, it would wait for the running trials."""

    def __init__(self, error: Exception | None) -> None:
        self.error = error


class _Controller(TuneController):
    """Tune's loop, for very many short trials."""

    def checkpoint(self, force: bool = False, wait: bool = False) -> None:
        """A sweep resumes from its results folder, so a snapshot would be wasted."""

    def _maybe_reuse_cached_actor(self, trial: Trial) -> bool:
        # Tune would move a trial from a starting worker to a free one, and stop the first. With trials
        # shorter than a start, a node that joins late would then never get work.
        starting = self._trial_to_actor.get(trial) in self._actor_manager._live_actors_to_ray_actors_resources
        if starting and trial not in self._resetting_trials:
            return False
        return super()._maybe_reuse_cached_actor(trial)

    def on_step_end(self) -> None:
        super().on_step_end()
        # Tune keeps every finished trial, and walks through them all at each step.
        for trial in self._stopped_trials | self._failed_trials:
            self._trials.remove(trial)
            self._live_trials.discard(trial)
        for records in (self._stopped_trials, self._failed_trials, self._trials_to_cache):
            records.clear()


class _Worker(tune.Trainable):
    """Runs one block in each trial. Tune reuses the process, so the sweep is unpacked once."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": 1, "memory": config["order"].memory}])

    def setup(self, config: dict[str, Any]) -> None:
        self._guard: Guard | None = None
        shipment: Shipment = ray.get(config["shipment"])
        try:
            self._guard = Guard(shipment.unpack())
        except Exception as error:
            self._problem = SweepError(f"The node {platform.node()} cannot load the sweep: {error}.")

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        order: Order = self.config["order"]
        reply = self._guard.run(order.block, order.limits) if self._guard else self._problem
        return {"done": True, "reply": _Sealed(reply)}

    def cleanup(self) -> None:
        if self._guard:
            self._guard.close()
