"""Files on a local disk or in S3, behind one small type. Every write is atomic."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import pyarrow as pa
from pyarrow import fs

from pipeline.errors import UserError

S3 = "s3://"
PARTIAL_SUFFIX = ".partial"
# The pauses between attempts double from 50 ms, so these ride out about 100 seconds of errors.
S3_ATTEMPTS = 12


class DamagedFile(UserError, ValueError):
    """A file that shapecluster wrote no longer holds what it wrote."""


@cache
def _s3(bucket: str) -> fs.FileSystem:
    # pyarrow finds credentials as the AWS tools do, but neither their endpoint nor a bucket's own region.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    connect = partial(
        fs.S3FileSystem,
        endpoint_override=endpoint or None,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(int(os.environ.get("AWS_MAX_ATTEMPTS", S3_ATTEMPTS))),
        allow_delayed_open=True,  # A small file then takes one request, not three.
    )
    configured = connect()
    try:
        configured.get_file_info(bucket)
    except OSError as error:
        # `resolve_s3_region` would ask AWS's global endpoint, which a private network may not reach.
        if elsewhere := re.search(r"bucket is located in '([\w-]+)'", str(error)):
            return connect(region=elsewhere[1])
    return configured


@dataclass(frozen=True)
class Location:
    """An absolute local path or an `s3://` URI."""

    uri: str
    # Called before each change here or below, in any process that is sent this location. It may raise.
    fence: Callable[[], None] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, path: str | os.PathLike[str] | Location) -> Location:
        """Makes a local path absolute, because Ray's workers have another working directory."""
        if isinstance(path, Location):
            return path
        text = os.fspath(path)
        if text.startswith(S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise UserError(f"{text}: only local paths and s3:// are supported.")
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Location:
        return replace(self, uri=f"{self.uri.rstrip('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(S3)

    @property
    def filesystem(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.is_local else _s3(self.path.partition("/")[0])

    @property
    def path(self) -> str:
        """The path as `filesystem` takes it."""
        return self.uri.removeprefix(S3)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return replace(self, uri=self.uri.rpartition("/")[0] or "/")

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def names(self) -> list[str]:
        """Lists what this folder holds directly. A missing folder holds nothing."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in found)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_json(self) -> Any:
        try:
            return json.loads(self.read_bytes())
        except ValueError as error:
            raise DamagedFile(f"{self} is damaged: {error}") from None

    def read_record(self) -> dict[str, Any]:
        """Reads a JSON file that must hold an object."""
        if not isinstance(stored := self.read_json(), dict):
            raise DamagedFile(f"{self} is damaged: it holds no JSON object.")
        return stored

    @contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """Yields a stream whose content appears under this name only once it is whole."""
        # The leading dot keeps pyarrow from reading a leftover as part of a data set.
        draft = Location(self.parent.uri) / f".{self.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}"
        if self.is_local:
            os.makedirs(self.parent.path, exist_ok=True)
        try:
            with self.filesystem.open_output_stream(draft.path, compression=None) as stream:
                yield stream
            draft.move_to(self)
        except BaseException:
            draft.delete()
            raise

    def write_bytes(self, data: bytes) -> None:
        with self.writing() as stream:
            stream.write(data)

    def post(self, data: bytes) -> None:
        """Replaces a short-lived notice. In S3 that is one request, but an interrupt may leave it empty."""
        if self.is_local:
            self.write_bytes(data)
            return
        self._check_fence()
        with self.filesystem.open_output_stream(self.path, compression=None) as stream:
            stream.write(data)

    def write_json(self, value: Any) -> None:
        self.write_bytes(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")

    def move_to(self, target: Location) -> None:
        """Replaces `target` with this file, in one step."""
        target._check_fence()
        self.filesystem.move(self.path, target.path)

    def delete(self) -> None:
        """Removes this file, if it is there."""
        self._check_fence()
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def delete_folder(self) -> None:
        self._check_fence()
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    def _check_fence(self) -> None:
        if self.fence:
            self.fence()


PathLike = str | os.PathLike[str] | Location
