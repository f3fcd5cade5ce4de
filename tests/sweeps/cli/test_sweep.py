"""The commands run, list, status and replay."""

import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

from sweeps.cli import main
from sweeps.store import Store
from tests.sweeps.sweeping import ROOT, command, content, raw, run, small

SHAKY = """
from sklearn.linear_model import Ridge
from ssrmodels import GridCV
from sweeps import Sweep
from tests.sweeps.sweeping import sine

class Shaky(Ridge):
    def fit(self, X, y):
        if self.alpha > 5:
            raise RuntimeError(f"alpha={self.alpha} is too stiff")
        return super().fit(X, y)

sweep = Sweep({"sine": sine}, {"shaky": GridCV(Shaky(), {"alpha": [1, 2, 10, 20]})}, replications=2, folds=3)
"""

UNCLOSED = """
log = open(f"{__name__}.log", "w")
log.write("never flushed")
"""


@dataclass
class Ended:
    status: int
    out: str
    err: str


@pytest.fixture
def sweeps(tmp_path, monkeypatch, capsys):
    """The command, in this process and an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "shaky.py").write_text(SHAKY)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["sweeps", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        code, printed = ended.value.code, capsys.readouterr()
        return Ended(1, printed.out, printed.err + code) if isinstance(code, str) else Ended(code, *printed)

    return call


def test_the_example_runs_under_python_and_sweeps_run_continues_it(tmp_path):
    text = (ROOT / "examples" / "sine.py").read_text()
    (tmp_path / "sine.py").write_text(text.replace("replications=100", "replications=2") + UNCLOSED)
    first = subprocess.run(
        [sys.executable, "sine.py"], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert first.returncode == 0, first.stderr
    assert all(name in first.stdout for name in ("SVR", "S3VR", "nu-TWSVR"))
    second = command("run", "sine.py", "--replications", 3, "--executor", "serial", cwd=tmp_path)
    assert second.returncode == 0, second.stderr
    assert "paired difference" in second.stdout
    assert "Computing" not in second.stdout
    assert (tmp_path / "__sweep__.log").read_text() == "never flushed"
    manifest = Store(tmp_path / "results" / "sine").manifest
    each = 120 + 720 + 1980
    assert [(entry["executor"], entry["cells"]) for entry in manifest["runs"]] == [
        ("ray", 2 * each),
        ("serial", each),
    ]
    assert manifest["script"] == str(tmp_path / "sine.py")
    assert set(raw(tmp_path / "results" / "sine", "selected").solver) == {"osqp"}


def test_a_finished_sweep_imports_no_ray_and_help_imports_nothing_heavy(tmp_path):
    run(small(), tmp_path)
    script = f"""
import sys, sweeps.cli
assert not {{"numpy", "pyarrow"}} & set(sys.modules)
import sweeps.summary
assert not {{"sklearn", "numba"}} & set(sys.modules)
from tests.sweeps.sweeping import small
assert small().run({str(tmp_path)!r}).finished and "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, timeout=600)


def test_list_names_the_studies(sweeps):
    assert re.search(r"^seok2014 +Table 4.1", sweeps("list").out, re.MULTILINE)


def test_list_survives_an_output_that_cannot_hold_greek(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    listed = command("list")
    assert (listed.returncode, "rastogi2017" in listed.stdout) == (0, True)


def test_a_dry_run_counts_and_writes_nothing(sweeps, tmp_path):
    before = content(tmp_path)
    counts = dict(re.findall(r"^(\w+) +([\d,]+)$", sweeps("run shaky.py --dry-run").out, re.MULTILINE))
    assert counts == {"cells": "8", "kept": "0", "new": "8", "invalidated": "0", "fits": "32", "trials": "1"}
    assert re.search(r"cells +312,000\n", sweeps("run seok2014 --dry-run").out)
    assert content(tmp_path) == before


def test_status_groups_failures_by_cause_and_replay_shows_the_traceback(sweeps):
    ran = sweeps("run shaky.py --executor serial")
    assert (ran.status, "(4 failed)" in ran.err) == (0, True)
    status = sweeps("status results/shaky").out
    assert "finished, with 8 of 8 cells (100%), 4 failed" in status
    assert re.search(r"shaky +4 +2 +RuntimeError: alpha=\d+ is too stiff", status)

    failed = sweeps("replay results/shaky")
    assert failed.status == 1
    assert re.search(r'Traceback.*shaky.py", line 10, in fit.*too stiff', failed.err, re.DOTALL)
    passed = sweeps("replay results/shaky --replication 1 alpha=2")
    stored = raw("results/shaky", "cells").query("replication == 1 and alpha == 2").mse.item()
    assert float(re.search(r"^mse: (.*)", passed.out, re.MULTILINE)[1]) == pytest.approx(stored)
    assert "alpha in 1, 2, 10, 20" in sweeps("replay results/shaky alpha=3").err


def test_a_mended_estimator_is_replayed_refused_and_redone(sweeps, tmp_path):
    sweeps("run shaky.py --executor serial")
    (tmp_path / "shaky.py").write_text(SHAKY.replace("> 5", "> 500"))
    replayed = sweeps("replay results/shaky")
    assert (replayed.status, "the code of fit has changed" in replayed.err) == (0, True)
    assert re.search(r"invalidated +8\n.*--redo shaky", sweeps("run shaky.py --dry-run").out, re.DOTALL)
    assert sweeps("run shaky.py --executor serial").status == 1
    assert sweeps("run shaky.py --executor serial --redo shaky").status == 0
    assert set(raw("results/shaky", "cells").status) == {"ok"}


def test_replay_from_python(tmp_path):
    stored = run(small(), tmp_path).cells.query("replication == 2 and C == 4 and sigma2 == 0.1")
    assert small().replay("sine", "SVR", 2, C=4, sigma2=0.1)["cv_mse"] == pytest.approx(stored.cv_mse.item())


@pytest.mark.parametrize(
    ("line", "script", "message"),
    [
        ("run seok2041", "", "no script or study named seok2041. The studies are .*seok2014"),
        ("run mine.py", "x = 1", "defines no sweep"),
        ("run mine.py", "\nimport nowhere", r"ModuleNotFoundError.*\(mine.py, line 2\)"),
        ("run mine.py", "def f(:", "SyntaxError.*line 1"),
        ("run mine.py --dry-run", SHAKY + "sweep.run('out')", "__main__"),
        ("run mine.py --executor serial", SHAKY.replace("> 5", "> 0"), "Every cell.*'shaky'.*too stiff"),
        ("run shaky.py --redo shakey", "", "Did you mean 'shaky'"),
        ("run shaky.py --out mine.py", "", "mine.py is a file"),
        ("run shaky.py --out ftp://host/x", "", "Give a folder, or s3://"),
        ("status nowhere", "", "holds no results"),
        ("replay .", "", "holds no results"),
    ],
)
def test_a_mistake_gets_a_line_or_two_and_a_failing_status(line, script, message, sweeps, tmp_path):
    (tmp_path / "mine.py").write_text(script)
    ended = sweeps(line)
    error = ended.err[ended.err.index("Error: ") :]
    assert (ended.status, ended.out) == (1, "")
    assert re.search(message, error)
    assert len(error.splitlines()) <= 2
