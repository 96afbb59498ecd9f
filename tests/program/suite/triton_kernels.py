"""Kernels that any GPU can run. Each fault is marked by a comment."""

import torch
import triton
import triton.language as tl


@triton.jit
def double_kernel(x, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, at < count), at < count)  # @double


def double(x, count=None, out=None):
    out = torch.empty_like(x, device="cuda") if out is None else out  # @allocates
    count = x.numel() if count is None else count
    double_kernel[(triton.cdiv(count, 64),)](x, out, count, 64)
    return out


def ramp(count=100, **options):
    return torch.arange(float(count), device="cuda", **options)
