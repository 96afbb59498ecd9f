"""AMD's assembled FP4 GEMM kernels: where they are, which one aiter picks, how to launch it."""

import os
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.aiter_tables import STEP_K, Size, in_wheel
from mxfp4_bundle.base.errors import BundleError, InputError, UnjudgedError
from mxfp4_bundle.base.numbers import ceil_div, round_up
from mxfp4_bundle.base.tables import read_table

INSTALL = "pip install --no-deps amd-aiter==0.1.7.post2.dev18"
FOLDER_VARIABLE = "MXFP4_BUNDLE_AITER_KERNELS"
# How --aiter reaches the stand-ins for HIP, of which hipcc is another process.
CHECKOUT_VARIABLE = "MXFP4_BUNDLE_AITER_CHECKOUT"

ON_THE_RUNNER = "/home/runner/aiter"
FOLDER = "hsa/gfx950/f4gemm"
_TABLE = "f4gemm_bf16_per1x32Fp4.csv"
# These store whole tiles, so that a ragged N spills into the next row of the output.
_UNMASKED_TILES = {(128, 512), (192, 256), (224, 256), (256, 256)}


@dataclass(frozen=True)
class AsmKernel:
    name: str  # mangled, as gemm_a4w4_asm takes it
    tile_m: int
    tile_n: int
    preshuffled: bool
    splits_k: bool
    path: Path

    def suits(self, n: int) -> bool:
        return n % self.tile_n == 0 or (self.tile_m, self.tile_n) not in _UNMASKED_TILES


@dataclass(frozen=True)
class Matrix:
    address: int
    stride: int  # between rows, in the tensor's elements: bytes, except for the bf16 output


@dataclass(frozen=True)
class AsmLaunch:
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    arguments: bytes


def find_kernels(checkout: Path | None = None) -> dict[str, AsmKernel]:
    """By name, from a checkout of ROCm/aiter if it has them, else from the wheel."""
    if chosen := os.environ.get(FOLDER_VARIABLE):
        folders: list[Path | None] = [Path(chosen)]
    else:
        folders = [checkout and checkout / FOLDER, in_wheel(f"aiter_meta/{FOLDER}")]
    for folder in filter(None, folders):
        if (folder / _TABLE).is_file() and (kernels := _read_kernels(folder)):
            return kernels
    raise UnjudgedError(f"AMD's code objects are not here; `{INSTALL}` installs them")


def checkout_root(folder: Path) -> Path:
    for root in (folder.resolve(), folder.resolve().parent):  # its package's folder will do too
        if (root / "aiter/ops/triton").is_dir() and folder.resolve() in (root, root / "aiter"):
            return root
    raise InputError(f"{folder} is not a checkout of ROCm/aiter: it has no aiter/ops/triton")


def named_checkout() -> Path | None:
    return Path(name) if (name := os.environ.get(CHECKOUT_VARIABLE)) else None


def is_amds(binary: bytes) -> bool:
    """Whether this is one of AMD's code objects, unaltered."""
    try:
        paths = [kernel.path for kernel in find_kernels(named_checkout()).values()]
    except BundleError:
        return False
    return any(p.stat().st_size == len(binary) and p.read_bytes() == binary for p in paths)


def _read_kernels(folder: Path) -> dict[str, AsmKernel]:
    columns = "knl_name", "tile_M", "tile_N", "bpreshuffle", "splitK", "co_name"
    kernels = [
        AsmKernel(
            row.text("knl_name"),
            row.integer("tile_M"),
            row.integer("tile_N"),
            row.text("bpreshuffle") == "1",
            row.text("splitK") == "1",
            folder / row.text("co_name"),
        )
        for row in read_table(folder / _TABLE, columns)
    ]
    return {kernel.name: kernel for kernel in kernels if kernel.path.is_file()}


def heuristic_choice(
    kernels: Iterable[AsmKernel], size: Size, log2_split: int | None
) -> tuple[AsmKernel, int] | None:
    """The fewest rounds of workgroups, then fewer idle CUs or a tile with more reuse.

    aiter takes a preshuffled kernel whatever its `bpreshuffle` argument says. It walks a hash map,
    so its choice among equal rounds is not known; a tile that suits N is then presumed.
    """
    m, n, _ = size
    splits = [1, 2, 3, 4] if log2_split is None else [log2_split]
    candidates = [
        (kernel, split, ceil_div(m, kernel.tile_m) * ceil_div(n, kernel.tile_n) << split)
        for kernel in kernels
        if kernel.preshuffled and (kernel.splits_k or not log2_split)
        if (kernel.tile_m, kernel.tile_n) != (128, 512) or n % 512 == 0
        for split in (splits if kernel.splits_k else [0])
    ]
    least = min((workgroups for *_, workgroups in candidates), default=0)
    slots = round_up(least, hardware.COMPUTE_UNITS)
    tied = [candidate for candidate in candidates if candidate[2] <= slots]
    best, best_workgroups, best_reuse = None, 0, 0
    for kernel, split, workgroups in [each for each in tied if each[0].suits(n)] or tied:
        reuse = kernel.tile_m * kernel.tile_n // (kernel.tile_m + kernel.tile_n)
        if workgroups > best_workgroups or reuse > best_reuse:
            best, best_workgroups, best_reuse = (kernel, split), workgroups, reuse
    return best


def plan_launch(
    kernel: AsmKernel,
    size: Size,
    *,
    out: Matrix,
    a: Matrix,
    b: Matrix,
    a_scales: Matrix,
    b_scales: Matrix,
    bias: int = 0,
    alpha: float = 1.0,
    beta: float = 0.0,
    log2_split: int = 0,
) -> AsmLaunch:
    """A split of K adds into `out`, which must then be zero."""
    m, n, k = size
    log2_split = log2_split if kernel.splits_k else 0
    parts = ceil_div(k, round_up(k >> log2_split, STEP_K))

    def slots(code: str, *values: float) -> bytes:
        return b"".join(struct.pack(f"<{code}", value).ljust(16, b"\0") for value in values)

    # Each matrix has a slot for a column stride too, which the kernels ignore, as they do D's.
    arguments = (
        slots("Q", out.address, bias, a.address, b.address)
        + slots("f", alpha, beta)
        + slots("I", 0, 0, out.stride, 0, 2 * a.stride, 0, 2 * b.stride, 0)
        + slots("I", m, n, k)
        + slots("Q", a_scales.address, b_scales.address)
        + slots("I", a_scales.stride, 0, b_scales.stride, 0)
        + struct.pack("<i", log2_split)
    )
    grid = (ceil_div(n, kernel.tile_n), ceil_div(m, kernel.tile_m), parts)
    return AsmLaunch(grid, (256, 1, 1), arguments)
