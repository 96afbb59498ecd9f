"""The usual mistakes in mixture of experts, each as the output that it would give."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from mxfp4_bundle.ops.moe.operands import Operands
from mxfp4_bundle.ops.moe.reference import Arithmetic, Expert, mixture

_ROUNDINGS = {
    "even": "ties are rounded to even, with a scale that steps up at 1.75",
    "away": "ties are rounded away from zero",
    "up": "the scale steps up past 1.5 times a power of two, and not at 1.75",
}


def guesses(
    operands: Operands, arithmetic: Arithmetic, tokens: Tensor
) -> Iterator[tuple[str, Tensor]]:
    """Each usual mistake, with what it would give for these tokens."""
    x, weights, ids = (t[tokens] for t in (operands.x, operands.topk_weights, operands.topk_ids))
    experts, top_k = operands.shape.experts, operands.shape.top_k

    def y(
        weights: Tensor = weights,
        ids: Tensor = ids,
        arithmetic: Arithmetic = arithmetic,
        expert_of: Callable[[int], Expert | None] = operands.expert,
    ) -> Tensor:
        return mixture(x, expert_of, weights, ids, arithmetic).y

    def swapped(number: int) -> Expert | None:
        expert = operands.expert(number)
        return expert and expert._replace(w13=expert.w13.roll(len(expert.w13) // 2, 0))

    yield "these tokens are dropped, and their rows are zero", torch.zeros(x.shape, device=x.device)
    yield "gate and up are swapped: the first rows of w13 are the gate", y(expert_of=swapped)
    yield "the routing weights are missing", y(torch.ones_like(weights))
    yield "the routing weights are applied twice", y(weights**2)
    yield "the routing weights are renormalized", y(weights / weights.sum(1, keepdim=True))
    for rounding in (
        _ROUNDINGS.keys() - {arithmetic.rounding} if arithmetic.inputs == "mxfp4" else ()
    ):
        yield _ROUNDINGS[rounding], y(arithmetic=replace(arithmetic, rounding=rounding))
    yield "the activations are not quantized", y(arithmetic=replace(arithmetic, inputs="bf16"))
    text = "the activation's result is not rounded to bf16 before it is quantized"
    yield text, y(arithmetic=replace(arithmetic, rounds_h=False))

    is_real = (ids >= 0) & (ids < experts)
    for name, other in (
        ("the next expert", ids + 1),
        ("the expert before", ids - 1),
        ("expert 0", 0 * ids),
    ):
        yield f"each id is taken for {name}", y(ids=torch.where(is_real, other % experts, ids))
    yield "an id that names no expert is not skipped", y(ids=ids.clamp(0, experts - 1))
    whole = y()
    for slot in range(top_k):
        part = y(weights[:, slot, None], ids[:, slot, None])
        yield f"the expert in slot {slot} of these tokens is dropped", whole - part
        yield f"the expert in slot {slot} of these tokens is counted twice", whole + part
        yield f"only the expert in slot {slot} counts, as if each overwrote the last", part
