import pytest

from sweeps.datasets import download


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """No test may reach a real address, even when a file that it expects is missing."""
    original = download._download

    def guarded(file, path):
        assert file.url.startswith("http://127.0.0.1:"), f"a test tried to download {file.url}"
        original(file, path)

    monkeypatch.setattr(download, "_download", guarded)
