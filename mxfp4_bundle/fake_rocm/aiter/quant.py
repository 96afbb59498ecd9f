"""`aiter.ops.quant`. Its MXFP4 quantizers differ from the reference's as the real ones do."""

import importlib
from collections.abc import Callable
from typing import Any

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.fake_rocm.aiter import context
from mxfp4_bundle.fake_rocm.aiter.enums import QuantType

__all__ = [
    "get_hip_quant",
    "get_torch_quant",
    "get_triton_quant",
    "per_1x32_f4_quant",
    "per_1x32_f4_quant_triton",
]

Quantizer = Callable[..., tuple[torch.Tensor, Any]]


def _fp4_utils() -> Any:
    return importlib.import_module("aiter.utility.fp4_utils")  # a checkout's, if there is one


def per_1x32_f4_quant(
    x: torch.Tensor,
    scale: None = None,
    quant_dtype: torch.dtype = torch.float4_e2m1fn_x2,
    shuffle: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    context.gpu.note(
        "aiter's per_1x32_f4_quant steps a scale up at 1.5 times a power of two; "
        "the reference does at 1.75"
    )
    utils, blocks = _fp4_utils(), x.float().view(-1, reference.BLOCK)
    scales = utils.f32_to_e8m0(blocks.abs().amax(1, keepdim=True) / 4)
    packed = utils.f32_to_mxfp4(blocks / utils.e8m0_to_f32(scales)).view(*x.shape[:-1], -1)
    scales = scales.view(torch.uint8).view(-1, x.shape[-1] // reference.BLOCK)
    return packed, (utils.e8m0_shuffle(scales) if shuffle else scales).view(torch.float8_e8m0fnu)


def per_1x32_f4_quant_triton(
    x: torch.Tensor,
    scale: None = None,
    quant_dtype: torch.dtype = torch.float4_e2m1fn_x2,
    shuffle: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    return _fp4_utils().dynamic_mxfp4_quant(x, shuffle=shuffle)


def _choose(family: str, kind: int, mxfp4: Quantizer | None) -> Quantizer:
    if kind == QuantType.No:
        return lambda x, *args, **kwargs: (x, None)
    if kind == QuantType.per_1x32 and mxfp4:
        return mxfp4
    name = f"aiter's {family} quantizer for {QuantType(kind).name}"
    return lambda *args, **kwargs: context.refuse_missing(name)


def get_torch_quant(qType: int) -> Quantizer:
    return _choose("torch", qType, per_1x32_f4_quant)


def get_triton_quant(qType: int) -> Quantizer:
    return _choose("Triton", qType, per_1x32_f4_quant_triton)


def get_hip_quant(qType: int) -> Quantizer:
    return _choose("HIP", qType, None)
