"""`aiter.ops.triton.quant`, whose quantizer is the task's reference."""

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.fake_rocm.aiter import context

__all__ = ["dynamic_mxfp4_quant"]


def dynamic_mxfp4_quant(
    x: torch.Tensor, scaling_mode: str = "even"
) -> tuple[torch.Tensor, torch.Tensor]:
    """The scales come back column-major."""
    m, k = x.shape
    packed = x.new_empty((m, k // 2), dtype=torch.uint8)
    scales = x.new_empty((k // reference.BLOCK, m), dtype=torch.uint8).T
    quantize_into("aiter's dynamic_mxfp4_quant", x, packed, scales)
    return packed, scales


def quantize_into(what: str, x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> None:
    context.require_gpu(what, x)
    if x.shape[1] % reference.BLOCK:
        context.refuse_missing(f"{what} on rows of {x.shape[1]} values")

    def step(stream: int) -> None:
        context.gpu.stand_in(what)
        _quantize_on_host(x, packed, scales)

    context.gpu.queues.submit(context.gpu.queues.current.stream, step)


def _quantize_on_host(x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> None:
    with context.on_host():
        junk = context.memory.shadow(x).reshape(len(x), -1, reference.BLOCK).any(2)
        codes, exponents = reference.quantize(x)
        context.store(packed, codes, junk.repeat_interleave(reference.BLOCK // 2, 1))
        context.store(scales, exponents, junk)
