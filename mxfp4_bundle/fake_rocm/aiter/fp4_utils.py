"""`aiter.utility.fp4_utils`."""

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.fake_rocm.aiter import context, on_host
from mxfp4_bundle.fake_rocm.aiter.triton_quant import quantize_into, require_whole_blocks

__all__ = [
    "dynamic_mxfp4_quant",
    "e8m0_shuffle",
    "e8m0_to_f32",
    "f32_to_e8m0",
    "f32_to_mxfp4",
    "mxfp4_to_f32",
]

_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_ONE = 127  # as a scale


def _encode(values: torch.Tensor, ties_to_even: bool) -> torch.Tensor:
    codes, sizes = values.signbit().to(torch.uint8) << 3, values.abs()
    for code in range(1, 8):
        tie = (_MAGNITUDES[code - 1] + _MAGNITUDES[code]) / 2
        codes = codes + (sizes > tie if ties_to_even and code % 2 else sizes >= tie)
    return codes[..., 0::2] | codes[..., 1::2] << 4


def f32_to_mxfp4(x: torch.Tensor) -> torch.Tensor:
    return _encode(x.float(), ties_to_even=True).view(torch.float4_e2m1fn_x2)


def mxfp4_to_f32(x: torch.Tensor) -> torch.Tensor:
    pairs = x.view(torch.uint8) if x.element_size() == 1 else x
    sizes = torch.tensor(_MAGNITUDES, device=x.device)
    return torch.cat([sizes, -sizes])[torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2).long()]


def f32_to_e8m0(x: torch.Tensor) -> torch.Tensor:
    """The nearest power of two, with 1.5 going up."""
    bits = x.view(torch.int32) & 0x7FFFFFFF
    exponents = (bits.clamp(max=0x7F800000) + 0x400000 >> 23) * (bits != 0x400000)
    return exponents.to(torch.uint8).view(torch.float8_e8m0fnu)


def e8m0_to_f32(scale_e8m0_biased: torch.Tensor) -> torch.Tensor:
    return scale_e8m0_biased.view(torch.float8_e8m0fnu).float()


def _padded(scales: torch.Tensor, rows: int, blocks: int) -> torch.Tensor:
    return scales.new_empty((round_up(rows, 256), round_up(blocks, 8)), dtype=torch.uint8)


def _shuffle(scales: torch.Tensor, destination: torch.Tensor) -> None:
    undefined = reference.shuffle_scales(on_host.undefined_in(scales), padding=True)
    on_host.store(destination, reference.shuffle_scales(scales), undefined)


def e8m0_shuffle(scale: torch.Tensor | None) -> torch.Tensor | None:
    """The padding is left undefined."""
    if scale is None or scale.dtype == torch.float32:
        return scale
    if scale.ndim != 2:
        raise AssertionError("scale must be a 2D tensor")
    if scale.element_size() != 1:
        context.refuse_missing(f"aiter's e8m0_shuffle of {scale.dtype}")
    shuffled = _padded(scale, *scale.shape)
    on_host.launch("aiter's e8m0_shuffle", _shuffle, [scale.view(torch.uint8)], [shuffled])
    return shuffled.view(scale.dtype)


def dynamic_mxfp4_quant(
    x: torch.Tensor, scaling_mode: str = "even", shuffle: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Not the reference's quantizer: it has the same scales, but rounds ties away from zero."""
    what = "aiter's fp4_utils.dynamic_mxfp4_quant"
    m, k = x.shape
    require_whole_blocks(what, k)
    blocks = k // reference.BLOCK
    if shuffle and blocks % 8 and m > 32:  # its groups of rows then overlap
        context.refuse_missing(f"{what} with shuffled scales for K = {k}")
    packed, scales = x.new_empty((m, k // 2), dtype=torch.uint8), _padded(x, m, blocks)
    plain = torch.empty_like(scales) if shuffle else scales

    def kernel(
        x: torch.Tensor, packed: torch.Tensor, plain: torch.Tensor, scales: torch.Tensor
    ) -> None:
        on_host.store(plain[: round_up(m, 32) if shuffle else m], torch.tensor(_ONE * shuffle))
        quantize_into(x, packed, plain[:m, :blocks])
        factors = e8m0_to_f32(plain[:m, :blocks]).repeat_interleave(reference.BLOCK, 1)
        packed.copy_(_encode(x.float() / factors, ties_to_even=False))
        if shuffle:
            _shuffle(plain, scales)

    on_host.launch(what, kernel, [x], [packed, plain, scales])
    context.gpu.note(f"{what} rounds ties away from zero; the reference rounds them to even")
    return packed.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu)
