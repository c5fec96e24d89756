"""Gives every file of an entry an outcome. Archives are walked to their leaves."""

import copy
import io
import os
import posixpath
import zipfile
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, Literal, NamedTuple

from pipeline.config import PrepareSettings
from pipeline.formats import archives
from pipeline.formats.archives import Allowance, MemberNames
from pipeline.formats.kinds import Kind, kind_of
from pipeline.formats.readers import (
    CLOUD_SETS,
    Sibling,
    arrays,
    cad,
    open_file,
    read_bytes,
    siblings_of,
    suffix_of,
    tu,
)
from pipeline.formats.readers.foreign import refuse_unsupported
from pipeline.formats.sources import UNLISTED, Entry
from pipeline.geometry.cleaning import clean
from pipeline.geometry.faults import MissingPiece, NotAShape, UnreadableShape, explain, require_file_size
from pipeline.geometry.types import Geometry
from pipeline.storage import Location

DEEPEST = 3  # Archives within archives.
FETCHED_AHEAD, LARGEST_FETCHED = 16, 8 << 20
LARGEST_SIDECAR = 64 << 20
Summarise = Callable[[Geometry, PrepareSettings], dict[str, Any]]


class Outcome(NamedTuple):
    id: str
    status: Literal["ok", "rejected", "ignored", "opened"]  # "opened": its members have their own
    reason: str | None = None
    facts: dict[str, Any] | None = None
    may_pass: bool = False  # The cause of a rejection is not in the file.


