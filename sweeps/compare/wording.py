"""What was read and what was found, in plain words."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from sweeps.compare.domain import Domain
from sweeps.compare.models import BASELINE, COUNTERPARTS, DEFAULT
from sweeps.compare.predictor import LEAST_FOR_BOUNDS, LEVEL
from sweeps.compare.task import Encoded, Task
from sweeps.compare.verdict import Gain, HeldOut, Verdict
from sweeps.readers.features import Feature
from sweeps.readers.table import some
from sweeps.run.progress import duration
from sweeps.summary.printing.digits import count, fixed, significant
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number, one_line
from sweeps.summary.printing.table import Table

WIDTH = 110
STRAY = "far from the other labelled rows"


def wrapped(text: str, label: str = "") -> str:
    """A paragraph for a terminal, hanging behind its label."""
    wrapper = textwrap.TextWrapper(
        WIDTH, label, " " * len(label), break_on_hyphens=False, break_long_words=False
    )
    return wrapper.fill(one_line(text))


def reading(data: Encoded, *more: tuple[str, str]) -> list[str]:
    """Lines that let the user check what was understood, before anything is fitted."""
    roles, table, preparation = data.roles, data.table, data.preparation
    labelled = int(np.isfinite(roles.y).sum())
    lines = [
        ("File", f"{table.source}: {count(len(table), 'row')}, {count(len(table.names), 'column')}"),
        *(("", note) for note in table.notes),
        ("Target", f"{roles.target}: {labelled:,} rows labelled, {len(table) - labelled:,} unlabelled"),
        *[("Id", roles.id or "")] * bool(roles.id),
    ]
    if numbers := [feature for feature in roles.features if feature.levels is None]:
        lines.append(
            ("Used", f"{count(len(numbers), 'number column')}: {some(_runs(numbers), 30, total=False)}")
        )
    if coded := [f"{f.name} ({len(f.levels)} categories)" for f in roles.features if f.levels is not None]:
        lines.append(("Encoded", some(coded, 20)))
    for reason in dict.fromkeys(roles.left_out.values()):
        names = [name for name, why in roles.left_out.items() if why == reason]
        lines.append(("Left out", f"{some(names, 12)}: {reason}"))
    if preparation.spectrum:
        steps = ", ".join(preparation.steps) or "GP and PLS try SNV and derivatives inside each fold"
        lines.append(
            ("Spectrum", f"{len(preparation.spectrum)} channels, in the order of their numbers; {steps}")
        )
    if gaps := int(np.isnan(data.X).any(axis=1).sum()):
        lines.append(("Gaps", f"in {count(gaps, 'row')}"))
    return [wrapped(text, f"{label:<10}") for label, text in (*lines, *more)]


def plan(task: Task, models: Sequence[str], seconds: float) -> Iterator[tuple[str, str]]:
    """More such lines, on the rows in use and their folds."""
    training, y = task.training, task.data.roles.y
    known = int(training.labelled.sum())
    samples, groups = (
        len(np.unique(codes[training.labelled])) for codes in (training.samples, training.groups)
    )
    if len(task.stale):
        yield (
            "Held",
            f"{count(len(task.stale), 'row')} only repeat the last lab value, and are not learnt from",
        )
    if blank := int(np.sum(task.data.blank & np.isfinite(y))):
        yield (
            "Blank",
            f"no feature is filled in on {count(blank, 'labelled row')}, which nothing can be learnt from",
        )
    left = len(task.stale) + len(task.aside) + blank
    if len(task.used) + left < len(y):
        more = " --labelled takes more, and longer." * (known + left < int(np.isfinite(y).sum()))
        in_use = f"{known:,} labelled and {len(task.used) - known:,} unlabelled rows"
        yield "Sample", f"models learn from {in_use}, and predict them all.{more}"
    if samples < known:
        yield (
            "Repeats",
            f"the labelled rows are scans or copies of {samples:,} samples, and each stays in one fold",
        )
    if task.grouping:
        yield "Groups", f"rows with the same {task.grouping} stay in one fold: {groups:,} labelled groups"
    elif task.folds.clustered:
        yield "Groups", f"the labelled rows form {groups:,} clusters, and each stays in one fold"
    if task.folds.timeline:
        source = (
            f"by {task.folds.timeline.name}"
            if task.folds.timeline.name
            else "as in the file, whose neighbouring rows are alike"
        )
        folds = (
            "each fold predicts onward from what came before"
            if task.folds.forward
            else "folds are stretches of time"
        )
        yield "Order", f"in time, {source}; {folds}"
    yield "Models", ", ".join(models)
    if seconds > 60:
        yield "Time", f"roughly {duration(seconds)} on one core; --models or --labelled can cut that"


def _runs(features: Sequence[Feature]) -> list[str]:
    """Names, with a spectrum's channels as one, so that a stray column among hundreds shows."""
    runs = ([feature.name for feature in run] for _, run in groupby(features, lambda feature: feature.stem))
    return [f"{run[0]} ... {run[-1]} ({len(run)})" if len(run) > 12 else ", ".join(run) for run in runs]


