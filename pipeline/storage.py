"""Files on a local disk or in S3, behind one small type. Every write is atomic."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
from pyarrow import fs

from pipeline.errors import UserError

S3 = "s3://"
PARTIAL_SUFFIX = ".partial"


class DamagedFile(UserError, ValueError):
    """A file that shapecluster wrote no longer holds what it wrote."""


@cache
def _s3() -> fs.FileSystem:
    # pyarrow finds credentials and region as the AWS tools do, but not their endpoint.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(endpoint_override=endpoint or None)


@dataclass(frozen=True)
class Location:
    """An absolute local path or an `s3://` URI."""

    uri: str

    @classmethod
    def of(cls, place: str | os.PathLike[str] | Location) -> Location:
        """Paths become absolute here, because Ray's workers have another working directory."""
        if isinstance(place, Location):
            return place
        text = os.fspath(place)
        if text.startswith(S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise UserError(f"{text}: only local paths and s3:// are supported.")
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.uri.rstrip('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(S3)

    @property
    def filesystem(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.is_local else _s3()

    @property
    def path(self) -> str:
        """The path as `filesystem` takes it."""
        return self.uri.removeprefix(S3)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.uri.rpartition("/")[0] or "/")

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def names(self) -> list[str]:
        """What this folder holds directly; nothing if it is missing."""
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

    @contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """A stream whose content appears under this name only once it is whole."""
        # The leading dot keeps pyarrow from reading a leftover as part of a data set.
        partial = self.parent / f".{self.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}"
        if self.is_local:
            os.makedirs(self.parent.path, exist_ok=True)
        try:
            with self.filesystem.open_output_stream(partial.path, compression=None) as stream:
                yield stream
            self.filesystem.move(partial.path, self.path)
        except BaseException:
            partial.delete()
            raise

    def write_bytes(self, data: bytes) -> None:
        with self.writing() as stream:
            stream.write(data)

    def write_json(self, value: Any) -> None:
        self.write_bytes(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")

    def delete(self) -> None:
        """Remove this file, if it is there."""
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def delete_folder(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)