@dataclass
class Walker:
    source: Location
    settings: PrepareSettings
    summarise: Summarise
    settled: Collection[str]  # Ids that have an outcome already.
    begin: Callable[[str | None], None]  # Told of each file as work on it starts; None for one passed over.
    emit: Callable[[Outcome], None]

    def walk(self, entries: Sequence[Entry]) -> None:
        """Reads the entries in order. The last outcome that each entry gives is its own."""
        fetched: dict[int, Future[bytes] | None] = {}
        with ThreadPoolExecutor(FETCHED_AHEAD) as pool:
            for index, entry in enumerate(entries):
                for ahead in range(index + len(fetched), min(index + FETCHED_AHEAD, len(entries))):
                    fetched[ahead] = self._fetch(pool, entries[ahead])
                self._settle(entry.id, partial(self._read_entry, entry, fetched.pop(index)))

    def _file(self, entry: Entry) -> Location:
        return self.source / entry.path if entry.path else self.source

    def _fetch(self, pool: ThreadPoolExecutor, entry: Entry) -> Future[bytes] | None:
        """Starts to fetch an entry ahead, as a request to S3 takes far longer than reading a typical file."""
        if self.source.is_local or entry.member or entry.size > LARGEST_FETCHED:
            return None
        return pool.submit(self._file(entry).read_bytes)

    def _settle(self, id: str, work: Callable[[], Outcome]) -> None:
        if id in self.settled:
            self.begin(None)
            return
        self.begin(id)
        try:
            outcome = work()
        except NotAShape as fault:
            outcome = Outcome(id, "ignored", str(fault))
        except Exception as error:
            cause = explain(error, suffix_of(id))
            outcome = Outcome(id, "rejected", str(cause), may_pass=isinstance(cause, MissingPiece))
        self.emit(outcome)

    def _read_entry(self, entry: Entry, fetched: Future[bytes] | None) -> Outcome:
        file = self._file(entry)
        allowance = Allowance(entry.size, self.settings)
        if entry.member is not None:
            version, index = entry.member
            archive = _open_zip(file, version)
            member = archive.infolist()[index]
            read = partial(archives.read_zip_member, archive, member, self.settings)
            sibling = partial(self._zip_sibling, archive, member.filename)
            allowance = Allowance(member.compress_size, self.settings)
            return self._read(entry.id, entry.size, read, sibling, allowance, 1)
        if entry.size == UNLISTED:
            raise MissingPiece("the folder cannot be listed: check its permissions")

        with io.BytesIO(fetched.result()) if fetched else open_file(file) as stream:
            if kind_of(entry.id) in (Kind.ARCHIVE, Kind.CLOUD_SET):
                return self._open(entry.id, stream, allowance, 0, is_source=not entry.path)
            return self._read(
                entry.id, entry.size, stream.read, siblings_of(file, self.settings), allowance, 0
            )

    def _zip_sibling(self, archive: zipfile.ZipFile, name: str, relative: str) -> bytes:
        return archives.read_zip_member(archive, archive.getinfo(_beside(name, relative)), self.settings)

    def _read(
        self,
        id: str,
        size: int,
        read: Callable[[], bytes],
        sibling: Sibling,
        allowance: Allowance,
        depth: int,
    ) -> Outcome:
        kind, name = kind_of(id), id
        if kind is Kind.OTHER:
            raise NotAShape("not a kind of file that holds shapes")
        if kind is Kind.SIDECAR:
            content = read() if size <= LARGEST_SIDECAR else None
            return Outcome(
                id, "ignored", "it names classes, splits or matching vertices", {"sidecar": content}
            )
        if kind is Kind.GRAPH_PART:
            raise NotAShape(f"it is a part of a set of graphs, which is read from {tu.edges_of_part(id)}")
        refuse_unsupported(suffix_of(id))
        require_file_size(size, self.settings.max_file_mb)
        data = read()
        if kind in (Kind.ARCHIVE, Kind.CLOUD_SET):
            return self._open(id, io.BytesIO(data), allowance, depth)

        def unpacked(content: bytes) -> bytes:
            return archives.decompress(suffix_of(id), io.BytesIO(content), allowance, self.settings)

        def part(relative: str) -> bytes:
            return unpacked(sibling(relative + id[len(name) :])) if name != id else sibling(relative)

        if kind is Kind.COMPRESSED:
            name, data = os.path.splitext(id)[0], unpacked(data)
        if parts := tu.parts_beside(name, part):
            return self._members(id, tu.read_set(data, parts))
        if suffix_of(name) == ".npz" and data.startswith(b"PK"):
            clouds = arrays.members_of_npz(data, self.settings)
            return self._members(id, clouds) if len(clouds) > 1 else self._member(id, clouds[0][2], None)
        if suffix_of(name) not in cad.STEP_SUFFIXES:
            return self._shape(id, read_bytes(name, data, self.settings, sibling))
        uses: list[str] = []

        def noting(relative: str) -> bytes:
            uses.append(_beside(id, relative))
            return sibling(relative)

        return self._shape(id, read_bytes(name, data, self.settings, noting), uses=uses or None)

    def _shape(self, id: str, geometry: Geometry, **facts: object) -> Outcome:
        return Outcome(id, "ok", facts=self.summarise(geometry, self.settings) | facts)

    def _open(
        self, id: str, stream: Any, allowance: Allowance, depth: int, is_source: bool = False
    ) -> Outcome:
        if depth >= DEEPEST:
            raise UnreadableShape(f"it lies within {DEEPEST} archives: unpack the outer ones first")
        if (suffix := suffix_of(id)) in CLOUD_SETS:
            return self._members(id, CLOUD_SETS[suffix](stream, allowance, self.settings))
        self._unpack("" if is_source else f"{id}/", suffix, stream, allowance, depth + 1)
        return Outcome(id, "opened")

    def _members(self, id: str, members: Iterable[tu.Member]) -> Outcome:
        for name, label, load in members:
            self._settle(f"{id}/{name}", partial(self._member, f"{id}/{name}", load, label))
        return Outcome(id, "opened")

    def _member(self, id: str, load: Callable[[], Geometry], label: str | None) -> Outcome:
        return self._shape(id, clean(load()), stated_label=label)

    def _unpack(self, prefix: str, suffix: str, stream: Any, allowance: Allowance, depth: int) -> None:
        # Files that are read together, as glTF and its buffers are, come in any order: all wait for the end.
        held, room = dict[str, bytes](), self.settings.max_file_mb << 20
        unspent, is_empty = copy.copy(allowance), True

        def each_member(budget: Allowance, take: archives.Receiver) -> None:
            names = MemberNames() if prefix else MemberNames(self.source.name)
            stream.seek(0)
            archives.UNPACKERS[suffix](
                stream, budget, self.settings, lambda name, *rest: take(prefix + names.path(name), *rest)
            )

        @cache
        def step_files() -> dict[str, bytes]:
            """Holding every STEP file in case an assembly names it would cost more than a second pass."""
            found, left = dict[str, bytes](), self.settings.max_file_mb << 20

            def keep(id: str, size: int, read: Callable[[], bytes]) -> None:
                nonlocal left
                if suffix_of(id) in cad.STEP_SUFFIXES and (left := left - size) >= 0:
                    with suppress(UnreadableShape):
                        found[id] = read()

            each_member(unspent, keep)
            return found

        def settle(id: str, size: int, read: Callable[[], bytes]) -> None:
            def sibling(relative: str) -> bytes:
                is_part = id in held and suffix_of(relative) in cad.STEP_SUFFIXES
                return (step_files() if is_part else held)[_beside(id, relative)]

            self._settle(id, partial(self._read, id, size, read, sibling, allowance, depth))

        def receive(id: str, size: int, read: Callable[[], bytes]) -> None:
            nonlocal room, is_empty
            read, is_empty = cache(read), False
            if 0 < size <= room and _waits(id, read):
                held[id], room = read(), room - size
            else:
                settle(id, size, read)

        try:
            each_member(allowance, receive)
        finally:
            for id, data in held.items():
                settle(id, len(data), partial(bytes, data))
        if is_empty:
            raise NotAShape("the archive is empty")


def _waits(id: str, read: Callable[[], bytes]) -> bool:
    """Tells whether a member of an archive needs others, or is needed by one."""
    try:
        if suffix_of(id) in cad.STEP_SUFFIXES:
            return cad.may_name_files(read())
        waits = suffix_of(id) in (".gltf", ".bin") or tu.EDGES in id or kind_of(id) is Kind.GRAPH_PART
        return waits and bool(read())
    except Exception:  # Reading it in its turn rejects it alone, with the cause.
        return False


def _beside(name: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))


@lru_cache(maxsize=1)
def _open_zip(file: Location, version: int) -> zipfile.ZipFile:
    """Opens a zip file and keeps it for the next task, as a large directory takes seconds to read."""
    return archives.open_zip(open_file(file))
