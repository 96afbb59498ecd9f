"""Turns any A into the contiguous bf16 that every variant takes."""

import ctypes

import torch

from mxfp4_bundle.emitted.layers import FLOATS, as_dense, zero_padded
from mxfp4_bundle.emitted.plans import HIP_UNITS
from mxfp4_bundle.emitted.target import current_queue


def as_bf16(a: torch.Tensor, a_scale: torch.Tensor | None, k: int, depth: int) -> torch.Tensor:
    """[m, depth], which quantizes to what `a` is, or to what it would. See kernels/as_bf16.hip."""
    if not HIP_UNITS:
        return as_dense(zero_padded(as_bf16_by_torch(a, a_scale), len(a), depth))
    out = torch.empty((len(a), depth), dtype=torch.bfloat16, device=a.device)
    matrices = []
    for each in (a, a if a_scale is None else a_scale):
        matrices += [each.data_ptr(), *(stride * each.element_size() for stride in each.stride())]
    form = FLOATS.index(a.dtype) if a_scale is None else len(FLOATS)
    arguments = (ctypes.c_int64 * 6)(*matrices), ctypes.c_void_p(out.data_ptr()), form
    queue = ctypes.c_void_p(current_queue(a.device))
    if status := HIP_UNITS[0].mxfp4_as_bf16(*arguments, len(a), k, depth, queue):
        raise RuntimeError(f"cannot convert A: HIP error {status}")
    return out


def as_bf16_by_torch(a: torch.Tensor, a_scale: torch.Tensor | None) -> torch.Tensor:
    if a_scale is not None:
        # A code, moved to the foot of an fp16's exponent, is its value over 2^14.
        pairs = a.view(torch.uint8).int()
        halves = (pairs & 7) << 9 | (pairs & 8) << 12 | (pairs & 0x70) << 21 | (pairs & 0x80) << 24
        values = halves.contiguous().view(torch.float16).view(len(a), -1, 32) * 2.0**14
        scales = a_scale.view(torch.float8_e8m0fnu).float()
        return (values.float() * scales[..., None]).bfloat16().flatten(1)
    if a.dtype == torch.float16:
        # Rounding to odd, unlike rounding to nearest, moves no value onto or across a tie.
        halves = a.to(torch.float32, memory_format=torch.contiguous_format).view(torch.int16)
        return (halves[:, 1::2] | (halves[:, ::2] != 0)).view(torch.bfloat16)
    return a
