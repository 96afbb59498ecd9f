"""`aiter.fused_moe`, as the MoE leaderboard's reference calls it. Our own reference computes it."""

from typing import Any

import torch

from mxfp4_bundle.fake_rocm.aiter import context, on_host
from mxfp4_bundle.fake_rocm.aiter.enums import ActivationType, QuantType
from mxfp4_bundle.ops.registry import OPS

__all__ = ["fused_moe"]


def fused_moe(
    hidden_states: torch.Tensor,
    w1: torch.Tensor,
    w2: torch.Tensor,
    topk_weight: torch.Tensor,
    topk_ids: torch.Tensor,
    expert_mask: torch.Tensor | None = None,
    activation: int = ActivationType.Silu,
    quant_type: int = QuantType.No,
    doweight_stage1: bool = False,
    w1_scale: torch.Tensor | None = None,
    w2_scale: torch.Tensor | None = None,
    **options: Any,
) -> torch.Tensor:
    others = expert_mask, doweight_stage1, *options.values()
    is_plain = (activation, quant_type) == (ActivationType.Silu, QuantType.per_1x32) and not any(
        isinstance(each, torch.Tensor) or each for each in others
    )
    if not is_plain or w1_scale is None or w2_scale is None:
        context.refuse("aiter's fused_moe is modelled only as the leaderboard's reference calls it")
    reference = OPS["moe"].reference_entry(None)

    def kernel(x: torch.Tensor, *rest: torch.Tensor) -> None:
        *given, y = rest
        on_host.store(y, reference((x, *given, None)))

    out = torch.empty_like(hidden_states)
    read = hidden_states, w1, w2, w1_scale, w2_scale, topk_weight, topk_ids
    on_host.launch("aiter's fused_moe", kernel, read, [out], is_gemm=True)
    return out
