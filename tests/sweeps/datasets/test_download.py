import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sweeps.datasets.download import PublicFile, fetch
from sweeps.errors import SweepError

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
