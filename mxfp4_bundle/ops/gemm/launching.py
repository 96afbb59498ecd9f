"""Runs the GEMM's plan for a shape."""

from typing import Any

import torch

from mxfp4_bundle.emitted.plans import FALLBACKS, Plan, launch_plan, listed_plan


def find_plan(m: int, n: int, k: int) -> Plan:
    # Unless K is a multiple of 256, any other fallback would multiply by the scales' padding.
    fallbacks = (plan for plan in FALLBACKS.values() if plan.variant == "generic" or k % 256 == 0)
    if plan := listed_plan("gemm", m, n, k) or next(fallbacks, None):
        return plan
    raise ValueError(f"no kernel for the shape {m}x{n}x{k}; list it in shapes.yaml")


def launch_hip(
    a: torch.Tensor,
    b_shuffle: torch.Tensor,
    b_scale_sh: torch.Tensor,
    out: torch.Tensor | None,
    workspace: torch.Tensor | None,
    bias: torch.Tensor | None = None,
) -> None:
    """Runs this shape's case of the C++ switch, for a variant whose Python has allocated."""
    plan = find_plan(len(a), len(b_shuffle), a.shape[1])
    launch_gemm(plan, a, b_shuffle, b_scale_sh, out, bias, workspace=workspace)


def launch_gemm(
    plan: Plan,
    a: torch.Tensor,
    b: torch.Tensor,
    b_scale: torch.Tensor,
    c: torch.Tensor | None,
    bias: torch.Tensor | None = None,
    **fields: Any,
) -> None:
    m, n, k, dtype = len(a), len(b), 2 * b.shape[1], getattr(c, "dtype", None)
    fields["float_bias" if getattr(bias, "dtype", None) == torch.float32 else "bias"] = bias
    fields.update(is_half=dtype == torch.float16, is_float=dtype == torch.float32)
    fields.update(a=a, b=b, b_scale=b_scale, c=c, m=m, n=n, k=k)
    launch_plan("gemm", plan, f"{m}x{n}x{k}", a.device, **fields)


def run_gemm(plan: Plan, a: torch.Tensor, b: torch.Tensor, b_scale: torch.Tensor) -> torch.Tensor:
    """Gives a new bf16 result, as every variant can."""
    if plan.run:
        return plan.run(a, b, b_scale)
    out = torch.empty((len(a), len(b)), dtype=torch.bfloat16, device=a.device)
    launch_gemm(plan, a, b, b_scale, out)
    return out
