"""The `reference` module that the runner puts beside a submission. Like it, this calls aiter."""

import aiter
import torch
from aiter import dtypes
from aiter.ops.triton.quant import dynamic_mxfp4_quant
from aiter.utility.fp4_utils import e8m0_shuffle
from utils import make_match_reference

from mxfp4_bundle.mxfp4 import BLOCK
from mxfp4_bundle.ops.gemm.operands import ATOL, RTOL, Operands
from mxfp4_bundle.ops.gemm.shape import Shape

SCALE_GROUP_SIZE = BLOCK


def _quant_mxfp4(x: torch.Tensor, shuffle: bool = True) -> tuple[torch.Tensor, torch.Tensor]:
    packed, scales = dynamic_mxfp4_quant(x)
    scales = e8m0_shuffle(scales) if shuffle else scales
    return packed.view(dtypes.fp4x2), scales.view(dtypes.fp8_e8m0)


def generate_input(m: int, n: int, k: int, seed: int) -> tuple[torch.Tensor, ...]:
    return Operands.generate(Shape(m, n, k), seed, "cuda").arguments


def ref_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, a_scales = _quant_mxfp4(data[0].contiguous())
    return aiter.gemm_a4w4(a, data[3], a_scales, data[4], dtype=dtypes.bf16, bpreshuffle=True)


check_implementation = make_match_reference(ref_kernel, rtol=RTOL, atol=ATOL)
