"""Measure every figure, and rewrite docs/benchmarks.md.

With topics as arguments, print those and write nothing. With `--write` before them, rewrite only their sections.
"""

import os
import platform
import re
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

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

# The page opens with the first row of a topic that has this text, and then with the goals that were missed by most.
HEADLINES = (
    ("seok", "One core"),
    ("seok", "The whole command"),
    ("grids", "SVR, geometric mean"),
    ("searches", "pipeline"),
    ("few_labels", "GPAverage"),
    ("scaling", "Cores that one driver feeds"),
)
WORST = 6

INTRODUCTION = """\
# Benchmarks

The headline figures, and then the goals that were missed by most. **Bold** marks a missed goal.

| section | work | figure | goal |
|---|---|--:|--:|
{summary}

One command measures all of this page, and rewrites it. It takes about an hour on two idle cores, and needs the
[public data sets](data.md#public-data).

```console
$ pip install ".[test,benchmarks]" && python -m benchmarks
```

`python -m benchmarks grids fits` prints only those topics, and with `--write` rewrites their sections.
A figure marked × is the peer's time over ours, on the same work, unless its section says otherwise.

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


def _title(topic: str) -> str:
    source = Path(__file__).with_name(f"{topic}.py").read_text("utf-8")
    return source.removeprefix('"""').partition("\n")[0]


def _shortfall(row: list[str]) -> float:
    """By what factor a row misses its nearest goal."""
    value, *goals = (
        float(text.replace(",", "")) for text in re.findall(r"-?\d[\d,.]*(?:e[-+]\d+)?", " ".join(row[2:4]))
    )
    return min(max(value / goal, goal / max(value, 1e-9)) for goal in goals)


def _summary(sections: dict[str, str]) -> str:
    rows = {
        topic: [
            [_title(topic), *line[2:].split(" | ")[:3]]
            for line in section.partition("|---|")[2].splitlines()[1:]
        ]
        for topic, section in sections.items()
    }
    best = [row for topic, text in HEADLINES for row in [each for each in rows[topic] if text in each[1]][:1]]
    missed = [row for some in rows.values() for row in some if row[2:] and "**" in row[2] and row not in best]
    return "\n".join(f"| {' | '.join(row)} |" for row in best + sorted(missed, key=_shortfall)[::-1][:WORST])


def write_page(measured: dict[str, str]) -> None:
    """Sections that were not measured stay as they are."""
    old = {text.partition("\n")[0]: f"\n## {text}" for text in PAGE.read_text("utf-8").split("\n## ")[1:]}
    sections = {topic: measured.get(topic) or old.get(_title(topic), "") for topic in TOPICS}
    introduction = INTRODUCTION.format(
        summary=_summary(sections),
        cores=os.cpu_count(),
        machine=platform.machine(),
        blas=threadpool_info()[0].get("architecture"),
        python=platform.python_version(),
        packages=", ".join(
            f"{name} {version(name)}" for name in ("numba", "osqp", "ray", "scikit-learn", "daqp")
        ),
    )
    PAGE.write_text(introduction + "".join(sections.values()), "utf-8")


def main(arguments: list[str]) -> None:
    topics = [argument for argument in arguments if argument != "--write"]
    for topic in topics or TOPICS:
        if topics == arguments != []:
            print_section(topic)
        else:
            # In a process of its own, no topic inherits another's threads or memory.
            section = subprocess.check_output([sys.executable, "-m", "benchmarks", topic], text=True)
            print(section, end="", flush=True)
            write_page({topic: section})


if __name__ == "__main__":
    main(sys.argv[1:])
