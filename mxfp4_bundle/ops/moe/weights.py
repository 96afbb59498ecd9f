"""Shuffles a checkpoint's experts for a library."""

import torch

from mxfp4_bundle.emitted.layers import shuffled_scales, shuffled_tiles
from mxfp4_bundle.emitted.tensors import E8M0_TYPES, FP4_TYPES, has_dtype
from mxfp4_bundle.ops.moe.signature import moe_objection


def prepare_experts(
    w13: torch.Tensor, w13_scale: torch.Tensor, w2: torch.Tensor, w2_scale: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """Shuffles a checkpoint's experts for the kernels.

    They are [E, 2I, H/2] with the gate's rows first, [E, 2I, H/32], [E, H, I/2] and [E, H, I/32].
    """
    if w2.dim() != 3:
        raise ValueError(f"w2 must be [E, H, I/2], not {list(w2.shape)}")
    experts, hidden, width = len(w2), w2.shape[1], 2 * w2.shape[2]
    if cause := moe_objection(1, hidden, width, experts, 1):
        raise ValueError(cause)
    prepared = []
    for name, tensor, dtypes, size in (
        ("w13", w13, FP4_TYPES, (experts, 2 * width, hidden // 2)),
        ("w13_scale", w13_scale, E8M0_TYPES, (experts, 2 * width, hidden // 32)),
        ("w2", w2, FP4_TYPES, tuple(w2.shape)),
        ("w2_scale", w2_scale, E8M0_TYPES, (experts, hidden, width // 32)),
    ):
        if not has_dtype(tensor, dtypes):
            raise TypeError(f"{name} must be uint8, not {tensor.dtype}")
        if tensor.shape != size:
            raise ValueError(
                f"to go with w2, {name} must have size {size}, not {tuple(tensor.shape)}"
            )
        data = tensor.detach().view(torch.uint8)
        is_values = dtypes == FP4_TYPES
        prepared.append(
            shuffled_tiles(data).contiguous() if is_values else shuffled_scales(data.flatten(0, 1))
        )
    return tuple(prepared)
