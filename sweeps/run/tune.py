"""Blocks as Ray Tune trials, through Tune's public classes.

A searcher offers the backlog's blocks. Each trial runs one, in a worker that Tune reuses. A callback takes the
block out of the trial's config and the outcome out of its result, so Tune keeps and shows only what is readable.
"""

import gc
import logging
import math
import os
import platform
import sys
import time
import traceback
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import ray
from ray import tune
from ray.exceptions import RayError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sweeps.errors import SweepError
from sweeps.run import cluster, files
from sweeps.run.backlog import Attempt, Backlog, Crash, Reply
from sweeps.run.guard import ONE_THREAD, Guard, environment
from sweeps.run.packing import Package

log = logging.getLogger(__name__)

# Tune keeps every finished trial, so it is started afresh after this many.
ROUND_TRIALS = 16_000

# Workers lost in a row, for each core, before any began a trial. Past this, none ever will.
FALSE_STARTS = 5

# How long a trial may wait for a worker, or overrun its estimate tenfold, before the user is told.
NOTICE_SECONDS = 60.0

# How long a sweep waits with no worker at all. A cloud's node takes some minutes to boot and install.
WAIT_SECONDS = 600.0

# Tune would copy these from the driver's environment to every worker's.
AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")


def run_on_tune(session: cluster.Session, backlog: Backlog, callbacks: Sequence[tune.Callback]) -> None:
    trials = _Trials(backlog, session.send(backlog.work), session.workers)
    settings = environment(
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        # Loggers' files are published with each snapshot. A sweep resumes without any.
        TUNE_GLOBAL_CHECKPOINT_S="auto" if callbacks else "1e9",
        # The searcher limits the pending trials, by the cluster's size at the time.
        TUNE_MAX_PENDING_TRIALS_PG="1000000",
        TUNE_RESULT_BUFFER_LENGTH="1",
        RAY_AIR_NEW_OUTPUT="0",
        RAY_CHDIR_TO_TRIAL_DIR="0",
    )
    # Ray reports a lost worker on standard output, which is for results.
    with settings, cluster.process_restored(), redirect_stdout(sys.stdout if callbacks else sys.stderr):
        try:
            while backlog.has_next(trials.cores):
                _run_round(
                    trials, callbacks, os.path.expanduser("~/ray_results") if callbacks else session.scratch
                )
        except (KeyboardInterrupt, SystemExit) as stop:
            # Tune gives its workers back only when it is collected, and a notebook keeps the traceback.
            if session.is_borrowed:
                traceback.clear_frames(stop.__traceback__)
                gc.collect()
            raise


def _run_round(trials: _Trials, callbacks: Sequence[tune.Callback], storage: str) -> None:
    tune_config = tune.TuneConfig(
        search_alg=_Searcher(trials),
        scheduler=_Scheduler(trials),
        num_samples=ROUND_TRIALS,
        reuse_actors=True,
        trial_name_creator=lambda trial: f"trial_{trial.trial_id}",
        # Without loggers, trials write nothing, and can share the folder that Tune insists on.
        trial_dirname_creator=str if callbacks else lambda _: "trial",
    )
    run_config = tune.RunConfig(
        name=time.strftime(f"sweep_%Y-%m-%d_%H-%M-%S_{os.getpid()}"),
        storage_path=storage,
        callbacks=[trials, *callbacks],
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        # In a notebook, the default one would clear the cell's output, however quiet it is.
        progress_reporter=tune.CLIReporter(),
        verbose=0,
    )
    try:
        with trials.keys:
            tune.Tuner(Worker, tune_config=tune_config, run_config=run_config).fit()
    except RuntimeError as error:
        # Tune gives up when Ray kills a worker for memory, or a result is lost with its node.
        if not isinstance(error.__cause__, RayError):
            raise
        for trial in list(trials.open):
            trials.lose(trial, str(error.__cause__))
    trials.settle()
    if trials.open:
        raise SweepError("Ray Tune was stopped. Run again to continue.")


@dataclass(frozen=True, repr=False)
class _Opaque:
    """Tune copies each config and formats each result, again and again. It does neither to this."""

    content: Any

    def __deepcopy__(self, _: object) -> _Opaque:
        return self

    def __repr__(self) -> str:
        return "..."


