"""CSV files, as programs and spreadsheets save them."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_text

MAX_TABLE_BYTES = 10_000_000


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, str]  # by their headings' letters and digits, in lower case
    has_decimal_comma: bool

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.where}: {cause}")

    def text(self, column: str) -> str:
        return self.cells.get(_plain(column), "")

    def integer(self, column: str, default: int | None = None) -> int:
        """5.000 and 5,000 could be five or five thousand, so only spaces may group digits."""
        if not (text := self.text(column)) and default is not None:
            return default
        if not (match := re.fullmatch(r"(-?\d{1,9})([.,]00?)?", "".join(text.split()))):
            raise self.error(f"{column} is {text[:40]!r}; write a whole number, with no separators")
        return int(match[1])

    def number(self, column: str) -> float:
        text = "".join(self.text(column).split())
        try:
            return float(text.replace(",", ".") if self.has_decimal_comma else text)
        except ValueError:
            cause = "write a number such as 8.6, or drop the row"
            raise self.error(f"{column} is {text[:40]!r}; {cause}") from None


def read_table(path: Path, required: Collection[str]) -> Iterator[Row]:
    """The rows that are not empty. A title may stand above the headings."""
    lines = read_text(path, MAX_TABLE_BYTES).split("\n")
    longest = _plain(max(required, key=len))
    start = next((i for i, line in enumerate(lines) if longest in _plain(line)), 0)
    delimiter = max(",;\t", key=lines[start].count)
    records = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        headings = list(map(_plain, next(records)))
        if missing := [name for name in required if _plain(name) not in headings]:
            needed = ", ".join(required)
            raise InputError(f"{path}:{start + 1}: no column {missing[0]!r}; it needs {needed}")
        for record in records:
            if any(cells := list(map(str.strip, record))):
                named = dict(zip(headings, cells, strict=False))
                yield Row(f"{path}:{start + records.line_num}", named, delimiter != ",")
    except csv.Error as error:
        raise InputError(f"{path}:{start + records.line_num}: {error}") from None


def _plain(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())
