"""One self-contained HTML page: findings, tables, plots, failures, and how the run was made."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO

from jinja2 import Environment, StrictUndefined

from sweeps.errors import SweepError
from sweeps.store.folder import Folder
from sweeps.summary import findings
from sweeps.summary.grid import ascending
from sweeps.summary.plots.canvas import Plot
from sweeps.summary.plots.gallery import gallery
from sweeps.summary.printing import formats, latex
from sweeps.summary.printing.digits import setting
from sweeps.summary.printing.labels import Labels
from sweeps.summary.printing.layout import Entry, Row, TableLayout, plain_layout
from sweeps.summary.tables import ranking, status, tuning
from sweeps.summary.tables.analysis import analyse, full_table
from sweeps.summary.tables.comparisons import comparison_layout
from sweeps.summary.tables.gap import can_measure_gap, gap_table
from sweeps.summary.view import Baseline, ResultsView

# How every report of ours starts.
OURS = rb'(?s)<!doctype html>.{,9999}<a href="#run">How the run was made</a>'
_DESIGNS = {"simulation": "fresh samples", "resampling": "repeated splits", "fixed": "one fixed split"}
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


def page(
    view: ResultsView, metrics: Sequence[str], baseline: Baseline, own_findings: Sequence[str] | None
) -> str:
    own_findings = findings.kept(view) if own_findings is None else own_findings
    labels = view.labels
    analyses = analyse(view, metrics, baseline)
    main = analyses[0]
    layouts = list(full_table(view, analyses, "se", brief=True).layouts)
    if found := ranking.telling_ranking(main.scores):
        layouts += ranking.rank_table(main.scores, found).layouts
    details = [comparison_layout(a.scores, a.comparisons) for a in analyses if a.is_wide]
    # DuckDB scans the cells outside the interpreter's lock, so it can do that while Matplotlib draws.
    with ThreadPoolExecutor(1) as background:
        diagnostics = [background.submit(tuning.tuning_table, view)]
        if can_measure_gap(view, main.scores.metric):
            diagnostics.append(background.submit(gap_table, view, main.scores.metric))
        plots = [_picture(plot, labels) for plot in gallery(view, analyses)]
    if own_findings:
        sentences = findings.progress(view)
    else:
        sentences = findings.findings(view, analyses)
        sentences += tuning.edge_findings(view, diagnostics[0].result().frame)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = environment.from_string((files("sweeps.summary") / "report.html.jinja").read_text("utf-8"))
    return template.render(
        title=view.manifest["title"] or view.parts[0].store.folder.location.rpartition("/")[2],
        caveat=view.caveat.strip(" []"),
        own_findings=own_findings,
        findings=[labels.spelled(sentence) for sentence in (*sentences, *status.strays(view))],
        tables=[*_shown(layouts, labels), *_shown(details, labels, most_rows=0)],
        plots=plots,
        tuning=list(_shown([layout for table in diagnostics for layout in table.result().layouts], labels)),
        failures=[shown.html for shown in _shown(status.failure_table(view).layouts, labels)],
        provenance=[formats.html(layout) for layout in _provenance(view) if layout.rows],
    )


def write(folder: Folder, content: bytes) -> str:
    for name in ("report.html", "summary.html"):
        if not (old := folder.read(name)) or re.match(OURS, old):
            folder.write(name, content)
            return folder.describe(name)
    raise SweepError(
        f"{folder.location} has other pages named report.html and summary.html, which were left alone. "
        "Name another place: report(path), or --out."
    )


def _provenance(view: ResultsView) -> Iterator[TableLayout]:
    """How the run was made."""
    manifest = view.manifest
    for part in view.parts:
        own, where = part.store.manifest, f" of {part.store.folder.location}" * (len(view.parts) > 1)
        settings = {
            "Script": own["script"] or "not recorded",
            "Seed": str(own["seed"]),
            "Folds": str(own["folds"]),
            "Solver": own["solver"] or "each model's own",
            "Selection": view.rule or "least cross-validated loss; ties go to the most regularised cell",
            "Versions": ", ".join(f"{name} {version}" for name, version in own["versions"].items()),
        }
        yield plain_layout(f"Settings{where}", ("Setting", "Value"), settings.items())
        runs = [
            (r["started"], r["executor"], r["cells"], r["seconds"] and round(r["seconds"]))
            for r in own["runs"]
        ]
        yield plain_layout(f"Runs{where}", ("Started", "Executor", "Cells", "Seconds"), runs)
    sizes = "replications", "n_labelled", "n_unlabelled", "n_test", "n_features"
    datasets = [(name, _DESIGNS[d["design"]], *map(d.get, sizes)) for name, d in manifest["datasets"].items()]
    header = "Data set", "Design", *(size.removeprefix("n_").capitalize() for size in sizes)
    yield plain_layout("Data sets", header, datasets)
    methods = [(name, m["description"], m["scoring"], m["cells"]) for name, m in manifest["methods"].items()]
    yield plain_layout("Methods", ("Method", "Estimator", "Selects on", "Cells"), methods)
    grids = tuple(
        Row((Entry(axis["name"]), Entry(", ".join(map(setting, ascending(axis))))), name)
        for name, entry in manifest["methods"].items()
        for axis in entry["axes"]
    )
    yield TableLayout("Grids", ("Parameter", "Values"), grids)


def _shown(layouts: Sequence[TableLayout], labels: Labels, most_rows: int = _FOLD_ROWS) -> Iterator[Shown]:
    for layout in layouts:
        if layout.rows:
            spelled, source = layout.worded(labels.spelled), latex.floats(layout, labels)
            yield Shown(spelled.title, formats.html(spelled), source, len(layout.rows) > most_rows)


def _picture(plot: Plot, labels: Labels) -> Picture:
    image = BytesIO()
    plot.savefig(image, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Picture(labels.spelled(plot.caption), b64encode(image.getvalue()).decode(), plot.get_figwidth())
