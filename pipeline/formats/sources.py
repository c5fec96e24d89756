"""Finds the files below a source, and stamps each so that a rerun can tell what has changed."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from posixpath import basename
from typing import NamedTuple

from pyarrow import fs

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.formats.archives import Allowance, MemberNames, open_zip, printable, zip_members
from pipeline.formats.kinds import Kind, kind_of
from pipeline.formats.readers import open_file, suffix_of, tu
from pipeline.storage import Location

UNLISTED, RUN = -1, -2  # The sizes of a folder that cannot be listed, and of a run.
RUN_MARK = "descriptors.parquet"
# A file's path below the source, its size, and when its content and its status last changed.
Found = tuple[str, int, object, int]


class Entry(NamedTuple):
    """A file, or a member of a zip file: what a task can read by itself."""

    id: str
    path: str  # below the source; empty for the source itself
    member: tuple[int, int] | None  # the stamp of the zip file at `path`, and its index there
    size: int
    stamp: int
    touched: int = 0  # When a local file's status last changed, in ns. Unlike its date, no tool can set that.


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)  # by suffix
    runs: list[str] = field(default_factory=list)  # folders that were passed over


def stamp_of(*facts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest(), signed=True)


def scan(source: Location, settings: PrepareSettings, every_file: bool = False, below: str = "") -> Listing:
    """Lists the files by id. Those that cannot hold shapes are only counted, unless `every_file` is set.

    `below` is the one folder or file of the source to list.
    """
    listing = Listing()
    buffers: dict[PurePosixPath, int] = defaultdict(int)
    for path, size, changed, touched in _without_data_sets(_files_below(source, below)):
        id = printable(path or source.name)
        if size == RUN:
            listing.runs.append(id)
            continue
        found = [Entry(id, path, None, size, stamp_of(id, size, changed), touched)]
        if suffix_of(id) == ".zip" and kind_of(id) is Kind.ARCHIVE:
            found = _zip_entries(source, found[0], settings) or found
        for entry in found:
            if every_file or entry.size == UNLISTED or kind_of(entry.id) is not Kind.OTHER:
                listing.entries.append(entry)
                continue
            suffix = suffix_of(entry.id)
            listing.ignored[suffix] += 1
            if suffix == ".bin":
                for folder in PurePosixPath(entry.id).parents:
                    buffers[folder] ^= entry.stamp
    parts: dict[str | None, int] = defaultdict(int)
    for entry in listing.entries:
        parts[tu.edges_of_part(entry.id)] ^= entry.stamp
    for index, entry in enumerate(listing.entries):
        if entry.id in parts:  # A set of graphs changes with each of its files.
            listing.entries[index] = entry._replace(stamp=entry.stamp ^ parts[entry.id])
        if buffers and suffix_of(entry.id) == ".gltf":  # It changes with the buffers beside and below it.
            listing.entries[index] = entry._replace(
                stamp=entry.stamp ^ buffers[PurePosixPath(entry.id).parent]
            )
    listing.entries.sort(key=lambda entry: entry.id)
    return listing


def _zip_entries(source: Location, archive: Entry, settings: PrepareSettings) -> list[Entry]:
    """Lists each member of a zip file as an entry of its own, so that many tasks can share a large one."""
    try:
        with open_file(source / archive.path if archive.path else source) as stream:
            members = open_zip(stream)
            indices = {id(member): index for index, member in enumerate(members.infolist())}
            files = zip_members(members, Allowance(archive.size, settings), settings)
    except Exception:  # It stays one entry, and is rejected with its cause when that is read.
        return []
    prefix, names, entries = f"{archive.id}/" if archive.path else "", MemberNames(), []
    for file in files:
        name = prefix + names.path(file.filename)
        stamp = stamp_of(name, file.file_size, file.CRC)
        entries.append(Entry(name, archive.path, (archive.stamp, indices[id(file)]), file.file_size, stamp))
    return entries


def _files_below(source: Location, below: str) -> list[Found]:
    if not below:
        return list(_files(source))
    return [(f"{below}/{found[0]}".rstrip("/"), *found[1:]) for found in _files(source / below)]


def _files(source: Location) -> Iterator[Found]:
    if not (os.path.exists(source.path) if source.is_local else source.exists()):
        raise UserError(f"{source} does not exist.")
    if not source.is_local:
        yield from _bucket_files(source)
    elif os.path.isdir(source.path):
        yield from _local_files(source.path, "", (os.path.realpath(source.path),))
    else:
        yield "", *_size_and_times(source.path)


def _without_data_sets(files: list[Found]) -> Iterator[Found]:
    folders = [
        path.removesuffix(dataset_files.MANIFEST)
        for path, *_ in files
        if basename(path) == dataset_files.MANIFEST
    ]
    for file in files:
        if not any(
            file[0].startswith(at) and dataset_files.is_written_here(file[0][len(at) :]) for at in folders
        ):
            yield file


def _size_and_times(path: str) -> tuple[int, int, int]:
    try:
        status = os.stat(path)
    except OSError:  # A broken link, say: it is rejected when it is read.
        return 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _local_files(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[Found]:
    """Lists files, following links except to what is listed anyway. Arrow would stop at the first fault."""
    try:
        with os.scandir(folder) as found:
            is_folder = {
                child.name: os.path.isdir(child) if child.is_symlink() else child.is_dir() for child in found
            }
    except OSError:
        if not prefix:
            raise
        yield prefix.rstrip("/"), UNLISTED, 0, 0
        return
    if prefix and RUN_MARK in is_folder:
        yield prefix.rstrip("/"), RUN, 0, 0
        return
    for name, descend in is_folder.items():
        path = os.path.join(folder, name)
        if not descend:
            yield prefix + name, *_size_and_times(path)
        elif not os.path.islink(path):
            yield from _local_files(path, f"{prefix}{name}/", above)
        else:
            target = os.path.realpath(path)
            if not any(os.path.commonpath([target, seen]) in (target, seen) for seen in above):
                yield from _local_files(path, f"{prefix}{name}/", (*above, target))


def _bucket_files(source: Location) -> Iterator[Found]:
    if (info := source.info()).is_file:
        yield "", info.size, info.mtime_ns, 0
        return
    found = source.filesystem.get_file_info(fs.FileSelector(source.path, recursive=True))
    below = len(source.path) + 1
    runs = tuple(
        file.path.removesuffix(file.base_name)
        for file in found
        if file.base_name == RUN_MARK and "/" in file.path[below:]
    )
    yield from ((folder[below:-1], RUN, 0, 0) for folder in runs)
    for file in found:
        if file.is_file and not file.path.startswith(runs):
            yield file.path[below:], file.size, file.mtime_ns, 0
