"""Checks the tensors of a layer of experts, and runs the plan for their shape."""

from typing import Any

import torch

from mxfp4_bundle.emitted.plans import FALLBACKS, launch_plan, listed_plan
from mxfp4_bundle.ops.moe.signature import MOE_ROUNDINGS, moe_objection, moe_tensors


def moe_dimensions(
    x: torch.Tensor, w13: torch.Tensor, topk_ids: torch.Tensor
) -> tuple[int, int, int, int, int]:
    if (x.dim(), w13.dim(), topk_ids.dim()) != (2, 3, 2):
        raise ValueError("x and topk_ids must have two dimensions, and w13 three")
    return len(x), x.shape[1], w13.shape[1] // 2, len(w13), topk_ids.shape[1]


def run_moe(
    tensors: list[torch.Tensor], activation: str, inputs: str, rounding: str, **fields: Any
) -> None:
    """Checks the tensors of `moe_tensors`, the result among them, and launches their plan."""
    x, sizes = tensors[0], moe_dimensions(tensors[0], tensors[1], tensors[6])
    if cause := moe_objection(*sizes):
        raise ValueError(cause)
    for spec, tensor in zip(moe_tensors(*sizes), tensors, strict=True):
        # Scales may have a dimension for the experts, and lack the padding of their rows.
        rows = {"w13_scale": sizes[3] * 2 * sizes[2], "w2_scale": sizes[3] * sizes[1]}.get(
            spec.name
        )
        is_unpadded = (
            rows and tensor.numel() == rows * spec.size[1] and tensor.shape[-1] == spec.size[1]
        )
        (spec._replace(size=tuple(tensor.shape)) if is_unpadded else spec).check(tensor, x.device)
        fields[spec.name] = tensor
    fields.update(zip(("tokens", "hidden", "intermediate", "experts", "top_k"), sizes, strict=True))
    label = "tokens={}, hidden={}, intermediate={}, experts={}, top_k={}".format(*sizes)
    plan = listed_plan("moe", *sizes, activation, inputs) or FALLBACKS.get("moe_generic")
    if not plan:
        raise ValueError(f"no kernel for experts with {label}; list them in shapes.yaml")
    if plan.variant == "moe_generic":  # whose sizes no table knows
        fields["workspace"] = x.new_empty(tensors[6].numel() * sizes[2])
    fields["step_up"], fields["tie_bits"] = MOE_ROUNDINGS[rounding]
    launch_plan(
        "moe",
        plan,
        label,
        x.device,
        activation=activation.encode(),
        inputs=inputs.encode(),
        **fields,
    )
