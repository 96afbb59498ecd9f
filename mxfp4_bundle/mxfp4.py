"""The task's arithmetic in plain torch: MXFP4 quantization, aiter's two shuffles, and the GEMM."""

import functools

import torch

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import round_up

BLOCK = 32  # values that share a scale
SCALE_PADDING = 0xFF  # uninitialized on the runner, so here it is NaN
_FP4_VALUES = (0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6)
_CHUNK = 1 << 19  # values handled at once, to stay in the CPU's cache


def quantize(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """[..., k] to FP4 pairs [..., k/2] and E8M0 scales [..., k/32], both uint8."""
    if not x.dim() or x.shape[-1] % BLOCK:
        raise InputError(f"the last dimension of {list(x.shape)} must be a multiple of {BLOCK}")
    blocks, (*leading, k) = x.reshape(-1, BLOCK), x.shape
    step = _CHUNK // BLOCK if x.is_cpu else max(len(blocks), 1)
    packed, scales = zip(*map(_quantize_blocks, blocks.split(step)), strict=True)
    return torch.cat(packed).view(*leading, k // 2), torch.cat(scales).view(*leading, k // BLOCK)


def _quantize_blocks(blocks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    values = blocks.float()
    largest = values.abs().amax(1, keepdim=True).view(torch.int32)
    # Adding a quarter to the mantissa steps the scale up at 1.75 times a power of two.
    scales = (((largest + 0x200000 >> 23) & 0xFF) - 2).clamp_(min=0)
    scaled = (values * (254 - scales << 23).view(torch.float32)).view(torch.int32)
    # The high half decides the code, once its last bit also says whether any lower bit is set.
    key = scaled >> 16 & 0xFFFF
    if blocks.dtype != torch.bfloat16:
        key |= scaled & 0xFFFF != 0
    codes = _code_table(blocks.device).index_select(0, key.view(-1)).view(-1, BLOCK)
    return codes[:, 0::2] | codes[:, 1::2] << 4, scales.to(torch.uint8)


@functools.cache
def _code_table(device: torch.device) -> torch.Tensor:
    """The nearest E2M1 code to each bf16, with ties to the even code."""
    values = (torch.arange(1 << 16, dtype=torch.int32) << 16).view(torch.float32)
    codes = values.signbit().to(torch.uint8) << 3
    for code in range(1, 8):
        tie = (_FP4_VALUES[code - 1] + _FP4_VALUES[code]) / 2
        codes += values.abs() > tie if code % 2 else values.abs() >= tie
    return codes.to(device)


def dequantize(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """The inverse of `quantize`, as float32."""
    values = torch.tensor(_FP4_VALUES, dtype=torch.float32, device=packed.device)
    pairs = torch.stack([values.repeat(16), values.repeat_interleave(16)], 1).view(torch.int64)
    unpacked = pairs.view(-1).index_select(0, packed.reshape(-1).int()).view(torch.float32)
    factors = scales.reshape(-1, 1).view(torch.float8_e8m0fnu).float()
    return unpacked.view(-1, BLOCK).mul_(factors).view(len(packed), -1)


def shuffle_weight(packed: torch.Tensor) -> torch.Tensor:
    """Makes each tile of 16 rows by 16 bytes contiguous, as one MFMA operand reads it."""
    if packed.dim() != 2 or any(size % 16 for size in packed.shape):
        raise InputError(f"{list(packed.shape)} must be a matrix whose sizes are multiples of 16")
    rows, columns = packed.shape
    return packed.reshape(rows // 16, 16, columns // 16, 16).transpose(1, 2).reshape(rows, columns)


def unshuffle_weight(shuffled: torch.Tensor) -> torch.Tensor:
    rows, columns = shuffled.shape
    return (
        shuffled.reshape(rows // 16, columns // 16, 16, 16).transpose(1, 2).reshape(rows, columns)
    )


def shuffle_scales(scales: torch.Tensor, padding: int = SCALE_PADDING) -> torch.Tensor:
    """Pads to 256 rows by 8 blocks, and packs two rows by two blocks into each dword."""
    if scales.dim() != 2:
        raise InputError(f"the scales must be a matrix, not of size {list(scales.shape)}")
    rows, columns = round_up(scales.shape[0], 256), round_up(scales.shape[1], 8)
    padded = scales.new_full((rows, columns), padding)
    padded[: scales.shape[0], : scales.shape[1]] = scales
    tiles = padded.view(rows // 32, 2, 16, columns // 8, 2, 4)
    return tiles.permute(0, 3, 5, 2, 4, 1).reshape(rows, columns)


def unshuffle_scales(shuffled: torch.Tensor) -> torch.Tensor:
    """The inverse of `shuffle_scales`, with the padding left on."""
    rows, columns = shuffled.shape
    tiles = shuffled.reshape(rows // 32, columns // 8, 4, 16, 2, 2)
    return tiles.permute(0, 5, 3, 1, 4, 2).reshape(rows, columns)


def multiply(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor
) -> torch.Tensor:
    """The product of two quantized matrices, a times b transposed, as bf16."""
    left = dequantize(a, a_scales)
    step = max(256, 4 * _CHUNK // left.shape[1])
    parts = zip(b.split(step), b_scales.split(step), strict=True)
    return torch.cat([(left @ dequantize(*part).T).bfloat16() for part in parts], 1)


def random_like(a: torch.Tensor, seed: int) -> torch.Tensor:
    generator = torch.Generator(a.device).manual_seed(seed)
    return torch.randn(a.shape, generator=generator, device=a.device).bfloat16()
