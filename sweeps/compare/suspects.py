"""Labels that the other rows contradict, as a mistyped one is."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sweeps.compare.columns import Request
from sweeps.compare.models import gaussian_processes
from sweeps.compare.task import Task, pose
from sweeps.compare.training import PreparedModel
from sweeps.readers import Table
from sweeps.summary.printing.digits import significant

# Setting a true label aside would flatter the quoted error, so that takes a miss of this many usual ones.
_GROSS = 6
_MOST_SCREENED = 5000


@dataclass(frozen=True)
class Screened:
    """A task without its grossly wrong labels, and the default model fitted to it, unless the labels are too many.

    `doubted` maps the places of the labels that stay in use, though they stand out, to the reason.
    """

    task: Task
    fitted: PreparedModel | None
    doubted: Mapping[int, str]


def screen(task: Task, table: Table, request: Request) -> Screened:
    if task.training.labelled.sum() > _MOST_SCREENED:
        return Screened(task, None, {})
    fitted, doubted, gross = _suspects(task)
    if gross:
        task = pose(table, request, task.data.roles.target, gross)
        fitted, doubted, _ = _suspects(task)
    return Screened(task, fitted, doubted)


def _suspects(task: Task) -> tuple[PreparedModel, dict[int, str], dict[int, str]]:
    X, y, _ = task.training.lesson()
    fitted = PreparedModel.of(task.data.preparation, gaussian_processes(task.data.preparation), X, y)
    expected, suspicion = fitted.model.held_out_, fitted.model.suspicion_
    misses = np.abs(y - expected)
    usual = np.fmax(1.5 * np.nanmedian(misses), fitted.model.held_out_std_)
    is_doubted, is_gross = (
        (suspicion > 0.5) & (misses > 3 * usual),
        (suspicion > 0.8) & (misses > _GROSS * usual),
    )
    # Errors that are this common are the method's own, and belong in the quoted error.
    known = np.isfinite(y).sum()
    is_gross &= is_gross.sum() <= min(0.15 * known, known - 10)
    member = np.unique(task.training.samples, return_inverse=True)[1]

    def reasons(flags: np.ndarray) -> dict[int, str]:
        rows = np.flatnonzero(flags[member])
        return {
            int(row): f"{y[k]:g}, where the other rows suggest {significant(expected[k])}"
            for row, k in zip(task.used[rows], member[rows], strict=True)
        }

    return fitted, reasons(is_doubted), reasons(is_gross)
