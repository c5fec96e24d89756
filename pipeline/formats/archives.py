"""Reads an archive's members into memory, in one pass. Nothing is written to the disk."""

import bz2
import copy
import gzip
import lzma
import os
import posixpath
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pipeline.config import PrepareSettings
from pipeline.geometry.faults import UnreadableShape, cut_short

# Takes a member's name, its size and a way to read it, which works only during the call.
Receiver = Callable[[str, int, Callable[[], bytes]], None]
ALWAYS_ALLOWED = 16 << 20  # Small archives of regular text shrink a great deal.
UTF8, DEFLATE64 = 1 << 11, 9  # A flag and a method of compression in zip files.


class Allowance:
    """The bytes that an archive, with all the archives in it, may still unpack to."""

    def __init__(self, packed: int, settings: PrepareSettings):
        self.left = max(packed * settings.max_expansion, ALWAYS_ALLOWED)
        self._times = settings.max_expansion

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise UnreadableShape(f"it unpacks to over {self._times} times its size: raise max_expansion")


def is_bomb(member: zipfile.ZipInfo, settings: PrepareSettings) -> bool:
    return member.file_size > Allowance(member.compress_size, settings).left


def open_zip(stream: Any) -> zipfile.ZipFile:
    """Opens a zip file, and decodes each member's name as its author saw it."""
    try:
        archive = zipfile.ZipFile(stream)
    except zipfile.BadZipFile:
        stream.seek(0)
        if stream.read(4) == b"PK\3\4" and not zipfile.is_zipfile(stream):
            raise cut_short("the list of its members is missing") from None
        raise
    for member in archive.infolist():
        # macOS writes UTF-8 without the flag that says so, and Windows PowerShell writes backslashes.
        with suppress(UnicodeError):
            member.filename = member.filename.encode("utf-8" if member.flag_bits & UTF8 else "cp437").decode()
        member.filename = member.filename.replace("\\", "/")
    archive.NameToInfo = {posixpath.normpath(member.filename): member for member in archive.infolist()}
    return archive


def zip_members(
    archive: zipfile.ZipFile, allowance: Allowance, settings: PrepareSettings
) -> list[zipfile.ZipInfo]:
    """Lists the members to read. One that expands too far is refused when it is read, and costs no other."""
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    allowance.spend(sum(member.file_size for member in members if not is_bomb(member, settings)))
    return members


def read_zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, settings: PrepareSettings) -> bytes:
    if member.flag_bits & 1:
        raise _locked()
    if stat.S_ISLNK(member.external_attr >> 16):
        raise _link()
    Allowance(member.compress_size, settings).spend(member.file_size)
    if member.compress_type == DEFLATE64:
        return _read_deflate64(archive, member)
    try:
        with archive.open(member) as stream:
            return stream.read(member.file_size + 1)
    except NotImplementedError:
        raise UnreadableShape("its compression method is not supported: unpack the archive first") from None


def _read_deflate64(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unpacks Deflate64, which Windows Explorer uses for large archives and `zipfile` cannot read."""
    from inflate64 import Inflater

    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC  # It is that of the unpacked bytes.
    content, inflater = bytearray(), Inflater()
    with archive.open(packed) as stream:
        while len(content) <= member.file_size and (chunk := stream.read(4096)):
            content += inflater.inflate(chunk)
    if zlib.crc32(content) != member.CRC:
        raise UnreadableShape("it is damaged (its checksum is wrong): copy or download the archive again")
    return bytes(content)


def _link() -> UnreadableShape:
    return UnreadableShape("it is a link, and links in archives are not followed")


def _locked() -> UnreadableShape:
    return UnreadableShape("the archive has a password: unpack it first")


def _unpack_zip(stream: Any, allowance: Allowance, settings: PrepareSettings, receive: Receiver) -> None:
    with open_zip(stream) as archive:
        for member in zip_members(archive, allowance, settings):
            receive(member.filename, member.file_size, partial(read_zip_member, archive, member, settings))


def _unpack_tar(stream: Any, allowance: Allowance, settings: PrepareSettings, receive: Receiver) -> None:
    class Header(tarfile.TarInfo):
        @classmethod
        def frombuf(cls, buf: Any, encoding: str, errors: str) -> Any:
            if len(buf) < tarfile.BLOCKSIZE:  # tarfile would take this for the end.
                raise UnreadableShape("the archive is cut short: copy or download it again")
            header = super().frombuf(buf, encoding, errors)
            allowance.spend(header.size + tarfile.BLOCKSIZE)
            return header

    def read(member: tarfile.TarInfo) -> bytes:
        if not member.isfile() or (content := archive.extractfile(member)) is None:
            raise _link()
        return content.read()

    with tarfile.open(fileobj=stream, mode="r:*", tarinfo=Header) as archive:
        for member in archive:
            if not member.isdir():
                receive(member.name, member.size, partial(read, member))


def _unpack_7z(stream: Any, allowance: Allowance, settings: PrepareSettings, receive: Receiver) -> None:
    import py7zr
    from py7zr.io import Py7zBytesIO, WriterFactory

    class Members(WriterFactory):
        """Hands a member on when the next begins, by which time its checksum has passed."""

        current: Py7zBytesIO | None = None

        def create(self, filename: str) -> Py7zBytesIO:
            self.hand_on()
            self.current = Py7zBytesIO(filename, (settings.max_file_mb << 20) + 1)
            return self.current

        def hand_on(self) -> None:
            if member := self.current:
                member.seek(0)
                receive(member.filename, member.size(), refuse if member.filename in links else member.read)

    def refuse() -> bytes:
        raise _link()

    start, size = stream.read(32), stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if start.startswith(b"7z") and size < 32 + sum(struct.unpack("<12xQQ4x", start.ljust(32, b"\0"))):
        raise cut_short("the list of its members is missing")
    try:
        with py7zr.SevenZipFile(stream) as archive:
            allowance.spend(sum(member.uncompressed for member in archive.files))
            members, links = Members(), {member.filename for member in archive.files if member.is_symlink}
            archive.extractall(factory=members)
            members.hand_on()
    except py7zr.PasswordRequired:
        raise _locked() from None


UNPACKERS = {
    ".7z": _unpack_7z,
    ".zip": _unpack_zip,
    **dict.fromkeys((".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"), _unpack_tar),
}
# A single compressed file, such as part.stl.gz.
DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def decompress(suffix: str, stream: Any, allowance: Allowance, settings: PrepareSettings) -> bytes:
    chunks: list[bytes] = []
    with DECOMPRESSORS[suffix](stream) as content:
        while len(chunks) <= settings.max_file_mb and (chunk := content.read(1 << 20)):
            allowance.spend(len(chunk))
            chunks.append(chunk)
    return b"".join(chunks)


class MemberNames:
    """Gives each member a path of its own that stays below the archive."""

    def __init__(self, *taken: str):
        self._taken = dict.fromkeys(taken, 1)

    def path(self, name: str) -> str:
        parts = [
            part for part in printable(name).replace("\\", "/").split("/") if part not in ("", ".", "..")
        ]
        path = "/".join(parts) or "unnamed"
        self._taken[path] = count = self._taken.get(path, 0) + 1
        return path if count == 1 else self.path(f"~{count}/{path}")


def printable(name: str) -> str:
    """Writes the bytes of a name that are not UTF-8 as %XX."""
    if name.isascii():
        return name
    return "".join(f"%{ord(c) - 0xDC00:02X}" if "\udc80" <= c <= "\udcff" else c for c in name)
