"""What was read and what was found, in plain words."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from sweeps.compare.features import Feature
from sweeps.compare.intervals import LEAST_GROUPS, LEVEL
from sweeps.compare.models import BASELINE, TWINS
from sweeps.compare.problem import Problem
from sweeps.compare.verdict import Gain, HeldOut, Verdict
from sweeps.readers.table import some
from sweeps.run.progress import duration
from sweeps.summary.printing.digits import count, fixed, significant
from sweeps.summary.printing.layout import Entry, Layout, Row, number, one_line
from sweeps.summary.printing.table import Table

WIDTH = 110


def wrapped(text: str, label: str = "") -> str:
    """A paragraph for a terminal, hanging behind its label."""
    wrapper = textwrap.TextWrapper(
        WIDTH, label, " " * len(label), break_on_hyphens=False, break_long_words=False
    )
    return wrapper.fill(one_line(text))


def reading(problem: Problem, models: Sequence[str], seconds: float) -> list[str]:
    """Lines that let the user check what was understood, before anything is fitted."""
    roles, table, preparation = problem.roles, problem.table, problem.preparation
    labelled = int(np.isfinite(roles.y).sum())
    lines = [
        ("File", f"{table.source}: {count(len(table), 'row')}, {count(len(table.names), 'column')}"),
        *(("", note) for note in table.notes),
        ("Target", f"{roles.target}: {labelled:,} rows labelled, {len(table) - labelled:,} unlabelled"),
    ]
    if len(problem.used) < len(table):
        more = " --labelled takes more, and longer." * (problem.n_labelled < labelled)
        in_use = f"{problem.n_labelled:,} labelled and {problem.n_unlabelled:,} unlabelled rows"
        lines.append(("Sample", f"models learn from {in_use}, and predict them all.{more}"))
    lines += [("Id", roles.id or "")] * bool(roles.id)
    if problem.grouping or problem.n_groups < problem.n_labelled:
        cause = f"rows with the same {problem.grouping}" if problem.grouping else "copies of a row"
        lines.append(("Groups", f"{cause} stay in one fold: {problem.n_groups:,} labelled groups"))
    if numbers := [feature for feature in roles.features if feature.levels is None]:
        lines.append(
            ("Used", f"{count(len(numbers), 'number column')}: {some(_runs(numbers), 30, total=False)}")
        )
    if coded := [f"{f.name} ({len(f.levels)} categories)" for f in roles.features if f.levels is not None]:
        lines.append(("Encoded", some(coded, 20)))
    for reason in dict.fromkeys(roles.left_out.values()):
        names = [name for name, why in roles.left_out.items() if why == reason]
        lines.append(("Left out", f"{some(names, 12)}: {reason}"))
    if gaps := int(np.isnan(problem.X).any(axis=1).sum()):
        fill = "neighbouring channels, or else " * bool(preparation.spectrum)
        lines.append(("Gaps", f"in {count(gaps, 'row')}, filled from {fill}the column's mean"))
    scaling = "each number column is standardised"
    if preparation.spectrum:
        others = "; other columns are standardised" * (len(preparation.spectrum) < len(numbers))
        scaling = (
            f"{', '.join(preparation.steps)} on a spectrum of {len(preparation.spectrum)} columns{others}"
        )
    lines += [("Scaling", scaling), ("Models", ", ".join(models))]
    if seconds > 60:
        lines.append(
            ("Time", f"roughly {duration(seconds)} on one core; --models or --labelled can cut that")
        )
    return [wrapped(text, f"{label:<10}") for label, text in lines]


def _runs(features: Sequence[Feature]) -> list[str]:
    """Names, with a spectrum's channels as one, so that a stray column among hundreds shows."""
    runs = ([feature.name for feature in run] for _, run in groupby(features, lambda feature: feature.stem))
    return [f"{run[0]} ... {run[-1]} ({len(run)})" if len(run) > 12 else ", ".join(run) for run in runs]


