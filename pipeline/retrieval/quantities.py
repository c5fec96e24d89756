"""Numbers as spreadsheets show them: with a unit, a currency, a decimal comma or thousands separators."""

import re
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import NamedTuple
from unicodedata import normalize

_QUANTITY = re.compile(
    r"([$€£¥]?)\s*([-+]?[.,]?\d(?:[\d.,']| (?=\d{3}))*(?:e[-+]?\d{1,3})?)\s*([^\W\d_][^\s]*|[%°$€£¥]|)"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([.,])\d{3})(?:\1\d{3})*")  # As in 1,250 and 1.250.000


class Quantity(NamedTuple):
    number: Decimal  # A float would take two long part numbers for equal.
    unit: str


def quantity(text: str, thousands: str = "") -> Quantity | None:
    """Reads a cell. A lone mark is the decimal one, unless it is `thousands` and three digits follow it."""
    if not (parts := _parts(text)):
        return None
    digits, unit = parts
    if "," in digits and "." in digits:
        digits = digits.replace(min(",.", key=digits.rfind), "")
    elif (grouped := _GROUPED.fullmatch(digits)) and (
        grouped[1] == thousands or digits.count(grouped[1]) > 1
    ):
        digits = digits.replace(grouped[1], "")
    try:
        return Quantity(Decimal(digits.replace(",", ".")), unit)
    except InvalidOperation:
        return None


def thousands_mark(column: Iterable[str]) -> str:
    """Returns the mark that is not the column's decimal one, or nothing if its cells do not show that."""
    marks = set()
    for digits, _ in filter(None, map(_parts, (text for text in column if "," in text or "." in text))):
        if "," not in digits and "." not in digits:
            continue
        last = max(",.", key=digits.rfind)
        if not _GROUPED.fullmatch(digits):
            marks.add(",.".replace(last, ""))
        elif digits.count(last) > 1:
            marks.add(last)
    return marks.pop() if len(marks) == 1 else ""


def is_ambiguous(text: str) -> bool:
    """Tells whether this is a number such as 1,250, which alone can be read in two ways."""
    parts = _parts(text) if text.count(",") == 1 else None
    return bool(parts and "," in parts[0] and _GROUPED.fullmatch(parts[0]))


def _parts(text: str) -> tuple[str, str] | None:
    found = _QUANTITY.fullmatch(
        normalize("NFKC", text).casefold().replace("\u2212", "-").replace("\u2019", "'")
    )
    return (re.sub("[' ]", "", found[2]), found[1] + found[3]) if found else None
