"""A library's layer of experts on matrices: settles its options, and splits a large batch."""

from collections.abc import Sequence
from typing import Any

import torch

from mxfp4_bundle.emitted.layers import as_dense, is_in_the_way, listed_batch, report_if_unlisted
from mxfp4_bundle.emitted.plans import PLANS, listed_plan
from mxfp4_bundle.emitted.tensors import TensorSpec, is_dense
from mxfp4_bundle.ops.moe.launching import moe_dimensions, run_moe
from mxfp4_bundle.ops.moe.signature import (
    MOE_ACTIVATIONS,
    MOE_INPUTS,
    MOE_ROUNDINGS,
    moe_most_tokens,
    moe_objection,
)


def listed_arithmetic(layer: Sequence[int], activation: str, inputs: str) -> tuple[str, str]:
    """What is left out is as shapes.yaml has it for this layer, or else the default."""
    listed = {
        (activation or key[6], inputs or key[7])
        for key in PLANS
        if key[0] == "moe" and key[2:6] == tuple(layer)
    }
    default = activation or "silu", inputs or "mxfp4"
    if len(listed) > 1 and default not in listed:
        raise ValueError(
            f"this layer is listed as {sorted(listed)}, so name its activation and inputs"
        )
    return listed.pop() if len(listed) == 1 else default


def as_indices(name: str, ids: torch.Tensor) -> torch.Tensor:
    if ids.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must have dtype torch.int32 or torch.int64, not {ids.dtype}")
    # A larger id must not wrap round to a real expert.
    return as_dense(ids if ids.dtype == torch.int32 else ids.clamp(-1, 2**31 - 1).int())


def mix_experts(
    out: torch.Tensor,
    x: torch.Tensor,
    weights: Sequence[torch.Tensor],
    topk_weights: torch.Tensor,
    topk_ids: torch.Tensor,
    expert_map: torch.Tensor | None,
    w13_bias: torch.Tensor | None,
    w2_bias: torch.Tensor | None,
    activation: str,
    inputs: str,
    rounding: str,
    limit: float | None,
    interleaved: bool,
) -> None:
    tokens, *layer = moe_dimensions(x, weights[0], topk_ids)
    hidden, width, experts, top_k = layer
    activation, inputs = listed_arithmetic(layer, activation, inputs)
    for name, word, words in (
        ("activation", activation, MOE_ACTIVATIONS),
        ("inputs", inputs, MOE_INPUTS),
        ("rounding", rounding, MOE_ROUNDINGS),
    ):
        if word not in words:
            raise ValueError(f"{name} must be one of {', '.join(words)}, not {word!r}")
    if cause := moe_objection(1, *layer):
        raise ValueError(cause)
    if not topk_weights.is_floating_point():
        raise TypeError(f"topk_weights must be floats, not {topk_weights.dtype}")
    if topk_weights.shape != topk_ids.shape or len(topk_ids) != tokens:
        found = f"{tuple(topk_weights.shape)} and {tuple(topk_ids.shape)}"
        raise ValueError(f"topk_weights and topk_ids must both be [{tokens}, top_k], not {found}")
    if not x.is_cuda:
        raise ValueError(f"x is on {x.device}; inputs must share one GPU")

    fields: dict[str, Any] = MOE_ACTIVATIONS[activation]._asdict() | {"is_interleaved": interleaved}
    fields["limit"] = fields["limit"] if limit is None else limit
    for name, bias, columns in (("w13_bias", w13_bias, 2 * width), ("w2_bias", w2_bias, hidden)):
        if bias is not None:
            fields[name] = as_dense(bias.float())
            TensorSpec(name, ("float32",), (experts, columns)).check(fields[name], x.device)
    if expert_map is not None:
        fields.update(
            expert_map=as_indices("expert_map", expert_map), expert_map_size=expert_map.numel()
        )
        TensorSpec("expert_map", ("int32",), (expert_map.numel() or 1,)).check(
            fields["expert_map"], x.device
        )
    if not tokens:
        return

    key = *layer, activation, inputs
    report_if_unlisted("moe", tokens, *key)
    is_more_than_plain = interleaved or fields.keys() & {"w13_bias", "w2_bias", "expert_map"}
    most = moe_most_tokens(hidden, width, top_k)
    step = tokens if listed_plan("moe", tokens, *key) else listed_batch("moe", *key) or most
    others = x, *weights, topk_weights, topk_ids, expert_map, w13_bias, w2_bias
    y = out if not is_in_the_way(out, *others) and is_dense(out) else out.new_empty(out.shape)
    with torch.cuda.device(x.device):
        for rows in (slice(first, first + step) for first in range(0, tokens, step)):
            plan = listed_plan("moe", len(x[rows]), *key)
            if plan and "epilogue" not in plan.takes and is_more_than_plain:
                raise ValueError(f"{plan.variant} takes no bias, expert_map or interleaved weights")
            routing = as_dense(topk_weights[rows].float()), as_indices("topk_ids", topk_ids[rows])
            run_moe(
                [as_dense(x[rows]), *weights, *routing, y[rows]],
                activation,
                inputs,
                rounding,
                **fields,
            )
    if y is not out:
        out.copy_(y)
