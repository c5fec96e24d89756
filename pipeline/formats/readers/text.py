"""Splits text into words with NumPy and turns them into numbers with Arrow. Every text format uses it."""

import codecs
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline.geometry.faults import UnreadableShape, cut_short

BLOCK_BYTES = 1 << 18  # Keeps the work in the cache, and memory near the size of the result.
NEWLINE, SPACE = 10, 32
_COMMENT = re.compile(rb"#[^\n]*")
_WINDOWS_NAN_MARK = re.compile(rb"#(?:QNAN|SNAN|IND|INF)")  # Far quicker to look for than the whole word.
_WINDOWS_NAN = re.compile(rb"1[.,]" + _WINDOWS_NAN_MARK.pattern + rb"\w*")
# A line that starts with a letter that no number starts with.
_FOOTER = re.compile(rb"\n[ \t]*[a-hj-mo-z]", re.I)


def plain(data: bytes) -> bytes:
    """Returns the text without a byte-order mark, with one byte a digit and a line feed ending each line."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0\x1a")
    return data.replace(b"\r", b"\n") if b"\r" in data else data


def without_comments(text: bytes) -> bytes:
    if b"#" not in text:
        return text
    if _WINDOWS_NAN_MARK.search(text):
        text = _WINDOWS_NAN.sub(b"nan", text)
    return _COMMENT.sub(b"", text)


def blocks(text: bytes, start: int = 0) -> Iterator[bytes]:
    """Yields blocks of whole lines, without their comments and with points for decimal commas."""
    while start < len(text):
        end = text.find(b"\n", start + BLOCK_BYTES) + 1 or len(text)
        yield without_comments(text[start:end]).replace(b",", b".")
        start = end


class Words:
    """Where a block's words start and end, and which of them begin a line."""

    def __init__(self, block: bytes, suffix_mark: bytes | None = None):
        """What follows `suffix_mark` in a word is left out."""
        self.block = b"\n" + block + b"\n"
        self.bytes = np.frombuffer(self.block, np.uint8)
        is_gap = self.bytes <= SPACE
        if suffix_mark:
            is_gap |= self.bytes == ord(suffix_mark)
        gaps = np.flatnonzero(is_gap)
        kinds = self.bytes.take(gaps[:-1])
        before_word = gaps[1:] - gaps[:-1] > 1
        if suffix_mark:
            before_word &= kinds != ord(suffix_mark)
        kept = np.flatnonzero(before_word)
        self.starts, self.ends = gaps.take(kept) + 1, gaps[1:].take(kept)
        line = np.cumsum(kinds == NEWLINE, dtype=np.int32).take(kept)
        bounds = np.flatnonzero(np.concatenate([[True], line[1:] != line[:-1], [len(line) > 0]]))
        self.firsts = bounds[:-1]  # The first word of each line that has one.
        self.counts = bounds[1:] - bounds[:-1]

    def lines_starting(self, keyword: bytes) -> np.ndarray:
        """Finds the lines whose first word is this lower-case keyword, in either case."""
        return self._among(self.starts.take(self.firsts), self.ends.take(self.firsts), keyword)

    def places_of(self, keyword: bytes) -> np.ndarray:
        return self._among(self.starts, self.ends, keyword)

    def _among(self, starts: np.ndarray, ends: np.ndarray, keyword: bytes) -> np.ndarray:
        found = np.flatnonzero(ends - starts == len(keyword))
        for offset, letter in enumerate(keyword):
            found = found[self.bytes.take(starts.take(found) + offset) | 32 == letter]
        return found

    def numbers(self, words: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Parses the words at these indices, which must be in ascending order."""
        starts = self.starts[words]
        if len(starts) == 0:
            return np.empty(0)
        # Words and the stretches between them alternate as Arrow strings; the stretches are null.
        offsets = np.empty(2 * len(starts), np.int32)
        offsets[0::2], offsets[1::2] = starts, self.ends[words]
        buffers = [b"\x55" * (len(offsets) // 8 + 1), offsets, self.block]
        strings = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [pa.py_buffer(b) for b in buffers])
        try:
            values = strings.cast(pa.float64())
        except (pa.ArrowInvalid, UnicodeDecodeError) as error:
            word = re.search(r"'(.{0,40})", str(error).partition(" as a scalar")[0].removesuffix("'"))
            raise UnreadableShape(f"{word[1] if word else '?'!r} stands where a number should") from None
        return np.frombuffer(values.buffers()[1], np.float64, len(strings))[::2]

    def triples(self, lines: np.ndarray) -> np.ndarray:
        """Parses the three numbers after the keyword of each of these lines."""
        if len(short := lines[self.counts.take(lines) < 4]):
            is_end = short[0] == len(self.counts) - 1 and not self.block.endswith(b"\n\n")
            raise ragged("a vertex has fewer than three coordinates", is_end)
        return self.numbers(columns(self.firsts.take(lines) + 1, 3).ravel()).reshape(-1, 3)


def columns(firsts: np.ndarray, count: int) -> np.ndarray:
    """Returns each of `firsts` and the indices that follow it, as (n, count)."""
    table = np.empty((len(firsts), count), firsts.dtype)
    for column in range(count):  # Broadcasting over so short an axis is slower.
        np.add(firsts, column, out=table[:, column])
    return table


def number_lines(text: bytes, start: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Parses a text of numbers and at most a short footer. Returns them, and how many are on each line."""
    if footer := _FOOTER.search(text, max(start, len(text) - 1024)):
        text = text[: footer.start()]
    values, counts = [np.empty(0)], [np.empty(0, np.int64)]
    for block in blocks(text, start):
        words = Words(block)
        values.append(words.numbers())
        counts.append(words.counts)
    return np.concatenate(values), np.concatenate(counts)


def whole(values: np.ndarray) -> np.ndarray:
    """Converts counts and vertex numbers to integers."""
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    if (integers != values).any():
        raise UnreadableShape("a fraction stands where a count or a vertex number should: it is damaged")
    return integers


def last_line(text: bytes) -> bytes:
    """Returns what follows the last line break. Most writers leave nothing there, and most cuts something."""
    return text[text.rfind(b"\n") + 1 :].strip()


def ragged(detail: str, is_unfinished_last_line: bool) -> UnreadableShape:
    """Makes the error for a line that lacks something. Only at the very end does that show a cut."""
    return cut_short(detail) if is_unfinished_last_line else UnreadableShape(detail)


def require_whole_last_number(text: bytes) -> None:
    """Refuses a text whose last number has fewer decimals than its writer always gives."""
    if last_line(text):
        endings = [
            re.search(rb"([.,]\d*(e[-+]\d*)?)?$", line.strip()[-40:])
            for line in text[-4096:].split(b"\n")[1:]
            if line
        ]
        *earlier, last = (len(ending[0]) if ending else 0 for ending in endings or [None])
        if len(earlier) >= 16 and len(set(earlier)) == 1 and last < earlier[0] and b"." in text[-64:]:
            raise cut_short("it ends within a number")
