"""A trial writes its own files where it reaches the output, and otherwise hands their bytes to the driver."""

import shutil
from dataclasses import replace

import pytest

from ssrmodels import GridCV, NuTWSVR
from sweeps.store import Store
from sweeps.store.writer import Writer
from tests.sweeps.sweeping import assert_equal_results, drive, raw, run, small, svr


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    run(small(), out := tmp_path_factory.mktemp("clean"))
    return out


@pytest.mark.parametrize("sees", ["the output", "nothing", "a copy"])
def test_each_kind_of_worker_gives_the_same_results_and_the_driver_reads_no_cell(
    sees, clean, tmp_path, monkeypatch
):
    out, written = tmp_path / "out", []

    def worker(work, units, commit):
        if sees == "a copy":
            shutil.copytree(out, tmp_path / "elsewhere", dirs_exist_ok=True)
        if sees != "the output" and work.marker:
            work = replace(work, marker=(str(tmp_path / "elsewhere"), work.marker[1]))
        for unit in units:
            work.run(unit)  # A first attempt, whose outcome is lost with its worker.
            commit(outcome := work.run(unit))
            written.append(isinstance(outcome.parcel.files["cells"], str))

    read, plain = [], Store.open
    monkeypatch.setattr(Store, "open", lambda *given, **more: read.append(given[1]) or plain(*given, **more))
    drive(monkeypatch, worker)
    run(small(), out, executor="ray")
    assert (
        written
        == {"the output": [True] * 3, "nothing": [False] * 3, "a copy": [True] * 3 + [False] * 3}[sees]
    )
    assert sees == "a copy" or not any(name.startswith("cells/") for name in read)
    assert (len(raw(out, "cells")), list((out / ".staging").iterdir())) == (18, [])
    assert_equal_results(out, clean)


def test_a_trial_that_started_before_a_column_was_learned_gets_it_too(tmp_path, monkeypatch):
    def early(work, units, commit):
        for unit in (units[0], *units[:0:-1]):
            commit(work.run(replace(unit, learned=())))

    append = Writer.append
    monkeypatch.setattr(Writer, "append", lambda writer, parcels, selected: [
        append(writer, [parcel], selected[: len(selected) * (parcel is parcels[-1])]) for parcel in parcels
    ])  # fmt: skip
    drive(monkeypatch, early)
    run(small(methods={"SVR": svr(), "twin": GridCV(NuTWSVR(), {"nu": [0.1]})}), tmp_path, executor="ray")
    assert all(
        "fit_epsilon1" in Store(tmp_path).read_file(f"cells/{f.name}").schema.names
        for f in tmp_path.glob("cells/*")
    )
    assert raw(tmp_path, "cells").fit_epsilon1.notna().sum() == 3
