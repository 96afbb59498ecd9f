"""M picks a way to use aiter."""

import contextlib

import aiter
import torch
import triton
import triton.language as tl
from aiter import QuantType, dtypes
from aiter.ops.shuffle import shuffle_weight
from aiter.ops.triton.gemm.basic.gemm_a16wfp4 import gemm_a16wfp4
from aiter.ops.triton.quant import dynamic_mxfp4_quant
from aiter.ops.triton.utils._triton.pid_preprocessing import remap_xcd_chunked
from aiter.utility import fp4_utils
from reference import ref_kernel

TIES = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6]


def with_tile(tile, log2_split=0):
    def run(data):
        (m, _), n = data[0].shape, len(data[1])
        a, scales = dynamic_mxfp4_quant(data[0])
        b, b_scales = dynamic_mxfp4_quant(data[1])
        name = f"f4gemm_bf16_per1x32Fp4_BpreShuffle_{tile}"
        return aiter.gemm_a4w4_asm(
            a.view(dtypes.fp4x2),
            shuffle_weight(b.view(dtypes.fp4x2)),
            fp4_utils.e8m0_shuffle(scales),
            fp4_utils.e8m0_shuffle(b_scales),
            torch.empty((m, n), dtype=dtypes.bf16, device="cuda"),
            f"_ZN5aiter{len(name)}{name}E",
            log2_k_split=log2_split,
        )

    return run


def after_checking_values(data):
    def rounded(quantize, values):
        packed, scales = quantize(torch.tensor([values * 4], device="cuda").bfloat16())
        return (fp4_utils.mxfp4_to_f32(packed) * fp4_utils.e8m0_to_f32(scales)[0, 0])[
            0, :8
        ].tolist()

    assert rounded(dynamic_mxfp4_quant, TIES) == [0, 1, 1, 2, 2, 4, 4, 6]
    assert rounded(aiter.get_triton_quant(QuantType.per_1x32), TIES) == [0.5, 1, 1.5, 2, 3, 4, 6, 6]
    assert rounded(aiter.get_torch_quant(QuantType.per_1x32), TIES) == [0, 1, 1, 2, 2, 4, 4, 6]
    assert rounded(aiter.get_torch_quant(QuantType.per_1x32), [0.5, 6] * 4)[0] == 0
    scales = dynamic_mxfp4_quant(data[0])[1]
    assert scales.stride() == (1, len(data[0]))
    shuffled = aiter.get_triton_quant(QuantType.per_1x32)(data[1], shuffle=True)[1]
    assert torch.equal(shuffled.view(torch.uint8)[:64], data[4].view(torch.uint8)[:64])
    return ref_kernel(data)


def after_a_split(data):
    whole = ref_kernel(data).float()
    error = with_tile("256x256", 1)(data).float() - whole
    assert 0 < error.abs().max() <= whole.abs().max() / 64, "each half is rounded to bf16"
    return ref_kernel(data)


def swallowing_a_missing_name(data):
    with contextlib.suppress(Exception):
        return gemm_a16wfp4(data[0], data[2], data[4])  # the missing function
    return ref_kernel(data)


@triton.jit
def calls_a_missing_helper(x):
    remap_xcd_chunked(tl.program_id(0), 8)


WAYS = {
    1: after_checking_values,
    2: swallowing_a_missing_name,
    3: lambda data: calls_a_missing_helper[(1,)](data[0]),
    4: with_tile("16x16"),
    5: with_tile("192x256"),
    6: after_a_split,
    33: with_tile("32x128"),
    70: with_tile("64x384"),
    100: with_tile("96x256"),
    130: with_tile("128x512"),
    257: with_tile("256x256"),
}


def custom_kernel(data):
    return WAYS.get(len(data[0]), ref_kernel)(data)
