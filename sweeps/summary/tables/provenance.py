"""How the run was made, as tables."""

from collections.abc import Iterable, Sequence

from sweeps.summary.grid import ascending
from sweeps.summary.printing.digits import setting
from sweeps.summary.printing.layout import Entry, Layout, Row, number
from sweeps.summary.source import Source

_DESIGNS = {"simulation": "fresh samples", "resampling": "repeated splits", "fixed": "one fixed split"}


def layouts(source: Source) -> list[Layout]:
    manifest = source.manifest
    settings = {
        "Script": manifest["script"] or "not recorded",
        "Seed": str(manifest["seed"]),
        "Folds": str(manifest["folds"]),
        "Solver": manifest["solver"] or "each model's own",
        "Selection": source.rule or "least cross-validated MSE; ties go to the most regularised cell",
        "Versions": ", ".join(f"{name} {version}" for name, version in manifest["versions"].items()),
    }
    datasets = [
        (
            name,
            _DESIGNS[d["design"]],
            d["replications"],
            d["n_labelled"],
            d["n_unlabelled"],
            d["n_test"],
            d["n_features"],
        )
        for name, d in manifest["datasets"].items()
    ]
    methods = [(name, entry["description"], entry["cells"]) for name, entry in manifest["methods"].items()]
    grids = tuple(
        Row((Entry(axis["name"]), Entry(", ".join(map(setting, ascending(axis))))), name)
        for name, entry in manifest["methods"].items()
        for axis in entry["axes"]
    )
    runs = [
        (run["started"], run["executor"], run["cells"], run["seconds"] and round(run["seconds"]))
        for run in manifest["runs"]
    ]
    sizes = "Replications", "Labelled", "Unlabelled", "Test", "Features"
    return [
        _layout("Settings", ("Setting", "Value"), settings.items()),
        _layout("Data sets", ("Data set", "Design", *sizes), datasets),
        _layout("Methods", ("Method", "Estimator", "Cells"), methods),
        Layout("Grids", ("Parameter", "Values"), grids),
        _layout("Runs", ("Started", "Executor", "Cells", "Seconds"), runs),
    ]


def _layout(title: str, header: tuple[str, ...], rows: Iterable[Sequence[object]]) -> Layout:
    def entry(value: object) -> Entry:
        return number(f"{value:,}") if isinstance(value, int | float) else Entry(str(value or ""))

    return Layout(title, header, tuple(Row(tuple(map(entry, row))) for row in rows))
