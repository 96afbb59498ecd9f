"""Runs a batch that an engine was about to give aiter's fused MoE, if the library lists it.

The engine's own tensors are read where they lie. So nothing follows a reload, and the next batch
may go to aiter.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.serving.plugin import Plugin

_COARSEST_FIRST = ("mxfp4", "mxfp8", "bf16")
# What aiter's SwiGLU has built in, and the library's SiTU. A config's None means the same.
OAI_ALPHAS, OAI_BETAS, SITU_CAPS = (None, 1.702), (None, 1), (4, 25)


class Experts(NamedTuple):
    """A layer, padded and shuffled for aiter."""

    w13: Tensor
    w13_scale: Tensor
    w2: Tensor
    w2_scale: Tensor
    biases: tuple[Tensor | None, Tensor | None]
    mask: Tensor | None  # 1 for each id that is on this GPU, where they lie in the ids' order
    activation: str  # silu, swiglu_oai or situ
    limit: float | None  # none, or 0, leaves the activation as it is
    is_interleaved: bool

    def inputs_for(self, tokens: int) -> str:
        """The coarsest format that we may give the activations: aiter's, or a finer one."""
        if self.activation == "situ":
            flags = {"AITER_SITUV2_A8W4": "mxfp8", "AITER_SITUV2_A4W4": "mxfp4"}
            return next((flags[name] for name in flags if os.environ.get(name) == "1"), "bf16")
        if self.activation == "swiglu_oai":  # aiter quantizes large batches only
            return "bf16"
        if self.is_interleaved:
            bound = int(os.environ.get("AITER_BF16_FP8_MOE_BOUND", "256"))
            return "bf16" if tokens < bound else "mxfp8"
        return "mxfp4"


def declines(plugin: Plugin, causes: Mapping[str, object]) -> bool:
    """Whether any of these holds. The log names the first that does."""
    if cause := next((cause for cause, holds in causes.items() if holds), None):
        plugin.decline("a layer of experts", cause)
    return bool(cause)


def mix(
    plugin: Plugin,
    experts: Experts,
    x: Tensor,
    topk_weights: Tensor,
    topk_ids: Tensor,
    out: Tensor | None,
    inputs: str = "",
) -> Tensor | None:
    """Runs a layer of experts on the library, or gives None if the engine is to run this batch.

    `inputs` is for an engine that overrules aiter.
    """
    if not (len(x) and (library := plugin.library)):
        return None
    sizes = library.moe_dimensions(x, experts.w13, topk_ids)
    tokens, hidden, width, count, top_k = sizes
    weights = _weights_of(experts, hidden, width)
    causes = {
        f"its input is {x.dtype}": x.dtype != torch.bfloat16,
        "its weights are not laid out as expected": not weights,
        "its result differs from its input in size or type": out is not None
        and (out.shape, out.dtype) != (x.shape, x.dtype),
        (objection := library.moe_objection(1, *sizes[1:])): objection,
    }
    if declines(plugin, causes):
        return None

    is_clamped = experts.activation == "silu" and experts.limit
    activation = "clamped_silu" if is_clamped else experts.activation
    label = f"a layer of {count} experts ({hidden}x{width}, top {top_k}, {activation})"
    allowed = _COARSEST_FIRST[_COARSEST_FIRST.index(inputs or experts.inputs_for(tokens)) :]
    for inputs in allowed:
        plan = library.listed_plan("moe", *sizes, activation, inputs)
        if plan and "epilogue" in plan.takes:
            if plugin.losses.includes("moe", *sizes, activation, inputs):
                plugin.decline(label, "only in batches at which aiter is estimated to be faster")
                return None
            plugin.say(f"{label} runs its listed batches on the library, with {inputs} inputs")
            mask = experts.mask
            return library.mxfp4_moe(
                *(x, *weights, topk_weights, topk_ids),
                expert_map=None if mask is None else mask.cumsum(0, dtype=torch.int32) * mask - 1,
                biases=experts.biases,
                out=out,
                activation=activation,
                inputs=inputs,
                rounding="up",
                limit=experts.limit or None,
                interleaved=experts.is_interleaved,
            )
    plugin.decline(label, f"only in batches that the library lacks with {allowed[0]} inputs")
    plugin.record_miss("moe", *sizes, activation, allowed[0])
    return None


def _weights_of(experts: Experts, hidden: int, width: int) -> list[Tensor]:
    """The weights as the library takes them, or none. The engines shape the scales variously."""
    weights, count = [], len(experts.w13)
    for values, scales, n, k in (
        (experts.w13, experts.w13_scale, 2 * width, hidden),
        (experts.w2, experts.w2_scale, hidden, width),
    ):
        blocks = round_up(k // 32, 8)
        if not (
            values.shape == (count, n, k // 2)
            and scales.numel() in (count * n * blocks, round_up(count * n, 256) * blocks)
            and all(each.element_size() == 1 and each.is_contiguous() for each in (values, scales))
        ):
            return []
        weights += [values.view(torch.uint8), scales.view(torch.uint8).view(-1, blocks)]
    return weights
