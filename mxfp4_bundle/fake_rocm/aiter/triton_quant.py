"""`aiter.ops.triton.quant`, whose quantizer is the task's reference."""

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.fake_rocm.aiter import context, on_host

__all__ = ["dynamic_mxfp4_quant"]


def dynamic_mxfp4_quant(
    x: torch.Tensor, scaling_mode: str = "even"
) -> tuple[torch.Tensor, torch.Tensor]:
    """The scales come back column-major."""
    what, (m, k) = "aiter's dynamic_mxfp4_quant", x.shape
    require_whole_blocks(what, k)
    packed = x.new_empty((m, k // 2), dtype=torch.uint8)
    scales = x.new_empty((k // reference.BLOCK, m), dtype=torch.uint8).T
    on_host.launch(what, quantize_into, [x], [packed, scales])
    return packed, scales


def require_whole_blocks(what: str, k: int) -> None:
    if k % reference.BLOCK:
        context.refuse_missing(f"{what} on rows of {k} values")


def quantize_into(x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> None:
    undefined = on_host.undefined_in(x).reshape(len(x), -1, reference.BLOCK).any(2)
    codes, exponents = reference.quantize(x)
    on_host.store(packed, codes, undefined.repeat_interleave(reference.BLOCK // 2, 1))
    on_host.store(scales, exponents, undefined)
