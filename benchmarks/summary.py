"""Tables and reports

Each time is a whole command in a new process, imports included, and the lesser of two runs. Memory is that
process's peak resident size.

The large folder is the one that the store's benchmark makes, and its figures stand there. Its yardstick is a
script in which DuckDB scans the cells once, selects each replication's least `cv_mse`, and returns the means as a
DataFrame. For the report, the yardstick adds the drawing: importing Matplotlib and saving the report's own
figures, already built. The ratios are our time over the yardstick's.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figure import Figure
from sweeps import load

SCAN = """
import sys, duckdb
duckdb.execute(
    "SELECT dataset, method, avg(mse) FROM (SELECT dataset, method, arg_min(mse, cv_mse) AS mse"
    " FROM read_parquet(?) GROUP BY dataset, method, replication) GROUP BY ALL",
    [sys.argv[1] + "/cells/*.parquet"],
).df()
"""

DRAW = """
import io, sys, time
from sweeps.summary.folders import open_view
from sweeps.summary.tables.analysis import analyse
start = time.perf_counter()
import matplotlib.figure
importing = time.perf_counter() - start
from sweeps.summary.plots.gallery import gallery
view = open_view(sys.argv[1:])
figures = list(gallery(view, analyse(view, [])))
start = time.perf_counter()
for figure in figures:
    figure.savefig(io.BytesIO(), format="svg")
print(importing + time.perf_counter() - start)
"""

# A child inherits its parent's peak memory, so a small process in between does the measuring.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


def _python(*arguments: str | Path) -> list[float]:
    printed = subprocess.run([sys.executable, "-c", *arguments], check=True, stdout=subprocess.PIPE).stdout
    return [float(word) for word in printed.split()]


def _measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and megabytes."""
    times, peaks = zip(*(_python(MEASURE, *arguments) for _ in range(2)), strict=True)
    return min(times), max(peaks)


def _sweeps(*arguments: str | Path) -> tuple[float, float]:
    return _measure("-m", "sweeps.cli", *arguments)


def large(folder: Path) -> Iterator[Figure]:
    """Figures on a finished folder."""
    count = load(folder).query("SELECT count(*) FROM cells").iloc[0, 0]
    cells = f"{count / 1e6:.3g} million cells"
    scan, _ = _measure("-c", SCAN, folder)
    drawing = _python(DRAW, folder)[0]
    for command, drawn in (("table", 0.0), ("report", drawing)):
        ours, peak = _sweeps(command, folder)
        detail = f"{ours:.2f} s; DuckDB's scan {scan:.2f} s" + (f", drawing {drawn:.2f} s" if drawn else "")
        yield Figure(f"`sweeps {command}` on {cells}: time", ours / (scan + drawn), at_most=2, detail=detail)
        yield Figure(f"`sweeps {command}` on {cells}: memory", peak, "MB", at_most=1000)


def run() -> Iterator[Figure]:
    yield Figure("`sweeps --help`", _sweeps("--help")[0], "s", at_most=0.3)
    with TemporaryDirectory() as scratch:
        study = Path(scratch, "seok2014")
        command = [sys.executable, "-m", "sweeps.cli", "run", "seok2014", "--out", study]
        subprocess.run(command, check=True, capture_output=True)
        yield Figure("`sweeps table` on `seok2014`", _sweeps("table", study)[0], "s", at_most=1.5)
        yield Figure("`sweeps report` on `seok2014`", _sweeps("report", study)[0], "s")
