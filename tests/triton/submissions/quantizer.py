"""Compares both of triton_fused's quantizers with the reference, on every finite bf16."""

import runpy
from pathlib import Path

import torch
import triton
import triton.language as tl

from mxfp4_bundle import mxfp4 as reference

KERNELS = runpy.run_path(str(Path(__file__).parents[3] / "kernels/triton_fused.py"))
fused_quantize = KERNELS["fused_quantize"]


@triton.jit
def quantize(quads, packed, scales, HAS_CONVERT: tl.constexpr):
    first = tl.program_id(0) * 256
    values = tl.load(quads + 8 * first + tl.arange(0, 2048)).reshape(16, 16, 8)
    codes, exponents = fused_quantize(values, HAS_CONVERT)
    tl.store(packed + 16 * first + tl.arange(0, 4096), codes.reshape(4096))
    tl.store(scales + first + tl.arange(0, 256), exponents.reshape(256))


def blocks():
    """Each value as a block's largest, and then among larger ones that put it on every code."""
    every = torch.arange(1 << 16).to(torch.int16).view(torch.bfloat16).nan_to_num(0, 0, 0)
    generator = torch.Generator().manual_seed(0)
    noise = torch.randint(600, (1 << 16,), generator=generator)
    jumbled = every[(torch.arange(1 << 16) + noise).argsort()]
    return torch.cat([every, jumbled]).view(-1, 32)


def custom_kernel(data):
    x = blocks()
    expected = reference.quantize(x)
    packed, scales = (torch.empty_like(t, device="cuda") for t in expected)
    quantize[(len(x) // 256,)](x.cuda().view(torch.int64), packed, scales, len(data[0]) == 1)
    assert torch.equal(scales.cpu(), expected[1]), "the scales differ"
    assert torch.equal(packed.cpu(), expected[0]), "the codes differ"
    return KERNELS["triton_fused"](data[0], data[3], data[4], 4, 64, 256, 1, 1)
