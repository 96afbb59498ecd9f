"""What the stock aiter path takes, by AMD's own measurements."""

import contextlib
import csv
import math
from pathlib import Path

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_text
from mxfp4_bundle.problems.mxfp4.shape import Shape

STOCK_PATH = Path(__file__).with_name("stock_path.py")

_MAX_BYTES = 10_000_000
# AMD's tables leave out quantizing A. It takes a launch, which moves 2.5 bytes for each element.
_QUANTIZER_US, _QUANTIZER_BYTES_PER_US = 3.9, 5e6


def measured_us(table: Path) -> dict[Shape, float]:
    """For each shape in one of aiter's tuned-GEMM tables, its time and the quantizer's."""
    times: dict[Shape, float] = {}
    for row in csv.DictReader(read_text(table, _MAX_BYTES).lower().splitlines()):
        with contextlib.suppress(InputError, KeyError, TypeError, ValueError):
            shape, us = Shape(*(int(row[axis]) for axis in "mnk")), float(row["us"])
            if int(row["cu_num"]) == hardware.COMPUTE_UNITS and 0 < us < math.inf:
                us += _QUANTIZER_US + 2.5 * shape.m * shape.k / _QUANTIZER_BYTES_PER_US
                times[shape] = min(us, times.get(shape, math.inf))
    return times