class _Trials(tune.Callback):
    """Keeps as many trials open as there are cores to run them. Trials are known by their ids."""

    def __init__(self, backlog: Backlog, package: Any, workers: int | None) -> None:
        self._backlog, self._package, self._workers = backlog, package, workers
        self.open: dict[str, Attempt] = {}
        self.started: dict[str, float] = {}
        self.keys = ExitStack()
        self._replies: deque[tuple[Attempt, Reply]] = deque()
        self._false_starts, self._told = 0, set[str]()
        self._active = time.monotonic()
        self._patience = float(os.environ.get("SWEEPS_WAIT_SECONDS", WAIT_SECONDS))
        self._survey()

    def __reduce__(self) -> Any:
        """Tune pickles its callbacks, for a restore that we never ask of it."""
        return tune.Callback, ()

    def offer(self, trial: str) -> dict[str, Any] | str | None:
        if len(self.open) >= self._most_open or not (attempt := self._backlog.next(self.cores)):
            return None if self.open else Searcher.FINISHED
        self.open[trial] = attempt
        # The block is pickled, as its class may arrive only with the package.
        order = _Opaque((self._package, cloudpickle.dumps(attempt.block), attempt.limits))
        return {
            **attempt.block.config,
            "memory": self._nodes.request(attempt.block.memory),
            "order": order,
        }

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **_: Any) -> None:
        self.keys.close()
        del trial.config["order"], trial.evaluated_params["order"]
        self.started[trial.trial_id] = time.monotonic()
        self._false_starts = 0

    def on_trial_result(self, iteration: int, trials: Any, trial: Trial, result: Any, **_: Any) -> None:
        del self.started[trial.trial_id]
        self._active = time.monotonic()
        self._replies.append((self.open.pop(trial.trial_id), result.pop("reply").content))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **_: Any) -> None:
        # Running means of a single result are most of what Tune keeps of a trial.
        trial.metric_analysis.clear()
        trial.metric_n_steps.clear()

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **_: Any) -> None:
        if trial.trial_id in self.open:
            self.lose(trial.trial_id, Path(trial.error_file).read_text().rpartition("Failure #")[2])

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        self.keys.close()
        self.settle()
        if time.monotonic() > self._surveyed + 2:
            self._survey()
            self._explain_delay(self._surveyed)

    def lose(self, trial: str, reason: str) -> None:
        """The worker or its node has gone. A block that had not begun is blameless."""
        attempt = self.open.pop(trial)
        if self.started.pop(trial, None) is not None:
            self._replies.append((attempt, Crash("lost its worker or node", lost=True)))
            return
        self._backlog.put_back(attempt)
        self._false_starts += 1
        if self._false_starts > FALSE_STARTS * max(1, self._nodes.cpus):
            problem = SweepError(f"Ray's workers do not start. Is ssr-sweeps on every node? {reason}")
            self._replies.append((attempt, problem))

    def settle(self) -> None:
        """This is apart from `on_trial_result`, where Tune would wrap an exception in one of its own."""
        while self._replies:
            self._backlog.settle(*self._replies.popleft())

    def _survey(self) -> None:
        self._nodes, self._surveyed = cluster.Nodes.alive(), time.monotonic()
        # Trials that no core is free for are what makes an autoscaler add nodes, and what new nodes start on.
        spare = min(max(8, self._nodes.cpus // 4), 200)
        self._most_open = min(self._workers or sys.maxsize, self._nodes.cpus + spare)
        self.cores = min(self._nodes.cpus or spare, self._most_open)

    def _explain_delay(self, now: float) -> None:
        if self.started:
            self._active = now
        elif now > self._active + self._patience:
            raise SweepError(
                f"No worker has come in {self._patience:g} s. To wait longer, set SWEEPS_WAIT_SECONDS and run "
                f"again. {cluster.status()}"
            )
        elif now > self._active + NOTICE_SECONDS and "waiting" not in self._told:
            self._told.add("waiting")
            log.warning("Waiting for a worker, for up to %g s. %s", self._patience, cluster.status())
        for trial, start in self.started.items():
            attempt = self.open[trial]
            late = now > start + NOTICE_SECONDS + 10 * attempt.block.seconds
            if late and math.isinf(attempt.limits.seconds) and "slow" not in self._told:
                self._told.add("slow")
                log.warning("A trial is far slower than estimated. If a fit may never end, set a timeout.")


class _Searcher(Searcher):
    """The search space: each point is a block."""

    def __init__(self, trials: _Trials) -> None:
        super().__init__()
        self._trials, self._begun = trials, False

    def suggest(self, trial_id: str) -> Any:
        if not self._begun:
            # Tune reads them once, as it asks for its first worker. They are back before any callback runs.
            self._trials.keys.enter_context(environment(**dict.fromkeys(AWS_KEYS)))
            self._begun = True
        return self._trials.offer(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Tune requires this, but no result steers the search."""


class _Scheduler(FIFOScheduler):
    """Says which pending trial gets a worker that has come free. Given none, Tune takes the newest."""

    def __init__(self, trials: _Trials) -> None:
        super().__init__()
        self._trials, self._pending = trials, deque[Trial]()

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._pending.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        while self._pending and self._pending[0].status != Trial.PENDING:
            self._pending.popleft()
        # While cores are unused, the oldest may have a worker starting, which Tune would stop. With trials
        # shorter than a start, that core would then never get work.
        full = (
            len(self._trials.started) + 1 >= self._trials.cores
            and len(self._trials.open) > self._trials.cores
        )
        return self._pending[0] if self._pending and full else None


class Worker(tune.Trainable):
    """Runs one block in each trial. Tune reuses the process, so the sweep is unpacked once."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": 1, "memory": config["memory"]}])

    def setup(self, config: dict[str, Any]) -> None:
        os.environ.update(ONE_THREAD)
        self._guard: Guard | None = None
        package: Package = ray.get(config["order"].content[0])
        # Collections would take a fifth of the time that libraries need to load, and find nothing.
        gc.disable()
        try:
            self._guard = Guard(package.unpack(self._root(package.copy)))
        except Exception as error:
            self._problem = SweepError(f"The node {platform.node()} cannot load the sweep: {error}.")
        gc.freeze()
        gc.enable()

    def _root(self, copy: files.Copy | None) -> Path | None:
        """Where this node has its copy of the user's files, unless it has the originals."""
        if copy is None or copy.drivers_node == ray.get_runtime_context().get_node_id():
            return None
        if copy.archive is None:
            return Path.cwd()
        return files.extract(lambda: ray.get(copy.archive), Path(self.logdir).parent / copy.archive.hex())

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        _, block, limits = self.config.pop("order").content
        reply = self._guard.run(block, limits) if self._guard else self._problem
        report = {"crashed": 1} if isinstance(reply, Crash | Exception) else reply.report
        return {**report, "done": True, "reply": _Opaque(reply)}

    def cleanup(self) -> None:
        if self._guard:
            self._guard.close()
