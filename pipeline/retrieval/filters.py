"""Conditions such as `Material=steel` and `length<40`, which choose the shapes that a question is about."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from pipeline.errors import UserError
from pipeline.geometry.sampling import MILLIMETRES
from pipeline.retrieval.arrays import to_numpy
from pipeline.retrieval.boxes import SIDES

BUILT_IN = (*SIDES, "label", "group", "id")
ATTRIBUTE = "attributes."  # Goes before the name of an attribute that has one of the names above.
ORDERS: dict[str, Callable] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SAME_LENGTH = 5e-4  # Extents are shown to four digits, and a bound that is read off them must hold.
_SIGN = re.compile(r"<=|>=|!=|==|[=<>~]")
_NUMBER = re.compile(r"([-+]?[.,]?\d[\d.,' \u00a0\u202f]*?(?:e[-+]?\d+)?)\s*([^\W\d][^\s\d]*\d?|%|)", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+,\d+|0,\d+|\d*,(\d{1,2}|\d{4,}))(\s*[^\d.,].*)?")
_DECIMAL_POINT = re.compile(r"[-+]?(\d{1,3}(,\d{3})+\.\d+|0\.\d+|\d*\.(\d{1,2}|\d{4,}))(\s*[^\d.,].*)?")
_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?")


def column_name(attribute: str, taken: Sequence[str] = BUILT_IN) -> str:
    return ATTRIBUTE + attribute if attribute in taken else attribute


@dataclass(frozen=True)
class Condition:
    name: str
    sign: str
    value: str

    @classmethod
    def parse(cls, text: str, names: Sequence[str]) -> Condition:
        """Splits the text after one of `names`, which may themselves hold signs. Case only breaks ties."""
        if not (signs := list(_SIGN.finditer(text))):
            raise UserError(
                f"{text!r} is not a condition. Write a name, one of = != < <= > >= ~, and a value, as in "
                "Material=steel. In a shell, quote it: 'length<40'."
            )
        for sign in signs:
            given = " ".join(normalize("NFC", text[: sign.start()]).split())
            alike = [name for name in names if _folded(name) == _folded(given)]
            if given in names or alike:
                name, value = given if given in names else alike[0], text[sign.end() :].strip()
                return cls(name, sign[0].replace("==", "="), re.sub(r"""^(["'])(.*)\1$""", r"\2", value))
        advice = " `shapecluster attributes` attaches more." * (len(names) == len(BUILT_IN))
        given = text[: signs[0].start()].strip()
        raise UserError(f"Nothing is called {given!r}. Filter by {', '.join(names)}.{advice}")

    def __str__(self) -> str:
        return f"{self.name}{self.sign}{self.value}"

    def on_lengths(self, millimetres: np.ndarray) -> np.ndarray:
        """Marks the lengths that meet it. An unknown length meets no condition."""
        number, unit = _quantity(self.value) or (None, "")
        if number is None or (unit or "mm") not in MILLIMETRES or self.sign == "~":
            raise UserError(f"{self}: compare a dimension with a length, such as 40, 40mm or 1.5in.")
        bound = number * MILLIMETRES[unit or "mm"]
        lengths = np.where(np.abs(millimetres - bound) <= SAME_LENGTH * bound, bound, millimetres)
        if self.sign in ORDERS:
            return ORDERS[self.sign](lengths, bound)
        return (lengths == bound) if self.sign == "=" else (lengths != bound) & ~np.isnan(lengths)

    def on_texts(self, column: pa.ChunkedArray | pa.Array) -> np.ndarray:
        """Marks the cells that meet it. Each distinct text is tested once."""
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        encoded = column.cast(pa.string()).dictionary_encode(null_encoding="encode")
        texts = [text or "" for text in encoded.dictionary.to_pylist()]
        return np.array(self._test(texts), bool)[to_numpy(encoded.indices)]

    def _test(self, texts: list[str]) -> list[bool]:
        choices = {_folded(choice.strip()) for choice in (self.value, *self.value.split("|"))}
        if self.sign == "~":
            return [any(choice in text for choice in choices) for text in map(_folded, texts)]
        if self.sign in ORDERS and _DATE.fullmatch(self.value):
            order, digits = ORDERS[self.sign], len(self.value)
            return [bool(_DATE.match(text)) and order(text[:digits], self.value) for text in texts]
        wanted = [found for choice in choices if (found := _quantity(choice))]
        if self.sign in ORDERS and len(wanted) != len(choices):
            raise UserError(f"{self}: {self.sign} needs a number, or a date such as 2024-01-31.")
        # Whether 1,250 is one and a quarter shows in the column's other cells.
        commas = any(map(_DECIMAL_COMMA.fullmatch, texts)) and not any(map(_DECIMAL_POINT.fullmatch, texts))
        order = ORDERS.get(self.sign, operator.eq)

        def meets(text: str) -> bool:
            if self.sign not in ORDERS and _folded(text) in choices:
                return True
            found = _quantity(text, "." if commas else ",") if wanted else None
            return found is not None and any(self._compares(found, bound, order) for bound in wanted)

        return [meets(text) != (self.sign == "!=") for text in texts]

    def _compares(self, found: tuple[float, str], bound: tuple[float, str], order: Callable) -> bool:
        """A bound without a unit orders numbers of any unit, but 316 does not equal 316L."""
        is_comparable = found[1] == bound[1] or (self.sign in ORDERS and not bound[1])
        return is_comparable and order(found[0], bound[0])


def _folded(text: str) -> str:
    return normalize("NFKC", text).casefold()


def _quantity(text: str, thousands: str = "") -> tuple[float, str] | None:
    """Reads a number as a spreadsheet shows it, and the unit after it."""
    if not (found := _NUMBER.fullmatch(text)):
        return None
    digits = re.sub(r"['\s]", "", found[1])
    if "," in digits and "." in digits:
        digits = digits.replace(min(",.", key=digits.rfind), "")
    elif thousands and _THOUSANDS.fullmatch(digits.replace(thousands, ",")) and thousands in digits:
        digits = digits.replace(thousands, "")
    try:
        return float(digits.replace(",", ".")), _folded(found[2])
    except ValueError:
        return None
