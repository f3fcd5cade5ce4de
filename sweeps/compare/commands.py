"""`compare`, `predict` and `suggest`, from a file to their results."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd
import pyarrow as pa

from sweeps.compare import evaluation, output, stored, wording
from sweeps.compare.columns import Request, assign_roles
from sweeps.compare.domain import Domain
from sweeps.compare.models import AVERAGES, COUNTERPARTS, DEFAULT
from sweeps.compare.order import ROW_ORDER
from sweeps.compare.predictor import Predictor
from sweeps.compare.preparation import wavelengths_of
from sweeps.compare.report import Report, page
from sweeps.compare.suggestion import next_rows
from sweeps.compare.suspects import Screened, screen
from sweeps.compare.task import Encoded, pose
from sweeps.compare.verdict import Verdict, judge
from sweeps.errors import SweepError
from sweeps.readers import ReadOptions, open_samples, open_table
from sweeps.readers import Table as FileTable
from sweeps.readers.features import encode, positions
from sweeps.store.claim import claim
from sweeps.store.folder import Folder, Location
from sweeps.summary import Results
from sweeps.summary.printing.table import Table

File = str | PathLike[str]
Say = Callable[[str], object] | None
_SUGGESTED_IN_REPORT = 10


@dataclass(frozen=True)
class Comparison:
    """`findings` are the verdict in words, `predictions` what predictions.csv holds, and `results` the sweep's."""

    table: Table
    verdict: Verdict
    findings: list[str]
    predictions: pd.DataFrame
    results: Results
    folder: str


@overload
def compare(file: File, target: str, out: Location | None = None, **options: Any) -> Comparison: ...
@overload
def compare(
    file: File, target: list[str] | tuple[str, ...], out: Location | None = None, **options: Any
) -> dict[str, Comparison]: ...
def compare(
    file: File,
    target: str | Sequence[str],
    out: Location | None = None,
    *,
    redo: bool = False,
    executor: str = "auto",
    report: bool = True,
    say: Say = None,
    **options: Any,
) -> Comparison | dict[str, Comparison]:
    """Compare models on a file's labelled rows, and predict every row, into the folder `out`.

    A list of targets gives a comparison for each, by name. Of several, each has a folder of its own within `out`.
    `options` are `labels`, a second file with the lab values, and those of `Request` and `ReadOptions`. `say` is
    given each line on what was read and moved, and turns on the progress display.
    """
    paths = [Path(path).expanduser() for path in (file, options.get("labels")) if path is not None]
    table, request = _open(file, target, options)
    # A mistake in the last target must not wait for the work on the first.
    tasks = {name: pose(table, request, name) for name in table.find_all(request.targets)}
    folders = _folders(paths[0], list(tasks), out)
    found = {
        name: _compare(
            screen(task, table, request), request, folders[name], paths, redo, executor, report, say
        )
        for name, task in tasks.items()
    }
    return next(iter(found.values())) if isinstance(target, str) else found


