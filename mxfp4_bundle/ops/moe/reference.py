"""Mixture of experts in plain torch. It touches only the experts that are hit."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mxfp4_bundle.mxfp4 import BLOCK, dequantize, unshuffle_scales, unshuffle_weight
from mxfp4_bundle.ops.moe.signature import MOE_ACTIVATIONS, MOE_ROUNDINGS, GatedActivation

_LAST_BITS = 2.0**-17  # by which a right kernel's h may differ, as its sums and its exp are its own


class Expert(NamedTuple):
    """One expert's weights, in fp32."""

    w13: Tensor
    w2: Tensor
    w13_bias: Tensor | float = 0.0
    w2_bias: Tensor | float = 0.0


@dataclasses.dataclass(frozen=True)
class Arithmetic:
    activation: GatedActivation = MOE_ACTIVATIONS["silu"]
    inputs: str = "mxfp4"
    rounding: str = "even"
    rounds_h: bool = True  # to bf16, before it is quantized

    def quantized(self, values: Tensor) -> Tensor:
        """The fp32 values that are multiplied in place of these."""
        if self.inputs == "bf16":
            return values.float()
        blocks = values.float().reshape(-1, BLOCK)
        largest = blocks.abs().amax(1, keepdim=True).view(torch.int32)
        step_up, tie_bits = MOE_ROUNDINGS[self.rounding]
        step_up, top = (step_up, 2) if self.inputs == "mxfp4" else (0x1F, 8)
        exponents = ((largest + (step_up << 16) >> 23) - top).clamp_(min=0)
        scales = exponents.byte().view(torch.float8_e8m0fnu).float()
        scaled = blocks / scales
        if self.inputs == "mxfp8":
            return (scaled.to(torch.float8_e4m3fn).float() * scales).view(values.shape)
        size = scaled.abs()
        spacing = torch.where(size < 2, 0.5, torch.where(size < 4, 1.0, 2.0))
        steps = size / spacing
        nearest = steps.trunc() + (steps.frac() >= 0.5) if tie_bits else steps.round()
        return ((nearest * spacing).clamp_(max=6).copysign(scaled) * scales).view(values.shape)

    def activated(self, gate: Tensor, up: Tensor) -> Tensor:
        limit, alpha, beta, gate_cap, up_cap = self.activation
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
        sigmoid = 1 / (1 + torch.exp(-alpha * gate))
        if gate_cap:
            gate, up = gate_cap * torch.tanh(gate / gate_cap), up_cap * torch.tanh(up / up_cap)
        return gate * sigmoid * (up + beta)


class Mixture(NamedTuple):
    y: Tensor  # fp32
    # How far each element can move if some h that lies on a step of its quantizing falls the
    # other way.
    slack: Tensor


def mixture(
    x: Tensor,
    expert_of: Callable[[int], Expert | None],
    topk_weights: Tensor,
    topk_ids: Tensor,
    arithmetic: Arithmetic,
) -> Mixture:
    """Computes the layer. `expert_of` gives None for an id that adds nothing."""
    rows = arithmetic.quantized(x)
    y, slack = torch.zeros_like(rows), torch.zeros_like(rows)

    def quantized(h: Tensor) -> Tensor:
        return arithmetic.quantized(h.bfloat16() if arithmetic.rounds_h else h)

    for number in topk_ids.unique().tolist():
        if (expert := expert_of(number)) is None:
            continue
        tokens, slots = (topk_ids == number).nonzero().T
        weights = topk_weights[tokens, slots, None].float()
        h = arithmetic.activated(*(rows[tokens] @ expert.w13.T + expert.w13_bias).chunk(2, 1))
        y.index_add_(0, tokens, weights * (quantized(h) @ expert.w2.T + expert.w2_bias))
        if arithmetic.inputs != "bf16":
            doubt = (quantized(h * (1 + _LAST_BITS)) - quantized(h * (1 - _LAST_BITS))).abs()
            some = doubt.any(0)
            slack.index_add_(
                0, tokens, weights.abs() * (doubt[:, some] @ expert.w2[:, some].abs().T)
            )
    return Mixture(y, slack)


def shuffled_experts(
    w13: Tensor, w2: Tensor, w13_scale: Tensor, w2_scale: Tensor
) -> Callable[[int], Expert | None]:
    """A function that dequantizes one expert of the tensors that kernels get."""

    def matrix(values: Tensor, scales: Tensor, expert: int) -> Tensor:
        _, n, half = values.shape
        rows = scales.view(torch.uint8).view(-1, scales.shape[-1])[expert * n :][:n]
        codes = unshuffle_weight(values.view(torch.uint8)[expert])
        return dequantize(codes, unshuffle_scales(rows)[:, : 2 * half // BLOCK])

    return lambda number: (
        Expert(matrix(w13, w13_scale, number), matrix(w2, w2_scale, number))
        if 0 <= number < len(w13)
        else None
    )


def boards_reference(data: tuple[Any, ...]) -> Tensor:
    """The right result for what the leaderboard gives `custom_kernel`."""
    x, *_, w13, w2, w13_scale, w2_scale, weights, ids, _ = data
    experts = shuffled_experts(w13, w2, w13_scale, w2_scale)
    return mixture(x, experts, weights, ids, Arithmetic(rounding="away")).y.bfloat16()
