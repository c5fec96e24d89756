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
from pipeline.retrieval.quantities import is_ambiguous, quantity, thousands_mark

BUILT_IN = (*SIDES, "label", "group", "id")
ATTRIBUTE = "attributes."  # Goes before the name of an attribute that has one of the names above.
ORDERS: dict[str, Callable] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SAME_LENGTH = 5e-4  # Extents are shown to four digits, and a bound that is read off them must hold.
LONGEST = 1000
_SIGN = re.compile(r"<=|>=|!=|==|[=<>~]")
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
        if len(text) > LONGEST:
            raise UserError(f"A condition may have {LONGEST:,} characters, and this one has {len(text):,}.")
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
        found = quantity(self.value)
        if found is None or (found.unit or "mm") not in MILLIMETRES or self.sign == "~":
            raise UserError(f"{self}: compare a dimension with a length, such as 40, 40mm or 1.5in.")
        bound = float(found.number) * MILLIMETRES[found.unit or "mm"]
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
        if self.sign in ORDERS:
            return self._by_date(texts) if _DATE.fullmatch(self.value) else self._by_number(texts)
        choices = {_folded(choice.strip()) for choice in (self.value, *self.value.split("|"))}
        if self.sign == "~":
            return [any(choice in text for choice in choices) for text in map(_folded, texts)]
        # 1.5 equals 1,50, but 316 does not equal 316L.
        numbers = {found for choice in choices if (found := quantity(choice))}
        thousands = thousands_mark(texts) if numbers else ""
        equal = (
            _folded(text) in choices or (bool(numbers) and quantity(text, thousands) in numbers)
            for text in texts
        )
        return [is_equal == (self.sign == "=") for is_equal in equal]

    def _by_date(self, texts: list[str]) -> list[bool]:
        """Two other forms leave no doubt about the month: 31.01.2024 and 2024/01/31."""
        texts = [re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1", text) for text in texts]
        texts = [re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text) for text in texts]
        if odd := next((text for text in texts if text[:1].isdigit() and not _DATE.match(text)), None):
            raise UserError(
                f"{self}: {odd!r} is not a date of the form 2024-01-31. Export the dates like that."
            )
        order, digits = ORDERS[self.sign], len(self.value)
        return [bool(_DATE.match(text)) and order(text[:digits], self.value) for text in texts]

    def _by_number(self, texts: list[str]) -> list[bool]:
        """A bound without a unit is compared with numbers of any unit."""
        if (bound := quantity(self.value)) is None:
            raise UserError(f"{self}: {self.sign} needs a number, or a date such as 2024-01-31.")
        thousands = thousands_mark(texts)
        if odd := next((text for text in [self.value, *texts * (not thousands)] if is_ambiguous(text)), None):
            raise UserError(
                f"{self}: {odd!r} may have a decimal comma or a thousands separator. "
                "Write such numbers with a decimal point, or without the separator."
            )
        cells = [quantity(text, thousands) for text in texts]
        if not any(cells) and (text := max(texts, default="")):
            raise UserError(f"{self}: {self.name} holds no numbers, but such as {text!r}.")
        order = ORDERS[self.sign]
        return [
            bool(cell and bound.unit in ("", cell.unit) and order(cell.number, bound.number))
            for cell in cells
        ]


def _folded(text: str) -> str:
    return normalize("NFKC", text).casefold()
