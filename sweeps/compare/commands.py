"""`compare` and `predict`, from a file to their results."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweeps.compare import contest, output, stored, wording
from sweeps.compare.features import encode
from sweeps.compare.models import AVERAGES, TWINS
from sweeps.compare.problem import pose
from sweeps.compare.request import Request
from sweeps.compare.verdict import Verdict, judge
from sweeps.errors import SweepError
from sweeps.readers import ReadOptions, open_table
from sweeps.store.claim import claim
from sweeps.store.folder import Folder, Location
from sweeps.summary import Results
from sweeps.summary.printing.table import Table


@dataclass(frozen=True)
class Comparison:
    """`findings` are the verdict in words, `predictions` what predictions.csv holds, and `results` the sweep's."""

    table: Table
    verdict: Verdict
    findings: list[str]
    predictions: pd.DataFrame
    results: Results
    folder: str


def compare(
    file: str | PathLike[str],
    target: str,
    out: Location | None = None,
    *,
    redo: bool = False,
    executor: str = "auto",
    report: bool = True,
    say: Callable[[str], object] | None = None,
    **options: Any,
) -> Comparison:
    """Compare models on a file's labelled rows, and predict every row with the winner, into the folder `out`.

    `options` are those of `Request` and `ReadOptions`. `say` is given each line on what was read and moved,
    and turns on the progress display.
    """
    reading = ReadOptions(**{f.name: options.pop(f.name) for f in fields(ReadOptions) if f.name in options})
    request, path = Request(target, **options), Path(file).expanduser()
    problem = pose(open_table(path, reading), request)
    sweep = contest.make_sweep(problem, contest.entrants(problem, request.models), request.seed)
    folder = Folder(_default_folder(path, problem.roles.target) if out is None else out)
    stale = output.stale_names(folder, sweep, path, redo)

    def tell(lines: list[str]) -> None:
        if say:
            for line in lines:
                say(line)

    tell(read := wording.reading(problem, list(sweep.methods), contest.seconds(problem, sweep)))
    if stale:
        with claim(folder):
            tell(output.archive(folder, output.OUTPUTS))
    results = sweep.run(folder.location, executor=executor, redo=stale, progress=say is not None)

    held, failures = contest.held_out(problem, sweep, results)
    verdict = judge(held, TWINS, AVERAGES)
    predictor = contest.make_predictor(problem, sweep, results, held)
    predictions = predictor.predict(problem.X).assign(measured=problem.roles.y, held_out=np.nan)
    predictions.loc[problem.used[np.isfinite(predictor.y)], "held_out"] = held.predictions[verdict.winner]
    predictions.loc[problem.spare, "held_out"] = predictions.prediction
    findings = wording.findings(problem, held, verdict, failures)
    findings += wording.check(predictions.loc[problem.spare]) + wording.promise(predictions)
    predictions = output.with_ids(predictions, problem.table, problem.roles.id)
    with claim(folder):
        tell(output.write(folder, stored.files(predictor) | {output.PREDICTIONS: output.as_csv(predictions)}))
    table = wording.error_table(problem, held, verdict)
    if report:
        results.report(findings=[*findings, table.to_text(), "\n".join(read)])
    return Comparison(table, verdict, findings, predictions, results, folder.location)


def predict(
    folder: Location, file: str | PathLike[str], *, id: str | None = None, **options: Any
) -> pd.DataFrame:
    """Predict each row of a file with the model that `compare` left in `folder`.

    `options` are those of `ReadOptions`. The training file's marks for a gap still count.
    """
    predictor, reading = stored.load(Folder(folder)), ReadOptions(**options)
    settings = predictor.settings
    table = open_table(file, replace(reading, missing=(*settings.missing, *reading.missing)))
    if settings.width is not None and table.width not in (None, settings.width):
        raise SweepError(
            f"{table.source} has {table.width} columns, and the training file had {settings.width}. With no "
            "header they are matched by position, so keep every column, with ? for the target."
        )
    predictions = predictor.predict(encode(table, settings.features))
    id_column = table.find(id) if id else settings.id and table.lookup(settings.id)
    return output.with_ids(predictions, table, id_column)


def _default_folder(file: Path, target: str) -> Path:
    return Path("results", re.sub(r"[^\w-]+", "-", f"{file.stem}-{target}").strip("-")[:60] or "comparison")
