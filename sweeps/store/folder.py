"""Files in a local folder or under an S3 prefix, by their names within it.

On S3, every request stays within the prefix, so keys that are limited to it will do.
"""

import errno
import os
import posixpath
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from sweeps.errors import SweepError

Location = str | os.PathLike[str]

_ERRORS = {403: errno.EACCES, 404: errno.ENOENT, 409: errno.EEXIST, 412: errno.EEXIST, 501: errno.ENOTSUP}


class Folder:
    """An `impatient` one gives up on S3 within seconds. It is for a worker, which may have no access."""

    def __init__(self, location: Location, impatient: bool = False) -> None:
        text = os.fspath(location)
        self.is_local, self._impatient = "://" not in text, impatient
        if self.is_local:
            self.location = self.root = Path(text).expanduser().resolve().as_posix()
        elif re.match(r"s3://[\w.-]+(/|$)", text):
            self.location = text.rstrip("/")
            self.root = self.location.removeprefix("s3://")
        else:
            # The text may hold a key, so it is not repeated. As a location, it would go to every worker.
            raise SweepError(
                f"Cannot keep results at that {text.partition('://')[0]}:// address. Give a folder, or "
                "s3://bucket/path, with any keys in the environment and not in the address."
            )

    @cached_property
    def filesystem(self) -> fs.FileSystem:
        """For reading parts of Parquet files."""
        if self.is_local:
            return fs.LocalFileSystem()
        # Given no region, Arrow would ask Amazon about the bucket, even with an endpoint of one's own.
        headers = self._list("", MaxKeys=1)["ResponseMetadata"]["HTTPHeaders"]
        region, endpoint = self._client.meta.region_name, self._client.meta.endpoint_url
        return fs.S3FileSystem(
            region=headers.get("x-amz-bucket-region") or region,
            endpoint_override=None if endpoint.endswith(".amazonaws.com") else endpoint,
        )

    def check(self) -> None:
        """Refuse a place that cannot become a folder."""
        if self.is_local and os.path.isfile(self.root):
            raise SweepError(f"{self.location} is a file. Give a folder for the results.")
        try:
            if not self.is_local:
                self._list("", MaxKeys=1)
        except FileNotFoundError:
            raise SweepError(f"There is no bucket named {self._bucket}. Create it first.") from None

    def path(self, name: str) -> str:
        """The path of a file, as `filesystem` knows it."""
        return f"{self.root}/{name}"

    def describe(self, name: str) -> str:
        """The path of a file, as the user knows it."""
        return f"{self.location}/{name}"

    def exists(self, name: str) -> bool:
        if self.is_local:
            return os.path.exists(self.path(name))
        found = self._list(name)
        files = [file["Key"] for file in found.get("Contents", ())]
        return self._key(name) in files or {"Prefix": self._key(f"{name}/")} in found.get(
            "CommonPrefixes", ()
        )

    def names(self, directory: str) -> list[str]:
        """The files in a directory, in order."""
        if self.is_local:
            found = self.filesystem.get_file_info(fs.FileSelector(self.path(directory), allow_not_found=True))
            return sorted(f"{directory}/{file.base_name}" for file in found if file.is_file)
        pages = [self._list(f"{directory}/")]
        while token := pages[-1].get("NextContinuationToken"):
            pages.append(self._list(f"{directory}/", ContinuationToken=token))
        names = (posixpath.basename(file["Key"]) for page in pages for file in page.get("Contents", ()))
        return sorted(f"{directory}/{name}" for name in names if name)

    def read(self, name: str) -> bytes | None:
        return self.read_with_version(name)[0]

    def read_with_version(self, name: str) -> tuple[bytes | None, Any]:
        """The version is for `replace`. Both are None if there is no such file."""
        try:
            if self.is_local:
                return (content := Path(self.path(name)).read_bytes()), content
            reply = self._request("get_object", Key=self._key(name))
            return reply["Body"], reply["ETag"]
        except FileNotFoundError, NotADirectoryError:
            return None, None
        except PermissionError:
            # To keys that may not list the whole bucket, S3 denies a missing file.
            if self.is_local or self.exists(name):
                raise
            return None, None

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        """Write a file through to the disk. On a disk, a reader may see it half written."""
        if not self.is_local:
            self._request("put_object", Key=self._key(name), Body=bytes(content))
            return
        os.makedirs(posixpath.dirname(self.path(name)), exist_ok=True)
        with open(self.path(name), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def replace(self, name: str, content: bytes, version: Any) -> bool:
        """Write a file only if it is still at `version`, and say whether it was.

        That is one step on S3, and for a new file on a disk. Elsewhere, read the file back after a pause.
        """
        try:
            if self.is_local:
                with open(self.path(name), "x+b" if version is None else "r+b") as file:
                    if file.read() != (version or b""):
                        return False
                    file.seek(0)
                    file.write(content)
                    file.truncate()
                return True
            condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": version}
            self._request("put_object", Key=self._key(name), Body=content, **condition)
        except FileExistsError, FileNotFoundError:
            return False
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            self.write(name, content)
        return True

    def move(self, source: str, target: str) -> None:
        """Put `source` in place of `target`, which a reader sees either whole and old, or whole and new."""
        if self.is_local:
            os.makedirs(posixpath.dirname(self.path(target)), exist_ok=True)
            os.replace(self.path(source), self.path(target))
        else:
            origin = {"Bucket": self._bucket, "Key": self._key(source)}
            self._request("copy_object", Key=self._key(target), CopySource=origin)
            self.delete(source)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            if self.is_local:
                os.remove(self.path(name))
            else:
                self._request("delete_object", Key=self._key(name))

    @property
    def _bucket(self) -> str:
        return self.root.partition("/")[0]

    def _key(self, name: str) -> str:
        return self.path(name).partition("/")[2]

    def _list(self, start: str, **options: Any) -> Any:
        return self._request("list_objects_v2", Prefix=self._key(start), Delimiter="/", **options)

    def _request(self, action: str, **options: Any) -> Any:
        """Failures are raised as a disk's would be."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            reply = getattr(self._client, action)(Bucket=self._bucket, **options)
            return reply | {"Body": reply["Body"].read()} if "Body" in reply else reply
        except ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise OSError(_ERRORS.get(status, errno.EIO), str(error), self.location) from None
        except BotoCoreError as error:
            raise OSError(errno.EIO, str(error), self.location) from None

    @cached_property
    def _client(self) -> Any:
        """Arrow's client has no conditional writes, and does not survive a fork. This one is slow to import."""
        import botocore.config
        import botocore.session

        session = botocore.session.Session()
        options: dict[str, Any] = {"retries": {"mode": "standard", "total_max_attempts": 5}}
        if self._impatient:
            options = {"connect_timeout": 2, "read_timeout": 10, "retries": {"total_max_attempts": 1}}
        elif session.get_credentials() is None:
            options["signature_version"] = botocore.UNSIGNED
        # Servers other than Amazon's may not know its newer checksums.
        config = botocore.config.Config(
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            **options,
        )
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
        return session.create_client("s3", region, config=config)
