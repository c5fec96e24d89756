"""Why a file gives no shape."""

import errno
import os
from collections.abc import Iterator

from pipeline.errors import UserError

# Failures of a disk or a network share, which no content of a file can cause.
PASSING_ERRNOS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN)


class UnreadableShape(UserError):
    """The file should hold a shape and does not. The message is the cause, without the file's name."""


class NotAShape(UnreadableShape):
    """The file is something else, such as a README or a table of prices."""


class MissingPiece(UnreadableShape):
    """The cause lies outside the file, so the same bytes may be read another time."""


def cut_short(detail: str) -> UnreadableShape:
    return UnreadableShape(f"the file is cut short ({detail}): copy or download it again")


def require_face_count(count: int, limit: int) -> None:
    if count > limit:
        raise UnreadableShape(f"{count:,} faces are over the limit of {limit:,}: raise max_faces")


def require_file_size(size: int, limit_mb: int) -> None:
    if size > limit_mb << 20:
        raise UnreadableShape(f"{size / 2**20:,.1f} MB are over the limit of {limit_mb:,}: raise max_file_mb")


def explain(error: Exception, suffix: str) -> UnreadableShape:
    """Converts a parser's exception, which may be of any kind for a damaged file, to an `UnreadableShape`."""
    # Archive libraries report a failed read as a bad archive, so what led to the error counts too.
    for cause in _chain(error):
        if isinstance(cause, MemoryError):
            return MissingPiece("there is not enough memory to read it")
        if isinstance(cause, OSError) and ("AWS Error" in str(cause) or cause.errno in PASSING_ERRNOS):
            return _cannot_open(cause)
    if isinstance(error, UnreadableShape):
        return error
    if isinstance(error, OSError) and error.errno:
        return _cannot_open(error)
    if isinstance(error, EOFError):
        return cut_short("its data end early")
    detail = " ".join(str(error).split())[:160] or type(error).__name__
    return UnreadableShape(f"it is damaged, or not a {suffix} file ({detail})")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__


def _cannot_open(error: OSError) -> MissingPiece:
    return MissingPiece(f"it cannot be opened: {os.strerror(error.errno) if error.errno else error}")
