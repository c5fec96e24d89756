"""Why a file gives no shape."""

import os

from pipeline.errors import UserError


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
    """Parsers raise every kind of exception at a damaged file."""
    if isinstance(error, UnreadableShape):
        return error
    if isinstance(error, MemoryError):
        return MissingPiece("there is not enough memory to read it")
    if isinstance(error, OSError) and (error.errno or str(error).startswith("AWS Error")):
        return MissingPiece(f"it cannot be opened: {os.strerror(error.errno) if error.errno else error}")
    detail = " ".join(str(error).split())[:160] or type(error).__name__
    return UnreadableShape(f"it is damaged, cut short or not a {suffix} file ({detail})")
