"""aiter's tuned-GEMM tables: for each shape, the kernel that AMD measured fastest, and its time."""

import functools
import importlib.metadata
import math
import os
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.numbers import next_power_of_two, round_up
from mxfp4_bundle.base.tables import read_table

_TUNED = "aiter/configs/a4w4_blockscale_tuned_gemm.csv"
STEP_K = 256  # the kernels read whole steps, even past the end of a row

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


def in_wheel(name: str) -> Path | None:
    """The path of a file in aiter's wheel, which is not imported, since that would need ROCm."""
    try:
        path = Path(str(importlib.metadata.distribution("amd-aiter").locate_file(name)))
    except importlib.metadata.PackageNotFoundError:
        return None
    return path if path.exists() else None


def tuned_table() -> Path | None:
    """The wheel's table of the kernel that AMD measured fastest for each shape."""
    return in_wheel(_TUNED)


def tuned_tables(checkout: Path | None) -> tuple[Path, ...]:
    """Those that aiter would merge: the ones that its variable names, or else all of its own."""
    if named := os.environ.get("AITER_CONFIG_GEMM_A4W4"):
        return tuple(path for name in named.split(os.pathsep) if (path := Path(name)).is_file())
    if checkout and (main := checkout / _TUNED).is_file():
        return main, *sorted(main.parent.glob(f"model_configs/*{main.name}"))
    return tuple(filter(None, [tuned_table()]))


def tuned_choice(size: Size, tables: tuple[Path, ...]) -> tuple[str, int] | None:
    """The tuned kernel's name, which may not be an assembly one, and log2 of its split of K."""
    m, n, k = size
    step = 16 if m <= 256 else 32 if m <= 1024 else 64 if m <= 4096 else 128
    coarse = 8192 if m > 8192 and n > 4096 else next_power_of_two(m)
    found = (fastest(tables).get((rows, n, k)) for rows in (m, round_up(m, step), coarse))
    return next(((row.kernel, row.log2_split) for row in found if row), None)
