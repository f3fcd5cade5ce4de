import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sweeps.compare.report import Report, agreement, page, predictions
from sweeps.summary.printing.table import Table


def example(n=30, labelled=18):
    rng = np.random.default_rng(0)
    truth, known = rng.normal(10, 1, n), np.arange(n) < labelled
    rows = pd.DataFrame({"id": [f"S{i}" for i in range(n)], "prediction": truth + rng.normal(0, 0.1, n)})
    rows = rows.assign(lower=rows.prediction - 0.4, upper=rows.prediction + 0.4, why="", suspect="")
    rows = rows.assign(unlike_labelled=False, measured=np.where(known, truth.round(2), np.nan))
    rows["held_out"] = np.where(known, truth + rng.normal(0, 0.2, n), np.nan)
    rows.loc[3, ["measured", "held_out", "suspect"]] = 1040, np.nan, "far from its prediction"
    rows.loc[n - 1, ["unlike_labelled", "why"]] = True, "far from every labelled row"
    nm = pd.Series(range(1100, 1140, 2), index=map(str, range(1100, 1140, 2)))
    relevance = pd.concat([np.exp(-((nm - 1120) ** 2) / 20), pd.Series({"oven": 2.0})])
    spectra, table = rng.normal(size=(n, 20)).cumsum(axis=1), Table(pd.DataFrame(), ())
    return Report(
        "a.csv",
        "fat %",
        "sample",
        "GP",
        0.2,
        rows,
        None,
        None,
        relevance,
        nm,
        [n - 2, n - 5],
        ["It works."],
        table,
        ["File a.csv"],
        spectra,
    )


def drawn_text(html):
    return " ".join(b64decode(data).decode() for data in re.findall(r"base64,([^\"]+)", html))


def test_the_page_names_suspects_wavelengths_and_what_to_measure_next():
    html = page(example())
    assert re.search(r"(?s)Values to check.*S3<.*1040<.*The predictions", html)
    assert re.findall(r"S\d+", html[html.index("What to measure next") :]) == ["S28", "S25"]
    for text in ("S3 (off the scale)", ">1120<", ">oven<", "fat %, measured"):
        assert text in drawn_text(html)


def test_the_points_are_held_out_values_and_a_wild_label_squashes_nothing():
    report = example()
    left, right = agreement(report).axes
    sound = report.rows.dropna(subset="held_out")
    np.testing.assert_array_equal(left.lines[0].get_xydata(), sound[["held_out", "measured"]])
    np.testing.assert_array_equal(right.lines[0].get_ydata(), sound.measured - sound.held_out)
    assert left.get_ylim()[1] < 20


@pytest.mark.parametrize("times", [np.arange(30) * 2.0, np.arange(30).astype("datetime64[D]")])
def test_residuals_and_predictions_run_over_time(times):
    report = replace(example(), times=times, time_name="day")
    residuals, (predicted,) = agreement(report).axes[1], predictions(report).axes
    assert residuals.get_xlabel() == predicted.get_xlabel() == "day"
    np.testing.assert_array_equal(predicted.lines[1].get_xdata(), times[18:29].astype(float))


def test_users_text_stays_text():
    evil = r"<b>$\x$ 試料"
    report = example()
    rows = report.rows.assign(id=evil, lower=np.nan, upper=np.nan)
    html = page(replace(report, target=evil, id_name=evil, findings=[evil], reading=[evil], rows=rows))
    assert "<b>" not in html + drawn_text(html)
    assert r"&lt;b&gt;$\x$ 試料" in drawn_text(html)


def test_sections_with_nothing_to_say_are_left_out():
    empty = pd.Series(dtype=float)
    html = page(replace(example(labelled=30), relevance=empty, wavelengths=empty, next_rows=[]))
    assert re.findall("<h2>(.*)</h2>", html)[1:3] == ["Values to check", "The models that were tried"]
