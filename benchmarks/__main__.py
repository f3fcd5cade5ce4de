"""Measure every figure, and rewrite docs/benchmarks.md. With topics as arguments, print those and write nothing."""

import os
import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import scipy.linalg  # noqa: F401  (loads the BLAS that the page names)
from threadpoolctl import threadpool_info

from benchmarks.figure import Figure

TOPICS = (
    "seok",
    "grids",
    "solvers",
    "searches",
    "twins",
    "fits",
    "semisupervised",
    "few_labels",
    "accuracy",
    "spreadsheet",
    "calibration",
    "scaling",
    "store",
    "summary",
)

INTRODUCTION = """\
# Benchmarks

One command measures all of this page, and rewrites it. It takes about an hour on two idle cores, and needs the
[public data sets](data.md#public-data).

```console
$ pip install ".[test,benchmarks]" && python -m benchmarks
```

`python -m benchmarks grids fits` prints only those topics. A figure marked × is the peer's time over ours, on the same
work, unless its section says otherwise. **Bold** marks a goal that was missed.

Measured on {cores} {machine} cores with OpenBLAS's {blas} kernels, Python {python}, {packages}.
"""


def _row(figure: Figure) -> str:
    unit = figure.unit if figure.unit[0] in "×%" else f" {figure.unit}"
    value = f"{float(f'{figure.value:.3g}'):,g}{unit}"
    limits = {"≥": figure.at_least, "≤": figure.at_most}
    goal = ", ".join(f"{sign} {limit:g}" for sign, limit in limits.items() if limit is not None)
    return f"| {figure.work} | {value if figure.met else f'**{value}**'} | {goal} | {figure.detail} |"


def print_section(topic: str) -> None:
    module = import_module(f"benchmarks.{topic}")
    title, method = module.__doc__.split("\n", 1)
    print(f"\n## {title}\n{method}\n| work | figure | goal | detail |\n|---|--:|--:|---|")
    for figure in module.run():
        print(_row(figure), flush=True)


def write_page() -> None:
    packages = ("numba", "osqp", "ray", "scikit-learn", "daqp")
    page = INTRODUCTION.format(
        cores=os.cpu_count(),
        machine=platform.machine(),
        blas=threadpool_info()[0].get("architecture"),
        python=platform.python_version(),
        packages=", ".join(f"{name} {version(name)}" for name in packages),
    )
    for topic in TOPICS:
        # In a process of its own, no topic inherits another's threads or memory.
        section = subprocess.check_output([sys.executable, "-m", "benchmarks", topic], text=True)
        print(section, end="", flush=True)
        page += section
    Path(__file__).parents[1].joinpath("docs/benchmarks.md").write_text(page)


if __name__ == "__main__":
    for topic in sys.argv[1:]:
        print_section(topic)
    if not sys.argv[1:]:
        write_page()
