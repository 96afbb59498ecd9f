"""Equivalents of the small pieces of aiter that files build their own Triton kernels from.

None is a kernel, and none multiplies or sums: every part of the product stays the file's own work.
"""

from typing import Any

import triton
import triton.language as tl

from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.aiter import context


class _Equivalent(triton.JITFunction):
    """Its source is not aiter's, so a patch that was written for aiter's would miss."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        if private.TRITON_SOURCE not in vars(self):
            raise private.missing("triton", f"JITFunction.{private.TRITON_SOURCE}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == private.TRITON_SOURCE and name in vars(self):
            context.refuse_missing(f"the source of aiter's {self.__name__}")
        super().__setattr__(name, value)


@_Equivalent
def _mxfp4_quant_op(
    x: tl.tensor,
    BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_M: tl.constexpr,
    MXFP4_QUANT_BLOCK_SIZE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    blocks: tl.constexpr = BLOCK_SIZE_N // MXFP4_QUANT_BLOCK_SIZE
    values = x.to(tl.float32).reshape(BLOCK_SIZE_M, blocks, MXFP4_QUANT_BLOCK_SIZE)
    largest = tl.max(tl.abs(values), axis=2).to(tl.int32, bitcast=True)
    scales = tl.maximum((largest + 0x200000 >> 23) - 2, 0)
    sizes = tl.abs(values) * (254 - scales << 23).to(tl.float32, bitcast=True)[:, :, None]
    # Codes step by 0.5 up to 2, by 1 up to 4, and then by 2. A sum with 2^23 is rounded to a whole
    # number, with ties to even, which its low bits then hold.
    whole: tl.constexpr = 2.0**23
    fine = tl.minimum(2 * sizes + whole, sizes + (whole + 2))
    coarse = tl.minimum(0.5 * sizes + (whole + 4), whole + 7)
    codes = tl.minimum(fine, coarse).to(tl.int32, bitcast=True) & 7
    codes |= values.to(tl.int32, bitcast=True) >> 28 & 8
    low, high = tl.split(codes.to(tl.uint8).reshape(BLOCK_SIZE_M, BLOCK_SIZE_N // 2, 2))
    return low | high << 4, scales.to(tl.uint8)


@_Equivalent
def remap_xcd(pid: tl.tensor, GRID_MN: tl.tensor, NUM_XCDS: tl.constexpr = 8) -> tl.tensor:
    """Gives the workgroups that land on one XCD consecutive numbers."""
    xcd = pid % NUM_XCDS
    return xcd * (GRID_MN // NUM_XCDS) + tl.minimum(xcd, GRID_MN % NUM_XCDS) + pid // NUM_XCDS


@_Equivalent
def pid_grid(
    pid: tl.tensor, num_pid_m: tl.tensor, num_pid_n: tl.tensor, GROUP_SIZE_M: tl.constexpr = 1
) -> tuple[tl.tensor, tl.tensor]:
    """Walks the tiles column by column, in bands of GROUP_SIZE_M rows."""
    band = GROUP_SIZE_M * num_pid_n
    top = pid // band * GROUP_SIZE_M
    rows = 1 if GROUP_SIZE_M == 1 else tl.minimum(num_pid_m - top, GROUP_SIZE_M)
    return top + pid % rows, pid % band // rows


def get_splitk(K: int, BLOCK_SIZE_K: int, NUM_KSPLIT: int) -> tuple[int, int, int]:
    """Halves the number of parts until they divide K, which counts bytes. Sizes count values."""
    while True:
        size = triton.cdiv(2 * triton.cdiv(K, NUM_KSPLIT), BLOCK_SIZE_K) * BLOCK_SIZE_K
        if NUM_KSPLIT <= 1 or BLOCK_SIZE_K <= 16 or K % (size // 2) == 0:
            return size, BLOCK_SIZE_K, triton.cdiv(K, size // 2)
        NUM_KSPLIT //= 2
