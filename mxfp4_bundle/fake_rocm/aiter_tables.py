"""aiter's tuned-GEMM tables: for each shape, the kernel that AMD measured fastest, and its time."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.tables import read_table

Size = tuple[int, int, int]  # M, N and K, which need not make a Shape


@dataclass(frozen=True)
class TunedGemm:
    m: int
    n: int
    k: int
    log2_split: int
    kernel: str
    measured_us: float  # without quantizing A

    @property
    def is_assembly(self) -> bool:
        return self.kernel.startswith("_ZN")


def read_tuned(path: Path) -> list[TunedGemm]:
    """The rows for a chip with the MI355X's number of CUs. A failed run, with no time, is none."""
    found = []
    for row in read_table(path, ("m", "n", "k", "us", "kernelName")):
        if not row.text("kernelName") or row.text("m").lower() == "m":  # tables are often joined
            continue
        sizes, split, us = list(map(row.integer, "mnk")), row.integer("splitK", 0), row.number("us")
        if not (0 < min(sizes) <= max(sizes) <= 2**20 and 0 <= split < 8):
            raise row.error("M, N, K or splitK is out of range")
        units = row.integer("cu_num", hardware.COMPUTE_UNITS)
        if units == hardware.COMPUTE_UNITS and 0 < us < math.inf:
            m, n, k = sizes
            found.append(TunedGemm(m, n, k, split, row.text("kernelName"), us))
    return found


@functools.cache
def fastest(tables: tuple[Path, ...]) -> dict[Size, TunedGemm]:
    rows = sorted(
        (row for table in tables for row in read_tuned(table)), key=lambda row: -row.measured_us
    )
    return {(row.m, row.n, row.k): row for row in rows}
