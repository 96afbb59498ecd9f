"""MXFP4 mixture of experts for the MI355X, from routed tokens to their weighted sum."""

from typing import Any

import torch

from mxfp4_bundle.ops.moe.launching import run_moe


def custom_kernel(data: tuple[Any, ...]) -> torch.Tensor:
    x, _, _, _, _, w13, w2, w13_scale, w2_scale, topk_weights, topk_ids, _ = data
    y = torch.empty(x.shape, dtype=torch.bfloat16, device=x.device)
    run_moe([x, w13, w13_scale, w2, w2_scale, topk_weights, topk_ids, y], "silu", "mxfp4", "away")
    return y