def _compare(
    screened: Screened,
    request: Request,
    folder: Folder,
    inputs: Sequence[Path],
    redo: bool,
    executor: str,
    report: bool,
    say: Say,
) -> Comparison:
    task, data, training = screened.task, screened.task.data, screened.task.training
    sweep = evaluation.make_sweep(task, request.models, request.seed)
    stale = output.stale_names(folder, sweep, inputs, redo)
    read = wording.reading(
        data, *wording.plan(task, list(sweep.methods), evaluation.seconds(training, sweep))
    )
    _tell(say, read)
    if stale:
        with claim(folder):
            _tell(say, output.archive(folder, output.OUTPUTS))
    results = sweep.run(folder.location, executor=executor, redo=stale, progress=say is not None)

    values, failures = evaluation.read_folds(training, sweep, results)
    domain, unlabelled = Domain(training, data.preparation), not training.labelled.all()
    held = evaluation.held_out(domain, values)
    verdict = judge(held, COUNTERPARTS, AVERAGES)
    if verdict.winner == DEFAULT and screened.fitted:
        method, fitted = screened.fitted.model, screened.fitted
    else:
        method, fitted = evaluation.final_fit(task, sweep, verdict.winner)
    predictor = Predictor.calibrated(data.roles.features, domain, method, fitted, values[verdict.winner])
    rows = _rows(screened, predictor, values[verdict.winner][0])

    difference = wording.difference(domain, data.roles.features)
    flagged = rows.unlike_labelled[rows.measured.isna() & data.filled]
    findings = [
        *wording.findings(held, verdict, not (difference or flagged.mean() > 0.5), unlabelled),
        *difference,
        *wording.suspects(rows, list(task.aside)),
        *(_reliance(predictor) if verdict.over_mean.answer == "yes" and not len(flagged) else []),
        *(f"{name} failed in a fold, and is left out: {error}" for name, error in failures.items()),
        *wording.check(rows.loc[task.spare]),
        *wording.promise(rows),
    ]
    table = wording.error_table(data.roles.target, held, verdict, unlabelled)
    found = Comparison(table, verdict, findings, rows, results, folder.location)
    roles, source = data.roles, data.table
    file = stored.TrainingFile(roles.target, roles.id, source.options.missing, source.width, roles.features)
    written = stored.files(file, predictor) | {output.PREDICTIONS: output.as_csv(rows)}
    with claim(folder):
        _tell(say, output.write(folder, written))
        if report:
            # `sweeps report` shows these findings too.
            results.keep_findings([*findings, table.to_text(), "\n".join(read)])
            folder.write(output.REPORT, _page(screened, request, found, read).encode())
    return found


def _rows(screened: Screened, predictor: Predictor, held_out: np.ndarray) -> pd.DataFrame:
    """What predictions.csv holds."""
    task, data = screened.task, screened.task.data
    rows = predictor.predict(data.X).assign(measured=data.roles.y, held_out=np.nan, suspect="")
    rows.loc[task.used, "held_out"] = held_out
    rows.loc[[*task.spare, *task.aside], "held_out"] = rows.prediction
    strays = dict.fromkeys(task.used[predictor.domain.strays].tolist(), wording.STRAY)
    reasons = {**screened.doubted, **strays, **task.aside}
    rows.loc[list(reasons), "suspect"] = list(reasons.values())
    return output.with_ids(rows, data.table, data.roles.id)


def _reliance(predictor: Predictor) -> list[str]:
    """A warning if one column does the work. Without unlabelled rows, nothing shows that new ones will have it."""
    leans = pd.Series({name: predictor.lean((name,)) for name in predictor.parts}).sort_values(
        ascending=False
    )
    if len(leans) < 2 or leans.index[0] not in [feature.name for feature in predictor.features]:
        return []
    if leans.iloc[0] < max(1, 1.5 * leans.iloc[1]):
        return []
    without = predictor.without(leans.index[:1].tolist()).rmse
    return [wording.reliance(leans.index[0], predictor.rmse, without)] * (without > 1.7 * predictor.rmse)


def _page(screened: Screened, request: Request, found: Comparison, read: Sequence[str]) -> str:
    data, timeline = screened.task.data, screened.task.folds.timeline
    places = positions(data.roles.features)
    relevance = {
        f.name: screened.fitted.model.relevance_[at].sum() for f, at in places.items() if screened.fitted
    }
    by_place = {at.start: feature for feature, at in places.items()}
    wavelengths = pd.Series(wavelengths_of([by_place[j] for j in data.preparation.spectrum]), dtype=float)
    times = np.arange(1, len(data.X) + 1) if timeline is ROW_ORDER else timeline.times if timeline else None
    id_name = found.predictions.columns[0]
    report = Report(
        data.table.source,
        data.roles.target,
        id_name,
        found.verdict.winner,
        found.verdict.rmse,
        found.predictions.rename(columns={id_name: "id"}),
        times,
        "row" if timeline is ROW_ORDER else timeline.name if timeline else None,
        pd.Series(relevance, dtype=float),
        wavelengths,
        next_rows(data, request, _SUGGESTED_IN_REPORT).tolist(),
        found.findings,
        found.table,
        read,
        data.X[:, data.preparation.spectrum] if len(wavelengths) else None,
    )
    return page(report)


