"""What a node receives. The tests pack a sweep, remove the user's files, and unpack it in a copy."""

import importlib
import os
import pickle
import runpy
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sweeps import DataSet
from sweeps.errors import SweepError
from sweeps.run import mirror
from sweeps.run.shipment import pack
from tests.sweeps.run.executors.toys import Toy

SCRIPT = """
import functools, os
from pathlib import Path
import shipped_neighbour

shipped_neighbour.SETTING = "changed"
HERE, TEXT = Path(__file__).parent, os.path.dirname(__file__)

@functools.cache
def cached():
    return (HERE / "rows [1].txt").read_text()

def compute(cell):
    import shipped_late
    paths = ["rows [1].txt", TEXT + "/rows [1].txt", "../data/far.txt", HERE.parent / "data/far.txt"]
    return [cached(), *(Path(path).read_text() for path in paths), shipped_neighbour.get(), shipped_late.WORD]
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def study(tmp_path, monkeypatch):
    write(tmp_path / "user", {"study/sweep.py": SCRIPT})
    monkeypatch.chdir(tmp_path / "user/study")
    monkeypatch.syspath_prepend(Path.cwd())
    yield Path.cwd()
    for name in ("shipped_neighbour", "shipped_late"):
        sys.modules.pop(name, None)


def on_a_node(work, tmp_path):
    shipment = pickle.dumps(pack(work, tmp_path / "staged"))
    shutil.copytree(tmp_path / "staged", tmp_path / "node")
    shutil.rmtree(tmp_path / "user")
    sys.modules.pop("shipped_neighbour", None)
    os.chdir(tmp_path / "node")
    return pickle.loads(shipment).unpack()


def test_a_script_finds_its_code_and_data_however_it_names_them(study, tmp_path):
    write(
        study,
        {
            "shipped_neighbour.py": "SETTING = 'default'\ndef get(): return SETTING",
            "shipped_late.py": "WORD = 'late'",
            "rows [1].txt": "near",
            "../data/far.txt": "far",
        },
    )
    importlib.invalidate_caches()
    script = str(study / "sweep.py")
    work = Toy(runpy.run_path(script)["compute"], script, (str(study.parent / "data/far.txt"),))
    assert on_a_node(work, tmp_path).compute(0) == ["near", "near", "near", "far", "far", "changed", "late"]


def test_a_name_that_reads_as_a_path_stays_as_it_is(study, tmp_path):
    name = str(study / "sweep.py")
    arrived = on_a_node(Toy(DataSet(print, family=name, factors={"file": name}), name), tmp_path).compute
    assert (arrived.family, arrived.factors) == (name, {"file": name})


def test_secrets_environments_and_results_stay_behind(study, tmp_path):
    private = [
        ".env",
        ".git/config",
        "key.pem",
        "env/pyvenv.cfg",
        "results/a/sweep.json",
        "results/a/cells/x",
    ]
    write(study, dict.fromkeys([*private, "data/x.csv", "../unread.csv"], ""))
    (study / "data/loop").symlink_to(study)
    pack(Toy(str, str(study / "sweep.py")), tmp_path / "staged")
    sent = {file.readlink() for file in (tmp_path / "staged").rglob("*") if file.is_symlink()}
    assert sent == {study / "sweep.py", study / "data/x.csv"}


def test_too_large_a_folder_is_refused_with_its_largest_file(study, tmp_path):
    with (study / "film.mp4").open("wb") as file:
        file.truncate(mirror.MOST_BYTES + 1)
    with pytest.raises(SweepError, match=r"over 500 MB, such as .*film\.mp4"):
        pack(Toy(str, str(study / "sweep.py")), tmp_path / "staged")


def test_a_large_array_is_kept_apart_and_not_copied():
    large, small = np.ones(10**6), np.ones(10)
    shipment = pack(Toy((large, small, large)), None)
    assert len(shipment.pickled) < 10**5
    arrived = shipment.unpack().compute
    assert np.shares_memory(arrived[0], large)
    assert arrived[0] is arrived[2]


def test_what_cannot_travel_is_named():
    with pytest.raises(SweepError, match=r"cannot be sent to workers.*lock"):
        pack(Toy(threading.Lock()), None)


def test_a_node_with_other_code_refuses(study, tmp_path):
    with pytest.raises(SweepError, match="differs from the driver's"):
        replace(pack(Toy(str), tmp_path / "staged"), source="another").unpack()
