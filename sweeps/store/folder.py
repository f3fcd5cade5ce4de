"""Files in a local folder or under an S3 prefix, by their names within it."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from sweeps.errors import SweepError

Location = str | os.PathLike[str]


class Folder:
    def __init__(self, location: Location) -> None:
        text = os.fspath(location)
        self.is_local = "://" not in text
        if self.is_local:
            self.filesystem = fs.LocalFileSystem()
            self.location = self.root = Path(text).expanduser().resolve().as_posix()
        elif text.startswith("s3://"):
            self.location = text.rstrip("/")
            self.root = self.location.removeprefix("s3://")
            # Given no region, Arrow would ask Amazon for the bucket's, even with an endpoint of one's own.
            region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
            endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
            if not region:
                region = "us-east-1" if endpoint else fs.resolve_s3_region(self.root.partition("/")[0])
            self.filesystem = fs.S3FileSystem(
                region=region, endpoint_override=endpoint, allow_delayed_open=True
            )
        else:
            raise SweepError(f"Cannot keep results at {text}. Give a folder, or s3://bucket/path.")

    def check(self) -> None:
        """Refuse a place that cannot become a folder."""
        bucket = self.root.partition("/")[0]
        if self.is_local and os.path.isfile(self.root):
            raise SweepError(f"{self.location} is a file. Give a folder for the results.")
        if not self.is_local and self.filesystem.get_file_info(bucket).type == fs.FileType.NotFound:
            raise SweepError(f"There is no bucket named {bucket}. Create it first.")

    def path(self, name: str) -> str:
        """The path of a file, as `filesystem` knows it."""
        return f"{self.root}/{name}"

    def describe(self, name: str) -> str:
        """The path of a file, as the user knows it."""
        return f"{self.location}/{name}"

    def exists(self, name: str) -> bool:
        return self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def names(self, directory: str) -> list[str]:
        """The files in a directory, in order."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path(directory), allow_not_found=True))
        return sorted(f"{directory}/{file.base_name}" for file in found if file.is_file)

    def read(self, name: str) -> bytes | None:
        try:
            with self.filesystem.open_input_stream(self.path(name), compression=None) as stream:
                return stream.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        """Write a file through to the disk. Not atomic: see `Transaction`."""
        self._make_parent(name)
        if self.is_local:
            with open(self.path(name), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        else:
            with self.filesystem.open_output_stream(self.path(name), compression=None) as stream:
                stream.write(content)

    def move(self, source: str, target: str) -> None:
        """Put `source` in place of `target`, which a reader sees either whole and old, or whole and new."""
        self._make_parent(target)
        self.filesystem.move(self.path(source), self.path(target))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def _make_parent(self, name: str) -> None:
        if self.is_local:
            os.makedirs(posixpath.dirname(self.path(name)), exist_ok=True)
