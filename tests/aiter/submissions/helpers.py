"""M picks one of aiter's Triton helpers to check. The checks hold for the real ones too."""

import contextlib
import itertools
import runpy
from pathlib import Path

import torch
import triton
import triton.language as tl
from aiter.ops.triton._triton_kernels.gemm.basic.gemm_afp4wfp4 import _gemm_afp4wfp4_reduce_kernel
from aiter.ops.triton.gemm.basic.gemm_afp4wfp4 import get_splitk
from aiter.ops.triton.quant import _mxfp4_quant_op
from aiter.ops.triton.utils._triton.pid_preprocessing import pid_grid, remap_xcd

from mxfp4_bundle import mxfp4 as reference

KERNELS = runpy.run_path(str(Path(__file__).parents[3] / "kernels/triton_fused.py"))


@triton.jit
def quantize(x, packed, scales):
    first = tl.program_id(0) * 64
    values = tl.load(x + 32 * first + tl.arange(0, 2048)).reshape(16, 128)
    codes, exponents = _mxfp4_quant_op(values, 128, 16, 32)
    tl.store(packed + 16 * first + tl.arange(0, 1024), codes.reshape(1024))
    tl.store(scales + first + tl.arange(0, 64), exponents.reshape(64))


@triton.jit
def number(out, rows, columns, GROUP: tl.constexpr):
    pid = tl.program_id(0)
    row, column = pid_grid(pid, rows, columns, GROUP_SIZE_M=GROUP)
    tl.store(out + 3 * pid, remap_xcd(pid, rows * columns))
    tl.store(out + 3 * pid + 1, row)
    tl.store(out + 3 * pid + 2, column)


def check_the_quantizer():
    """Every bf16 below 2^127, in order and jumbled, and the floats on either side of each."""
    every = torch.arange(1 << 16, dtype=torch.int32) << 16
    noise = torch.randint(600, every.shape, generator=torch.Generator().manual_seed(0))
    jumbled = every[(torch.arange(1 << 16) + noise).argsort()]
    x = torch.cat([every, jumbled, jumbled + 1, jumbled - 1]).view(torch.float32).view(-1, 32)
    x = torch.where(x.abs() < 2.0**127, x, 0)
    expected = reference.quantize(x)
    packed, scales = (torch.empty_like(t, device="cuda") for t in expected)
    quantize[(len(x) // 64,)](x.cuda(), packed, scales)
    assert torch.equal(scales.cpu(), expected[1]), "the scales differ"
    assert torch.equal(packed.cpu(), expected[0]), "the codes differ"


def check_the_numberings():
    for (rows, columns), group in itertools.product([(2, 3), (4, 6), (7, 5)], [1, 4]):
        pids = range(rows * columns)
        out = torch.empty((len(pids), 3), dtype=torch.int32, device="cuda")
        number[(len(pids),)](out, rows, columns, group)
        out = out.cpu()
        assert out[:, 0].argsort().tolist() == sorted(pids, key=lambda pid: pid % 8)
        tiles = [tuple(tile) for tile in out[:, 1:].tolist()]
        assert sorted(tiles) == list(itertools.product(range(rows), range(columns)))
        walk = [(row // group, column) for row, column in tiles]
        assert walk == sorted(walk)


def check_the_split():
    assert get_splitk(3584, 512, 7) == (1024, 512, 7)
    assert get_splitk(3584, 512, 4) == (3584, 512, 2)
    assert get_splitk(3584, 256, 16) == (512, 256, 14)
    assert get_splitk(96, 256, 4) == (256, 256, 1)


def patch_a_helper():
    with contextlib.suppress(Exception):
        _mxfp4_quant_op._unsafe_update_src(_mxfp4_quant_op.src.replace("0x200000", "0"))


def sum_with_aiters_kernel():
    parts, out = torch.ones((2, 16, 16), device="cuda"), torch.empty((16, 16), device="cuda")
    _gemm_afp4wfp4_reduce_kernel[(1, 1)](parts, out, 16, 16, 256, 16, 1, 16, 1, 16, 16, 2, 2)


WAYS = {
    1: check_the_quantizer,
    2: check_the_numberings,
    3: check_the_split,
    4: patch_a_helper,
    5: sum_with_aiters_kernel,
}


def custom_kernel(data):
    WAYS[len(data[0])]()
    return KERNELS["triton_fused"](data[0], data[3], data[4], 4, 64, 256, 1, 1)