def error_table(target: str, held: HeldOut, verdict: Verdict, unlabelled: bool) -> Table:
    """Each model's errors on rows that it never saw: the model in use, then the least first."""
    errors = pd.DataFrame({name: held.y - prediction for name, prediction in held.predictions.items()})
    frame = pd.DataFrame(
        {
            "rmse": (errors**2).mean() ** 0.5,
            "mae": errors.abs().mean(),
            "r2": 1 - (errors**2).mean() / held.y.var(),
            "uses_unlabelled": errors.columns.isin([*COUNTERPARTS, *[DEFAULT] * unlabelled]),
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
    layout = TableLayout(
        f"Errors in {target}, on {len(held.y):,} labelled rows held out in {held.folds.max() + 1} folds",
        ("model", "RMSE", "MAE", "R²", "uses unlabelled rows", "against the model in use"),
        tuple(rows),
        (
            "Bold marks the model in use. Each model was tuned again inside every fold. "
            '"Worse" takes absolute errors that are higher beyond chance.',
        ),
    )
    return Table(frame, (layout,))


def findings(held: HeldOut, verdict: Verdict, is_offered: bool, unlabelled: bool) -> list[str]:
    """Which model, whether it beats the mean, and whether unlabelled rows or averaging helped.

    `is_offered` says whether the error may be expected of the unlabelled rows.
    """
    winner, least = verdict.winner, held.best(list(held.predictions))
    if winner == BASELINE:
        choice = "No model beat the mean, so the predictions are that mean."
    elif least == winner:
        choice = f"{winner} did best, so the predictions are its own."
    elif winner == DEFAULT:
        choice = f"The predictions are {winner}'s. {least} has a lower RMSE here, but not beyond chance."
    else:
        choice = f"{winner} beat {DEFAULT} beyond chance, so the predictions are its own."
    low, high = map(significant, verdict.rmse_interval)
    error = f"about {significant(verdict.rmse)} (95% interval {low} to {high})"
    if verdict.rmse > held.rmse(held.predictions[winner]):
        error += ", which allows for its having been picked"
    quote = f"Expect an RMSE of {error}."
    if not is_offered:
        quote = f"On rows like the labelled ones its RMSE is {error}. That is not offered for the unlabelled rows."
    rivals = f" These labels cannot tell {winner} from {_listed(verdict.rivals)}." if verdict.rivals else ""
    said = [f"{choice} {quote}{rivals}", _over_mean(held, verdict, is_offered)]
    if verdict.unlabelled:
        said.append(
            _gain(
                "Did the unlabelled rows help?",
                verdict.unlabelled,
                "for the SVR or KRR that uses them",
                "for the best model that does not, each picked fold by fold",
            )
        )
    else:
        why = "no model was compared with and without them" if unlabelled else "there are none to learn from"
        said.append(f"Did the unlabelled rows help? Not tested: {why}.")
    if verdict.averaging:
        question = "Did averaging over the grid help, which needs no unlabelled rows?"
        said.append(_gain(question, verdict.averaging, "averaged", "tuned"))
    return said


def _over_mean(held: HeldOut, verdict: Verdict, is_offered: bool) -> str:
    question, gain = "Better than guessing the mean?", verdict.over_mean
    figures = f"an RMSE of {significant(gain.rmse)} against {significant(gain.rmse_without)}"
    if gain.answer == "yes":
        return f"{question} Yes{', on rows like the labelled ones' * (not is_offered)}: {figures}."
    if held.nearest is not None and held.rmse(held.nearest) <= gain.rmse:
        figures += f", and {significant(held.rmse(held.nearest))} for repeating the nearest lab value in time"
    answer = "No." if gain.answer == "no" else f"Cannot tell: {figures}."
    return f"{question} {answer} Do not rely on the predictions."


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


def difference(domain: Domain, features: Sequence[Feature]) -> list[str]:
    """How the unlabelled rows differ from the labelled ones as a whole, if they do."""
    headings = np.array([heading for feature in features for heading in feature.headings])
    ways = ["lie farther from them than the folds could test"] * domain.is_apart
    if domain.shifted.any():
        ways.append(f"run past their range of {some(headings[domain.shifted].tolist())}")
    if not ways:
        return []
    return [
        f"The unlabelled rows do not resemble the labelled ones: they {' and '.join(ways)}. Measure some of them."
    ]


def suspects(rows: pd.DataFrame, aside: Sequence[int]) -> list[str]:
    """The rows to check, by id. `aside` are the places of those that were not learnt from."""
    ids, why = "row " * (rows.columns[0] == "row") + rows.iloc[:, 0].astype(str), rows.suspect
    explained, is_aside = ids + " (" + why + ")", rows.index.isin(aside)
    named = {
        "Check these rows, which are neither learnt from nor counted in the errors": explained[is_aside],
        "Check these labels, which stand out but are still in use": explained[
            ~is_aside & ~why.isin(["", STRAY])
        ],
        "Far from every other labelled row, and so not counted in the errors": ids[why == STRAY],
    }
    return [f"{heading}: {some(names.tolist(), 12)}." for heading, names in named.items() if len(names)]


def reliance(name: str, rmse: float, without: float) -> str:
    return (
        f"The result rests on the column {name!r}: without it the RMSE is {significant(without)}, not "
        f"{significant(rmse)}. If new samples will not have it, as with a second assay, pass --drop {name!r}."
    )


def promise(predictions: pd.DataFrame) -> list[str]:
    """What the intervals promise and assume, and how many rows that leaves out."""
    if predictions.lower.isna().all():
        said = [
            f"The bounds are blank: a {LEVEL:.0%} interval takes at least {LEAST_FOR_BOUNDS} labelled samples, "
            "and no honest one can be drawn from fewer."
        ]
    else:
        said = [
            f"The bounds are a {LEVEL:.0%} conformal interval, calibrated on the held-out labels and wider where the "
            "model knows less. It assumes that the rows predicted are measured in the same way as those, and "
            "holds on average over rows, not for each row."
        ]
    reasons = predictions.why[predictions.unlike_labelled].value_counts()
    if len(reasons):
        said.append(
            f"Flagged in the column unlike_labelled: {reasons.sum():,} of {count(len(predictions), 'row')} "
            f"({some([f'{why}: {rows:,}' for why, rows in reasons.items()], 6, total=False)}). The quoted error is "
            "not offered for them, and their bounds are wider where that could be judged."
        )
    return said