def predict(
    folder: Location, file: File, *, id: str | None = None, say: Say = None, **options: Any
) -> pd.DataFrame:
    """Predict each row of a file with the model that `compare` left in `folder`.

    `options` are those of `ReadOptions`. The training file's marks for a gap still count. `say` is given each note
    on how the file was read.
    """
    (trained, predictions), reading = stored.load(Folder(folder)), ReadOptions(**options)
    reading = replace(reading, missing=(*trained.missing, *reading.missing))
    table = open_table(file, reading, [feature.name for feature in trained.features])
    if trained.width is not None and table.width not in (None, trained.width):
        raise SweepError(
            f"{table.source} has {table.width} columns, and the training file had {trained.width}. With no "
            "header they are matched by position, so keep every column, with ? for the target."
        )
    _tell(say, table.notes)
    id_column = table.find(id) if id else (trained.id and table.lookup(trained.id)) or table.id
    return output.with_ids(predictions(encode(table, trained.features)), table, id_column)


def suggest(file: File, target: str, count: int = 10, *, say: Say = None, **options: Any) -> pd.DataFrame:
    """Up to `count` unlabelled rows to measure next, best first: each one's id, rank and place in the file.

    The target's column may be empty or, in a file with no blank cell, absent. `say` and `options` are as for `compare`.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise SweepError(f"count must be a whole number of at least 1, not {count!r}.")
    table, request = _open(file, target, options)
    if table.lookup(target) is None and not any(table.words(name).hasnans for name in table.names):
        # No column has a blank cell, so the name is no slip for one of them.
        table = replace(table, columns=table.columns | {target: pa.nulls(len(table), pa.float64())})
    data = Encoded.of(table, assign_roles(table, request, target), request)
    if np.isfinite(data.roles.y).all():
        raise SweepError(f"Every row has a value of {data.roles.target!r}, so none is left to measure.")
    _tell(say, wording.reading(data))
    places = next_rows(data, request, count)
    if len(places) < count:
        _tell(
            say, [f"Only {len(places):,} rows are worth measuring. The others are broken, or share a group."]
        )
    rows = output.with_ids(pd.DataFrame({"rank": 0, "line": table.lines}), table, data.roles.id).iloc[places]
    return rows.assign(rank=np.arange(1, len(places) + 1)).reset_index(drop=True)


def _open(file: File, target: str | Sequence[str], options: dict[str, Any]) -> tuple[FileTable, Request]:
    reading = ReadOptions(**{f.name: options.pop(f.name) for f in fields(ReadOptions) if f.name in options})
    labels = options.pop("labels", None)
    request = Request(target, **options)
    if not request.targets:
        raise SweepError("Name at least one target.")
    also = [name for name in (request.group, request.time, *request.features, *request.keep) if name]
    table = open_samples(Path(file).expanduser(), request.targets, reading, labels, request.id, also)
    return table, replace(request, id=table.id if labels or not request.id else request.id)


def _folders(file: Path, targets: Sequence[str], out: Location | None) -> dict[str, Folder]:
    def plain(name: str) -> str:
        return re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "comparison"

    names = [plain(f"{file.stem}-{target}" if out is None else target) for target in targets]
    # "Fe %" and "Fe" must not share a folder.
    folded = [name.casefold() for name in names]
    names = [name if folded.count(name.casefold()) == 1 else f"{name}-{k}" for k, name in enumerate(names, 1)]
    if out is not None and len(targets) == 1:
        return {targets[0]: Folder(out)}
    home = "results" if out is None else str(out).rstrip("/")
    return {target: Folder(f"{home}/{name}") for target, name in zip(targets, names, strict=True)}


def _tell(say: Say, lines: Iterable[str]) -> None:
    for line in lines if say else ():
        say(line)  # type: ignore[misc]
