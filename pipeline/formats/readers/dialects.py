"""Works out from its first lines how a table of points is written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pipeline.geometry.faults import NotAShape

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.I)
_NUMERAL = re.compile(r"\d+|nan", re.I)
# Tabs are plain white space, unless a cell is empty or holds a space.
_TABS_MATTER = re.compile(r"\t\t|[^\s\d] +\S|\S +[^\s\d.+-]")
# How headers name three columns: a pattern, and what stands in it for each.
_COORDINATES = (r"(?:(?:pos|point|coord|vertex)[a-z]*)?{}(?:pos|coord\w*)?", "xyz")
_SURVEY = (r"{}", ("east(?:ing)?", "north(?:ing)?", "elev(?:ation)?|height|z"))
_PARAVIEW = (r"points{}", "012")
_NORMALS = (r"(?:n|norm|normal){0}|{0}(?:n|norm|normal)", "xyz")


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space for any white space
    decimal: str
    first_line: int  # of the points
    width: int
    numeric: list[int]  # the columns that hold numbers
    named: list[int]  # x, y, z and then the normal, where a header names them
    is_other_table: bool  # a header names its columns, and they are not these


def sniff(lines: list[str]) -> Dialect:
    bare = [line.partition("#")[0] for line in lines]
    first, separator = next(((n, s) for n, line in enumerate(bare) if (s := _separator(line))), (0, None))
    rows = [line for line in bare[first : first + 24] if line.strip(" \t,;")]
    if separator is None or sum(map(_has_three_numerals, rows)) < 0.75 * len(rows):
        raise NotAShape("it holds no lines of x y z numbers")
    fields = _fields(bare[first], separator)
    if separator == "," and _counts_columns(fields) and "." in "".join(rows[1:2]):
        return sniff([""] * (first + 1) + lines[first + 1 :])
    if separator == ",":
        has_commas = re.search(r'"[-+]?\d+,\d+"', "".join(rows))
    else:
        has_commas = None if re.search(r"\d\.\d", rows[0]) else re.search(r",\d", "".join(bare[first:]))
    above = {line: _titles(line, separator) for line in lines[max(first - 8, 0) : first]}
    headers = {line: titles for line, titles in above.items() if _is_header(titles, len(fields))}
    named = next(filter(None, map(_named_columns, headers.values())), [])
    # Words between spaces may as well be a title, and so may a comment.
    has_header = any((separator != " " or "\t" in line) and not line.startswith("#") for line in headers)
    numeric = [index for index, field in enumerate(fields) if _NUMBER.fullmatch(field)]
    return Dialect(
        separator, "," if has_commas else ".", first, len(fields), numeric, named, has_header and not named
    )


def _has_three_numerals(line: str) -> bool:
    return len(_NUMERAL.findall(line)) >= 3


def _fields(line: str, separator: str) -> list[str]:
    cell = rf'(?:^|[{separator}])(\s*"[^"]*"\s*|[^{separator}]*)'
    return [field.strip(' \t"') for field in (line.split() if separator == " " else re.findall(cell, line))]


def _separator(line: str) -> str | None:
    """Finds the separator that splits the line into three numbers or more. A comma may be a decimal mark."""
    for separator in ";|\t ," if _has_three_numerals(line) else "":
        fields = [field for field in _fields(line, separator) if field]
        numbers = sum(bool(_NUMBER.fullmatch(field)) and field[-1] != "," for field in fields)
        if numbers >= 3 and (separator != " " or numbers >= len(fields) - 2):
            return " " if separator == "\t" and not _TABS_MATTER.search(line) else separator
    return None


def _counts_columns(fields: list[str]) -> bool:
    """Recognises the header of pandas, which calls unnamed columns 0, 1, 2 and its index nothing."""
    titles = fields if fields[0] else fields[1:]
    return titles == [str(number) for number in range(len(titles))]


def _titles(line: str, separator: str) -> list[str]:
    titles = _fields(line.lstrip("#/% "), separator)
    return [title for title in titles if separator != " " or not title.startswith(("(", "["))]


def _is_header(titles: list[str], width: int) -> bool:
    words = [title for title in titles if re.search("[a-z]", title, re.I) and not _NUMBER.fullmatch(title)]
    return len(titles) == width and len(words) >= 3


def _named_columns(header: list[str]) -> list[int]:
    titles = [re.sub(r"[(\[].*|[ _](mm|cm|m|in|ft)$|[\W_]", "", title.lower()) for title in header]

    def find(pattern: str, axes: Iterable[str]) -> list[int]:
        matches = [
            [n for n, title in enumerate(titles) if re.fullmatch(pattern.format(a), title)] for a in axes
        ]
        return [found[0] for found in matches] if all(matches) else []

    coordinates = find(*_COORDINATES) or find(*_SURVEY) or find(*_PARAVIEW)
    return coordinates and coordinates + find(*_NORMALS)
