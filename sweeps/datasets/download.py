"""Public files: downloaded once, checked on every use, and kept in one folder."""

import os
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from sweeps.errors import SweepError

TIMEOUT = 30


@dataclass(frozen=True)
class PublicFile:
    """`sha256` is that of the file itself, also when `url` is a zip archive that holds it."""

    name: str
    sha256: str
    url: str


def fetch(file: PublicFile) -> Path:
    """The checked file, in the folder that SWEEPS_DATA names or else in the user's cache."""
    import pooch

    folder = Path(os.environ.get("SWEEPS_DATA") or pooch.os_cache("ssr-sweeps")).expanduser().absolute()
    path = folder / file.name
    if not path.exists():
        try:
            _download(file, path)
        except (OSError, zipfile.BadZipFile, SweepError) as error:
            cause = error if isinstance(error, SweepError) else getattr(error, "strerror", None)
            how = "Unzip it from" if file.url.endswith(".zip") else "Get it from"
            raise SweepError(
                f"Could not download {file.name} ({cause or type(error).__name__}).\n"
                f"{how} {file.url} and put it in {folder}, or set SWEEPS_DATA to a folder that holds it."
            ) from error
    # The folder may be the user's own, so a file that differs is never replaced.
    elif pooch.file_hash(str(path)) != file.sha256:
        raise SweepError(
            f"{path} is not the published file: its SHA-256 should be {file.sha256}.\n"
            "Move it away, and it will be downloaded again."
        )
    return path


def _download(file: PublicFile, path: Path) -> None:
    import pooch

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".download-") as scratch:
        received = Path(scratch, file.name)
        pooch.HTTPDownloader(timeout=TIMEOUT)(file.url, str(received), None)
        if file.url.endswith(".zip"):
            received.write_bytes(_member(received, file.name))
        if pooch.file_hash(str(received)) != file.sha256:
            raise SweepError("what arrived has the wrong SHA-256")
        received.replace(path)


def _member(archive: Path, name: str) -> bytes:
    with zipfile.ZipFile(archive) as members:
        for member in members.namelist():
            if Path(member).name == name:
                return members.read(member)
    raise SweepError("the archive does not hold it")
