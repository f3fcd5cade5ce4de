import hashlib
import io
import pickle
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from sweeps.datasets import UCI_SETS, corn, corn_split, splits, uci
from sweeps.datasets.public import CORN, PublicFile, fetch, seok_responses
from sweeps.errors import SweepError
from tests.sweeps.datasets.public_files import need

# Complete rows, features, and the first complete row's target, as the files show them.
FACTS = {
    "servo": (167, 12, 0.28125095),
    "auto-mpg": (392, 7, 18),
    "machine-cpu": (209, 6, 198),
    "auto-price": (159, 15, 13950),
    "wisconsin": (194, 32, 31),
    "concrete": (1030, 8, 79.98611),
    "yacht": (308, 6, 0.11),
    "heating": (768, 8, 15.55),
    "cooling": (768, 8, 21.33),
    "airfoil": (1503, 5, 126.201),
    "abalone": (4177, 10, 15),
    "red-wine": (1599, 11, 5),
    "power-plant": (9568, 4, 463.26),
}


@pytest.mark.parametrize("name", UCI_SETS)
def test_each_set_has_its_rows_and_target(name):
    need(UCI_SETS[name].file)
    rows = uci(name).rows
    assert (*rows.X.shape, rows.y[0]) == pytest.approx(FACTS[name])
    assert np.isfinite(rows.X).all()


def test_no_wine_is_tested_on_its_own_copy():
    need(UCI_SETS["red-wine"].file)
    sample = splits(uci("red-wine")).draw(np.random.default_rng, 0)
    assert not set(map(tuple, sample.X)) & set(map(tuple, sample.X_test))


def test_rows_once_read_travel_without_the_file(tmp_path, monkeypatch):
    need(UCI_SETS["servo"].file)
    data = splits(uci("servo"))
    first = data.draw(np.random.default_rng, 0)
    monkeypatch.setenv("SWEEPS_DATA", str(tmp_path))
    assert np.array_equal(pickle.loads(pickle.dumps(data)).draw(np.random.default_rng, 0).X, first.X)


def test_naming_a_set_fetches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPS_DATA", str(tmp_path / "data"))
    splits(uci("abalone"), labels=30)
    assert not (tmp_path / "data").exists()


def test_an_unknown_name_lists_the_known():
    with pytest.raises(SweepError, match=r"'boston'.*servo.*auto-mpg"):
        uci("boston")


def test_responses_follow_the_papers_formulas():
    X = np.random.default_rng(0).uniform(size=(9, 6))
    A = np.where(np.eye(6), 1, 0.8)
    q = np.array([x @ x for x in X])
    s = np.array([x @ np.linalg.solve(A, x) for x in X])
    y1, y2 = np.exp(q / 2 / q.mean()), np.exp(s / 2 / s.mean())
    y3 = (q / q.mean()) ** 3 * np.exp(q / 2 / q.mean())
    assert np.allclose(seok_responses(X).T, [y1, y2, y3, 0.3 * y1 + 0.25 * y2 - 0.7 * y3])


def test_the_first_row_has_its_known_values():
    need(CORN)
    first = [corn(target).rows.y[0] for target in ("y1", "y2", "y3", "y4", "moisture", "starch")]
    assert first == pytest.approx([1.589773, 1.605365, 1.267157, -0.008737, 10.448, 64.838], abs=1e-6)
    assert not np.array_equal(corn("oil", "mp6").rows.X, corn("oil").rows.X)


def test_the_papers_split_has_fresh_noise_on_fixed_rows():
    need(CORN)
    one, two = (corn_split("y1").draw(np.random.default_rng, replication) for replication in (0, 1))
    assert np.array_equal(np.vstack([one.X, two.X_test]), corn("y1").rows.X)
    assert np.array_equal(np.isnan(one.y), np.arange(60) >= 20)
    assert np.std(one.y_test - two.y_test) == pytest.approx(0.15 * 2**0.5, rel=0.4)


CONTENT = b"1,2,3\n" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def zipped(name, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr(name, content)
    return archive.getvalue()


BODIES = {
    "/good": CONTENT,
    "/cut": CONTENT,
    "/wrong": CONTENT + b"4",
    "/good.zip": zipped("folder/rows.csv", CONTENT),
    "/wrong.zip": zipped("rows.csv", b"other"),
    "/empty.zip": zipped("readme", b""),
    "/page.zip": b"<html>moved</html>",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = BODIES.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if self.path == "/cut" else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPS_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        server.file = lambda path: PublicFile(
            "rows.csv", SHA256, f"http://127.0.0.1:{server.server_port}{path}"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("path", ["/good", "/good.zip"])
def test_a_file_is_downloaded_once(server, tmp_path, path):
    assert fetch(server.file(path)).read_bytes() == CONTENT
    assert fetch(server.file(path)) == tmp_path / "rows.csv"
    assert server.requests == 1
    assert [entry.name for entry in tmp_path.iterdir()] == ["rows.csv"]


@pytest.mark.parametrize("path", ["/cut", "/wrong", "/missing", "/wrong.zip", "/empty.zip", "/page.zip"])
def test_a_failed_download_keeps_nothing_and_says_what_to_put_where(server, tmp_path, path):
    with pytest.raises(SweepError) as refusal:
        fetch(server.file(path))
    for part in ("rows.csv", server.file(path).url, str(tmp_path), "SWEEPS_DATA"):
        assert part in str(refusal.value)
    assert ("SHA-256" in str(refusal.value)) == path.startswith("/wrong")
    assert not list(tmp_path.iterdir())
    assert fetch(server.file("/good")).read_bytes() == CONTENT


def test_a_users_own_file_of_that_name_is_never_replaced(server, tmp_path):
    (tmp_path / "rows.csv").write_text("mine")
    with pytest.raises(SweepError, match="not the published file"):
        fetch(server.file("/good"))
    assert (tmp_path / "rows.csv").read_text() == "mine"


def test_without_the_variable_files_go_to_the_users_cache(server, tmp_path, monkeypatch):
    monkeypatch.delenv("SWEEPS_DATA")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = fetch(server.file("/good"))
    assert path.is_relative_to(tmp_path)
    assert path.parent.name == "ssr-sweeps"
