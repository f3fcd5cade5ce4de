"""Each built-in study, on a few of its replications."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

from sweeps.datasets.public import CORN
from tests.sweeps.datasets.public_files import need


def study(name):
    return runpy.run_module(f"sweeps.studies.{name}")["sweep"]


def run(name, out, datasets, replications):
    sweep = study(name)
    smaller = replace(
        sweep, data={each: sweep.data[each] for each in datasets or sweep.data}, replications=replications
    )
    results = smaller.run(out, executor="serial", progress=False)
    assert (results.cells.status == "ok").all()
    assert len(results.selected) == len(smaller.data) * len(sweep.methods) * replications
    return results


@pytest.mark.parametrize("name", ["corn", "rastogi2017", "unlabeled"])
def test_importing_a_study_fetches_nothing(name, tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPS_DATA", str(tmp_path / "data"))
    assert study(name).data
    assert not (tmp_path / "data").exists()


def test_seok2014_prints_the_published_figures_beside_exact_fits(tmp_path):
    results = run("seok2014", tmp_path, None, 2)
    assert len(results.cells) == 2 * 2 * (12 * 10 + 12 * 6 * 10 + 6 * 4 * 3 * 10)
    assert set(results.selected.solver) == {"osqp"}
    assert results.selected.kkt.max() <= 1e-6
    assert all(figure in results.overview() for figure in ("0.0292", "0.0264", "0.0846", "0.0746"))


def test_corn_prints_both_published_metrics(tmp_path):
    need(CORN)
    results = run("corn", tmp_path, None, 2)
    assert results.selected.r.min() > 0.8
    assert all(figure in results.overview() for figure in ("0.1992", "0.9882"))


def test_rastogi2017_shows_the_tube_following_the_noise(tmp_path):
    noises = ["sinc noise=gaussian sd=0.1", "sinc noise=gaussian sd=0.2"]
    results = run("rastogi2017", tmp_path, noises, 1)
    selected = results.selected
    assert (selected.fit_seconds > 0).all()
    assert "Seconds of one fit" in results.overview()
    fixed = selected[selected.method == "nu-TWSVR fixed"].sort_values("sd")
    for side in "12":
        quiet, loud = fixed[f"fit_epsilon{side}"]
        assert loud / quiet == pytest.approx(2, abs=0.4)
        assert (fixed[f"fit_errors{side}"] <= 0.3).all()
        assert (fixed[f"fit_support{side}"] >= 0.3).all()


def test_unlabeled_pairs_each_model_with_a_twin_that_it_equals_without_unlabelled_rows(tmp_path):
    sweep = study("unlabeled")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 2))
    y = np.sin(X[:, 0]) + rng.normal(0, 0.1, 20)
    for method in ("S3VR", "S3KRR", "S3LSSVR", "SSKR", "COREG", "GPAverage"):
        own, twin = (
            sweep.methods[name].fit(X, y).predict(X + 0.1) for name in (method, sweep.baseline[method])
        )
        np.testing.assert_allclose(own, twin, atol=1e-6)
    errors = run("unlabeled", tmp_path, ["spiral labels=40"], 2).selected.groupby("method").mse.mean()
    assert errors["LapRLS"] < errors["KRR"] / 2
    assert errors["GPAverage"] < errors["GP on labels"] / 2
