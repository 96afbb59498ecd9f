"""aiter's usual path as a submission: its Triton quantizer, and then its assembly GEMM."""

from typing import Any

import aiter
from aiter.utility.fp4_utils import dynamic_mxfp4_quant


def custom_kernel(data: Any) -> Any:
    a, a_scales = dynamic_mxfp4_quant(data[0], shuffle=True)
    return aiter.gemm_a4w4(a, data[3], a_scales, data[4], bpreshuffle=True)
