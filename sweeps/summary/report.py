"""One self-contained HTML page: findings, tables, plots, failures, and how the run was made."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from io import BytesIO

from jinja2 import Environment, StrictUndefined

from sweeps.summary import findings
from sweeps.summary.plots.canvas import Plot
from sweeps.summary.plots.gallery import gallery
from sweeps.summary.printing import formats
from sweeps.summary.printing.latex import latex
from sweeps.summary.printing.layout import Layout
from sweeps.summary.source import UNIT, Baseline, Source
from sweeps.summary.tables import provenance, ranking, tuning
from sweeps.summary.tables.analysis import analyse, full_table
from sweeps.summary.tables.comparisons import comparison_layout
from sweeps.summary.tables.failures import failure_table
from sweeps.summary.tables.gap import can_measure_gap, gap_table

_FINDINGS = "findings.json"
_FOLD_ROWS = 60


@dataclass(frozen=True)
class Shown:
    """A table's HTML, with its source for a paper. A long one starts folded."""

    title: str
    html: str
    latex: str
    folded: bool


@dataclass(frozen=True)
class Picture:
    caption: str
    data: str
    inches: float


def page(source: Source, metrics: Sequence[str], baseline: Baseline, own_findings: Sequence[str]) -> str:
    analyses = analyse(source, metrics, baseline)
    main = analyses[0]
    layouts = list(full_table(source, analyses, "se", brief=True).layouts)
    if found := ranking.telling_ranking(main.scores):
        layouts += ranking.rank_table(main.scores, found).layouts
    details = [comparison_layout(a.scores, a.comparisons) for a in analyses if a.is_wide]
    # DuckDB scans the cells outside the interpreter's lock, so it can do that while Matplotlib draws.
    with ThreadPoolExecutor(1) as background:
        diagnostics = [background.submit(tuning.tuning_table, source)]
        if can_measure_gap(source, main.scores.metric):
            diagnostics.append(background.submit(gap_table, source, main.scores.metric))
        plots = [_picture(plot) for plot in gallery(source, analyses)]
    if own_findings:
        sentences = findings.progress(source)
    else:
        sentences = findings.findings(source, analyses)
        sentences += tuning.edge_findings(source, diagnostics[0].result().frame)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = environment.from_string((files("sweeps.summary") / "report.html.jinja").read_text("utf-8"))
    return template.render(
        title=source.manifest["title"] or source.store.folder.location.rpartition("/")[2],
        marks=source.marks.strip(" []"),
        own_findings=own_findings,
        findings=sentences,
        tables=[*_shown(layouts), *_shown(details, most_rows=0)],
        plots=plots,
        tuning=list(_shown([layout for table in diagnostics for layout in table.result().layouts])),
        failures=[formats.html(layout) for layout in failure_table(source).layouts if layout.rows],
        provenance=[formats.html(layout) for layout in provenance.layouts(source) if layout.rows],
    )


def keep_findings(source: Source, sentences: Sequence[str]) -> None:
    """Store a caller's findings, with the results that they were drawn from."""
    content = {"findings": list(sentences), "results": _state(source)}
    source.store.folder.write(_FINDINGS, json.dumps(content, indent=1, ensure_ascii=False).encode())


def kept_findings(source: Source) -> list[str]:
    """The stored findings, unless the results in view are no longer the ones that they speak of."""
    try:
        content = json.loads(source.store.folder.read(_FINDINGS) or "")
        return content["findings"] if content["results"] == _state(source) else []
    except (ValueError, KeyError, TypeError):
        return []


def _state(source: Source) -> str:
    rows = source.selected[[*UNIT, "point", "cv_mse"]]
    return sha256(rows.to_csv(index=False, lineterminator="\n", float_format="%.9g").encode()).hexdigest()


def _shown(layouts: Sequence[Layout], most_rows: int = _FOLD_ROWS) -> Iterator[Shown]:
    for layout in layouts:
        if layout.rows:
            yield Shown(layout.title, formats.html(layout), latex(layout), len(layout.rows) > most_rows)


def _picture(plot: Plot) -> Picture:
    image = BytesIO()
    plot.savefig(image, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Picture(plot.caption, b64encode(image.getvalue()).decode(), plot.get_figwidth())
