"""Reads measured times in the format of aiter's tuned-GEMM tables."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_text

_MAX_BYTES = 10_000_000
_REQUIRED = ("m", "n", "k", "us", "kernelname")
_DEFAULTS = {"splitk": "0", "cunum": "256"}


@dataclass(frozen=True)
class Row:
    m: int
    n: int
    k: int
    log2_split: int
    kernel: str
    measured_us: float


def read_rows(path: Path) -> list[Row]:
    """The rows that name an assembly kernel, on a chip with the MI355X's number of CUs."""
    lines = read_text(path, _MAX_BYTES).splitlines()
    start = next((i for i, line in enumerate(lines) if "kernelname" in _plain(line)), 0)
    delimiter = max(",;\t", key="".join(lines[start : start + 1]).count)
    try:
        header, *records = [
            *csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        ] or [[]]
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from None
    names = [_plain(name) for name in header]
    if missing := [name for name in _REQUIRED if name not in names]:
        raise InputError(
            f"{path}:{start + 1}: no column {missing[0]!r}; this needs aiter's tuned-GEMM format"
        )

    rows = []
    for number, record in enumerate(records, start + 2):
        cells = dict(zip(names, map(str.strip, record), strict=False))
        if not cells.get("kernelname", "").startswith("_ZN"):
            continue
        try:
            m, n, k, split, units = (_whole(cells, name) for name in (*"mnk", *_DEFAULTS))
            us = _time(cells, has_decimal_comma=delimiter != ",")
            if not (0 < min(m, n, k) <= max(m, n, k) <= 2**20 and 0 <= split < 8):
                raise ValueError("M, N, K or splitK is out of range")
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}") from None
        if units == hardware.COMPUTE_UNITS and 0 < us < math.inf:  # a failed run has no time
            rows.append(Row(m, n, k, split, cells["kernelname"], us))
    if not rows:
        raise InputError(
            f"{path}: no row has a time for an assembly kernel on {hardware.COMPUTE_UNITS} CUs"
        )
    return rows


def _plain(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())


def _whole(cells: dict[str, str], name: str) -> int:
    """5.000 and 5,000 could be five or five thousand, so only spaces may group digits."""
    text = cells.get(name) or _DEFAULTS.get(name, "")
    if not (match := re.fullmatch(r"(-?\d{1,9})([.,]00?)?", "".join(text.split()))):
        raise ValueError(f"{name} is {text[:40]!r}; write a whole number, with no separators")
    return int(match[1])


def _time(cells: dict[str, str], has_decimal_comma: bool) -> float:
    text = cells.get("us", "")
    try:
        return float("".join(text.replace(",", "." if has_decimal_comma else ",").split()))
    except ValueError:
        raise ValueError(
            f"us is {text[:40]!r}; write a time such as 8.6, or drop the row"
        ) from None
