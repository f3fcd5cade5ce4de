"""What a node receives. The tests pack a sweep, remove the user's files, and unpack it in a copy."""

import importlib
import pickle
import runpy
import shutil
import sys
import threading
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sklearn

from sweeps import DataSet
from sweeps.errors import SweepError
from sweeps.run import files
from sweeps.run.packing import pack
from tests.sweeps.run.executors.toys import Span, Toy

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


def write(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def study(tmp_path, monkeypatch):
    write(tmp_path / "user", {"study/sweep.py": SCRIPT})
    monkeypatch.chdir(tmp_path / "user/study")
    monkeypatch.syspath_prepend(Path.cwd())
    yield Path.cwd()
    forget_modules()


def forget_modules():
    for name in [name for name in sys.modules if name.startswith("shipped_")]:
        del sys.modules[name]


def on_a_node(work, tmp_path):
    package = pickle.dumps(pack(work, files.stage(work.script, work.files, tmp_path / "staged")))
    archive = files.archive(tmp_path / "staged")
    shutil.rmtree(tmp_path / "user")
    forget_modules()
    return pickle.loads(package).unpack(files.extract(lambda: archive, tmp_path / "node"))


def work_of(study, script, modules):
    write(study, {"sweep.py": script, **modules})
    importlib.invalidate_caches()
    return Toy(runpy.run_path(str(study / "sweep.py"))["compute"], str(study / "sweep.py"))


@pytest.mark.parametrize(
    "lookup",
    [
        "import shipped_config as c; return c.K",
        "from shipped_config import K; return K",
        "return importlib.import_module('shipped_config').K",
        "return sys.modules['shipped_config'].get()",
        "import shipped_late; return shipped_late.get()",
        "import shipped_package.settings; return shipped_package.settings.K",
        "return relative()",
        "import shipped_locked; return shipped_locked.get()",
        "shipped_config.K = 1; shipped_config.add(2); return shipped_config.K",
    ],
)
def test_what_the_script_set_in_a_module_holds_however_it_is_looked_up(study, tmp_path, lookup):
    script = f"""
import importlib, sys, shipped_config, shipped_locked, shipped_package.settings
from shipped_package.reader import relative
shipped_config.K = shipped_locked.K = shipped_package.settings.K = 3
def compute(cell):
    {lookup}
"""
    modules = {
        "shipped_config.py": "K = 0\ndef get(): return K\ndef add(n):\n global K\n K += n",
        "shipped_late.py": "from shipped_config import K\ndef get(): return K",
        "shipped_locked.py": "import threading\nK, LOCK = 0, threading.Lock()\ndef get():\n with LOCK: return K",
        "shipped_package/settings.py": "K = 0",
        "shipped_package/reader.py": "def relative():\n from . import settings\n return settings.K",
    }
    assert on_a_node(work_of(study, script, modules), tmp_path).run(Span(range(1))) == [(0, 3)]


def test_the_drivers_settings_of_its_libraries_hold(study):
    def compute(cell):
        with pytest.raises(FloatingPointError):
            np.log(np.zeros(1))
        with pytest.raises(UserWarning):
            warnings.warn("Did not converge.", stacklevel=1)
        return sklearn.get_config()["transform_output"]

    with (
        sklearn.config_context(transform_output="pandas"),
        np.errstate(divide="raise"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("error", "Did not converge")
        package = pack(Toy(compute), None)
    assert package.unpack(None).run(Span(range(1))) == [(0, "pandas")]


def test_keys_that_the_trials_do_not_use_stay_behind(study, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "open sesame")
    script = "import shipped_keys, shipped_helper\nfrom os import environ\n"
    script += "def compute(cell): return shipped_helper.f(), environ.get('HOME')"
    modules = {
        "shipped_keys.py": "import os\nKEY = os.environ['SOME_KEY']",
        "shipped_helper.py": "from os import environ\ndef f(): return {}.keys()",
    }
    assert b"sesame" not in pack(work_of(study, script, modules), None).pickled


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
    assert on_a_node(work, tmp_path).work.compute(0) == [
        "near",
        "near",
        "near",
        "far",
        "far",
        "changed",
        "late",
    ]


def test_a_name_that_reads_as_a_path_stays_as_it_is(study, tmp_path):
    name = str(study / "sweep.py")
    arrived = on_a_node(Toy(DataSet(print, family=name, factors={"file": name}), name), tmp_path).work.compute
    assert (arrived.family, arrived.factors) == (name, {"file": name})


def test_secrets_environments_and_results_stay_behind(study, tmp_path, monkeypatch):
    private = [
        ".env",
        ".git/config",
        "key.pem",
        "env/pyvenv.cfg",
        "results/a/sweep.json",
        "results/a/cells/x",
    ]
    write(study, dict.fromkeys([*private, "data/x.csv", "../unread.csv"], ""))
    keys = ["../.aws/credentials", "../.netrc", "../cloud.json", "../.cache/hub/token", ".env"]
    write(study, dict.fromkeys([*keys, "../.cache/rows.csv"], ""))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(study.parent / "cloud.json"))
    opened = [*keys, "../.cache/rows.csv"]
    (study / "data/loop").symlink_to(study)
    files.stage(str(study / "sweep.py"), opened, tmp_path / "staged")
    sent = {file.readlink() for file in (tmp_path / "staged").rglob("*") if file.is_symlink()}
    assert sent == {study / "sweep.py", study / "data/x.csv", study.parent / ".cache/rows.csv"}


def test_too_large_a_folder_is_refused_with_its_largest_file(study, tmp_path):
    with (study / "film.mp4").open("wb") as file:
        file.truncate(files.MOST_BYTES + 1)
    with pytest.raises(SweepError, match=r"over 500 MB, such as .*film\.mp4"):
        files.stage(str(study / "sweep.py"), (), tmp_path / "staged")


def test_a_large_array_is_kept_apart_and_not_copied():
    large, small = np.ones(10**6), np.ones(10)
    package = pack(Toy((large, small, large)), None)
    assert len(package.pickled) < 10**5
    arrived = package.unpack(None).work.compute
    assert np.shares_memory(arrived[0], large)
    assert arrived[0] is arrived[2]


def test_what_cannot_travel_is_named():
    with pytest.raises(SweepError, match=r"cannot be sent to workers.*lock"):
        pack(Toy(threading.Lock()), None)


def test_a_node_with_other_code_refuses():
    with pytest.raises(SweepError, match="differs from the driver's"):
        replace(pack(Toy(str), None), source="another").unpack(None)
