"""Quantizes A with quantize_a.hip, then multiplies with one of AMD's assembly kernels."""

import torch


def aiter_operands(a, b_shuffle, b_scale_sh, launch_hip):
    """A, B, and the scales of each."""
    from aiter import dtypes

    fp4x2, fp8_e8m0 = dtypes.fp4x2, dtypes.fp8_e8m0
    m, k = a.shape
    # The workspace is packed A and then its scales, padded to 256 rows as aiter's own are.
    scales_start, scale_rows = (m * k // 2 + 255) // 256 * 256, (m + 255) // 256 * 256
    workspace = a.new_empty(scales_start + scale_rows * k // 32, dtype=torch.uint8)
    launch_hip(a, b_shuffle, b_scale_sh, None, workspace)
    return (
        workspace[: m * k // 2].view(m, k // 2).view(fp4x2),
        b_shuffle.view(fp4x2),
        workspace[scales_start:].view(scale_rows, k // 32).view(fp8_e8m0),
        b_scale_sh.view(fp8_e8m0),
    )


def aiter_asm(a, b_shuffle, b_scale_sh, launch_hip, tile_m, tile_n):
    import aiter

    out = a.new_empty(
        ((len(a) + 31) // 32 * 32, len(b_shuffle))
    )  # aiter asks for groups of 32 rows
    name = f"f4gemm_bf16_per1x32Fp4_BpreShuffle_{tile_m}x{tile_n}"
    aiter.gemm_a4w4_asm(
        *aiter_operands(a, b_shuffle, b_scale_sh, launch_hip),
        out,
        f"_ZN5aiter{len(name)}{name}E",
        bpreshuffle=True,
        log2_k_split=0,  # a split adds in bf16, which is too coarse for the task's tolerance
    )
    return out[: len(a)]


def aiter_tuned(a, b_shuffle, b_scale_sh, launch_hip):
    import aiter

    return aiter.gemm_a4w4(*aiter_operands(a, b_shuffle, b_scale_sh, launch_hip), bpreshuffle=True)
