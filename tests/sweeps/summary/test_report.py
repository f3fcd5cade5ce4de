import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import pytest

import sweeps
from tests.sweeps.summary.scripted import AWKWARD, GRID, interrupted, run, scripted

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def page(awkward, tmp_path_factory):
    return Path(
        awkward.report(
            tmp_path_factory.mktemp("page") / "page.html", findings=["Trust <b>none</b>.", "a\n <b>"]
        )
    )


def test_findings_come_first_and_names_stay_text(page):
    html = page.read_text("utf-8")
    headings = re.findall(r"<h2[^>]*>(.*?)</h2>", html)
    assert headings == ["Findings", "Tables", "Plots", "Tuning", "Failures", "How the run was made"]
    assert html.index("Trust &lt;b&gt;none") < html.index("This run is unfinished") < html.index("<table")
    assert f"<h1>{escape(AWKWARD[0])}</h1>" in html
    assert "<pre>a\n &lt;b&gt;</pre>" in html
    assert "tuning passed over them" not in html, "a caller's findings replace ours"
    assert "Bad: &lt;script&gt;" in html
    assert not re.search(r"<(i|script)\b", html)


def test_everything_is_inside_the_page(page):
    links = re.findall(r'(?:src|href)="([^"]*)"', page.read_text("utf-8"))
    assert all(link.startswith(("#", "data:")) for link in links)
    images = [ElementTree.fromstring(b64decode(link.split(",")[1])) for link in links if "svg" in link[:20]]
    assert len(images) >= 6


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_chromium_shows_every_picture_and_the_page_requests_nothing(page, tmp_path):
    # The page forbids scripts, so a frame around it does the looking.
    probe = """<iframe src="page.html" width="1000" onload="
        const page = contentDocument, images = [...page.images];
        document.title = JSON.stringify([
            images.length, images.filter(image => image.naturalWidth > 0).length,
            contentWindow.performance.getEntriesByType('resource').map(entry => entry.name),
            page.documentElement.scrollWidth <= 1000])"></iframe>"""
    page.with_name("probe.html").write_text(probe)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files enable-logging=stderr dump-dom"
    flags += " no-sandbox" if os.geteuid() == 0 else ""
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path}", page.with_name("probe.html").as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    pictures, drawn, requested, fits = json.loads(re.search("<title>(.*?)</title>", done.stdout)[1])
    assert pictures == drawn >= 6
    assert (requested, fits) == ([], True)
    assert "Content Security Policy" not in done.stderr


def test_a_real_sweep_gets_its_accuracy_control_and_tube(fitted, tmp_path):
    html = Path(fitted.report(tmp_path / "page.html")).read_text("utf-8")
    for caption in (
        "ε1 and ε2 against sd",
        "The tube of twin",
        "The selected fits on quiet",
        "Mean MSE of SVR",
    ):
        assert f"<figcaption>{caption}" in html


def test_a_callers_findings_last_as_long_as_the_results(made):
    results = made(methods={"A": {}, "B": {}})
    folder = results.store.folder.location
    assert results.report(findings=["Use B."]) == f"{folder}/report.html"
    assert "Use B." in Path(sweeps.load(folder).report()).read_text("utf-8")
    assert "Use B." not in Path(results.subset(methods=["A"]).report()).read_text("utf-8")


@pytest.mark.parametrize("name", ["summary.html", "findings.json", "elsewhere.html"])
def test_a_report_leaves_the_users_files_alone(made, name):
    results = made(methods={"A": {}}, replications=1)
    mine = Path(results.store.folder.location, name)
    mine.write_text("mine")
    mine.with_name("report.html").write_text("mine too")
    with pytest.raises(sweeps.SweepError, match="left alone"):
        results.report(mine if name == "elsewhere.html" else None, findings=["Use A."])
    assert mine.read_text() == "mine"
    if name == "elsewhere.html":
        assert results.report() == str(mine.with_name("summary.html"))
    assert mine.with_name("report.html").read_text() == "mine too"


def fail(cell):
    raise RuntimeError("no")


def all_failed(out):
    with pytest.raises(sweeps.SweepError, match="Every cell"):
        run(scripted(None, {"A": GRID, "B": {}}, 2, fail), out)
    return sweeps.load(out)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda out: interrupted(scripted(None, {"A": GRID, "B": {}}), out), "0 of 12 replications"),
        (all_failed, "every cell failed"),
        (lambda out: run(scripted(None, {"A": GRID, "B": {}}, 1), out), "No difference can be tested"),
    ],
)
def test_a_report_can_be_made_of_next_to_nothing(tmp_path, make, words):
    results = make(tmp_path)
    assert words in Path(results.report()).read_text("utf-8")
    assert "MSE" in results.one_standard_error().overview()
