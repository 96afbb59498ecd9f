"""Shuffles a checkpoint's weights for a library's GEMM."""

import torch

from mxfp4_bundle.emitted.layers import listed_batch, shuffled_scales, shuffled_tiles, zero_padded
from mxfp4_bundle.emitted.tensors import E8M0_TYPES, FP4_TYPES, has_dtype, next_multiple


def prepare_weight(
    weight: torch.Tensor, weight_scale: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """B_shuffle and B_scale_sh from a checkpoint's [N, K/2] and [N, K/32], on their device."""
    if not (has_dtype(weight, FP4_TYPES) and has_dtype(weight_scale, E8M0_TYPES)):
        found = f"{weight.dtype} and {weight_scale.dtype}"
        raise TypeError(f"weight and weight_scale must be uint8, not {found}")
    if weight.dim() != 2 or not weight.numel() or weight.shape[1] % 16:
        found = str(list(weight.shape))
        raise ValueError(f"weight must be [N, K/2] with K a multiple of 32, not {found}")
    if weight_scale.shape != (size := (len(weight), weight.shape[1] // 16)):
        raise ValueError(f"weight_scale must have size {size}, not {tuple(weight_scale.shape)}")
    values, scales = (each.detach().view(torch.uint8) for each in (weight, weight_scale))
    return shuffled_values(values), shuffled_scales(scales)


def weight_columns(n: int, k: int) -> int:
    """B_shuffle always has N rows. Padding N and K to multiples of 64 only makes them wider."""
    return -(-next_multiple(n, 64) * next_multiple(k, 64) // (2 * n))


def shuffled_values(weight: torch.Tensor) -> torch.Tensor:
    n, k = len(weight), 2 * weight.shape[1]
    tiles = shuffled_tiles(zero_padded(weight, next_multiple(n, 64), next_multiple(k, 64) // 2))
    return zero_padded(tiles.reshape(-1), n * weight_columns(n, k)).view(n, -1)


def listed_rows(n: int, k: int) -> int:
    """The M up to which every batch of a layer is listed; 0 if a single row is not."""
    return listed_batch("gemm", next_multiple(n, 64), next_multiple(k, 64))