def error_table(problem: Problem, held: HeldOut, verdict: Verdict) -> Table:
    """Each model's errors on rows that it never saw, the least first."""
    errors = pd.DataFrame({name: held.y - prediction for name, prediction in held.predictions.items()})
    frame = pd.DataFrame(
        {
            "rmse": (errors**2).mean() ** 0.5,
            "mae": errors.abs().mean(),
            "r2": 1 - (errors**2).mean() / held.y.var(),
            "uses_unlabelled": errors.columns.isin(TWINS),
            "clearly_worse": ~errors.columns.isin([verdict.winner, *verdict.rivals]),
        }
    )
    frame = frame.loc[sorted(frame.index, key=lambda name: (name != verdict.winner, frame.rmse[name]))]
    frame = frame.rename_axis("model").reset_index()
    decimals = 2 - int(np.floor(np.log10(max(frame.rmse.min(), 1e-6 * frame.rmse.max()))))
    rows = [
        Row(
            (
                Entry(row.model),
                number(fixed(row.rmse, decimals), bold=row.model == verdict.winner),
                number(fixed(row.mae, decimals)),
                number(fixed(row.r2, 3)),
                Entry("yes" if row.uses_unlabelled else ""),
                Entry("" if row.model == verdict.winner else "worse" if row.clearly_worse else "cannot tell"),
            )
        )
        for row in frame.itertuples()
    ]
    layout = Layout(
        f"Errors in {problem.roles.target}, on {len(held.y):,} labelled rows held out in {problem.outer_folds} folds",
        ("model", "RMSE", "MAE", "R²", "uses unlabelled rows", "against the winner"),
        tuple(rows),
        (
            "Bold marks the least RMSE. Each model was tuned again inside every fold. "
            '"Worse" takes absolute errors that are higher beyond chance.',
        ),
    )
    return Table(frame, (layout,))


def findings(problem: Problem, held: HeldOut, verdict: Verdict, failures: Mapping[str, str]) -> list[str]:
    """The verdict: which model, whether it beats the mean, and whether unlabelled rows or averaging helped."""
    low, high = map(significant, verdict.rmse_interval)
    rivals = f" These labels cannot tell it from {_listed(verdict.rivals)}." if verdict.rivals else ""
    beats = {
        "yes": "Better than guessing the mean? Yes",
        "no": "Better than guessing the mean? No, worse",
        "cannot tell": "Better than guessing the mean? Cannot tell",
    }[verdict.over_mean.answer]
    caution = " Do not rely on the predictions." * (verdict.over_mean.answer != "yes")
    said = [
        f"{'No model beat the mean' if verdict.winner == BASELINE else f'{verdict.winner} did best'}, "
        f"so the predictions are {'that mean' if verdict.winner == BASELINE else 'its own'}. Expect an RMSE of "
        f"about {significant(verdict.rmse)} (95% interval {low} to {high}), which allows for its having been "
        f"picked as the winner.{rivals}",
        f"{beats}: an RMSE of {significant(verdict.rmse)} against "
        f"{significant(verdict.over_mean.rmse_without)}.{caution}",
    ]
    if verdict.unlabelled:
        said.append(_gain("Did the unlabelled rows help?", verdict.unlabelled, "with them", "without"))
    else:
        why = (
            "no model that uses them was compared" if problem.n_unlabelled else "there are none to learn from"
        )
        said.append(f"Did the unlabelled rows help? Not tested: {why}.")
    if verdict.averaging:
        question = "Did averaging over the grid help, which needs no unlabelled rows?"
        said.append(_gain(question, verdict.averaging, "averaged", "tuned"))
    return said + [f"{name} failed in a fold, and is left out: {error}" for name, error in failures.items()]


def _gain(question: str, gain: Gain, one: str, other: str) -> str:
    figures = f"an RMSE of {significant(gain.rmse)} {one} and {significant(gain.rmse_without)} {other}"
    return f"{question} {gain.answer.capitalize()}: {figures}."


def _listed(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def check(spare: pd.DataFrame) -> list[str]:
    """How the predictions fared on labelled rows that played no part in them, if there are enough to tell."""
    if len(spare) < 30:
        return []
    rmse = np.sqrt(np.mean((spare.prediction - spare.measured) ** 2))
    covered = spare.measured.between(spare.lower, spare.upper).mean()
    bounds = f", and the bounds held {covered:.0%} of the values" * bool(spare.lower.notna().all())
    return [f"On {len(spare):,} labelled rows outside the sample, the RMSE was {significant(rmse)}{bounds}."]


def promise(predictions: pd.DataFrame) -> list[str]:
    """What the intervals promise and assume, and how many rows that leaves out."""
    if predictions.lower.isna().all():
        said = [
            f"The bounds are blank: a {LEVEL:.0%} interval takes at least {LEAST_GROUPS} labelled samples, "
            "and no honest one can be drawn from fewer."
        ]
    else:
        said = [
            f"The bounds are a {LEVEL:.0%} conformal interval (CV+) that allows for the tuning and the pick. "
            "It assumes that the labelled rows are a random sample of the same population as the rows "
            "predicted, measured in the same way. It holds on average over rows, not for each row."
        ]
    if flagged := int(predictions.unlike_labelled.sum()):
        said.append(
            f"Unlike any labelled row: {flagged:,} of {count(len(predictions), 'row')}, flagged in the column "
            "unlike_labelled. Trust neither their predictions nor their bounds; they are good ones to measure next."
        )
    return said
