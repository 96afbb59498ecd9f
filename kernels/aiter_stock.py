"""aiter's own path, with the calls that the task's reference makes."""

import torch


def aiter_stock(a, b_shuffle, b_scale_sh):
    import aiter
    from aiter import dtypes
    from aiter.ops.triton.quant import dynamic_mxfp4_quant
    from aiter.utility.fp4_utils import e8m0_shuffle

    a_q, a_scale = dynamic_mxfp4_quant(a)
    out = aiter.gemm_a4w4(
        a_q.view(dtypes.fp4x2),
        b_shuffle.view(dtypes.fp4x2),
        e8m0_shuffle(a_scale).view(dtypes.fp8_e8m0),
        b_scale_sh.view(dtypes.fp8_e8m0),
        dtype=dtypes.bf16,
        bpreshuffle=True,
    )
    if IS_LIBRARY:  # noqa: F821
        # aiter's quantizer turns an infinity or a NaN into ordinary numbers.
        out.masked_fill_(~a.isfinite().all(1, keepdim=True), torch.nan)
    return out
