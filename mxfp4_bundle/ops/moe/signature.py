"""The tensors of a layer of experts, the sizes that it can have, and its kinds of arithmetic."""

import math
from typing import NamedTuple

from mxfp4_bundle.emitted.tensors import (
    BF16_TYPES,
    E8M0_TYPES,
    FP4_TYPES,
    MAX_DIMENSION,
    MAX_TENSOR_BYTES,
    TensorSpec,
    next_multiple,
)


class GatedActivation(NamedTuple):
    """g * sigmoid(alpha * g) * (u + beta), after g and the size of u are cut off at the limit.

    With caps, the first g and the u are each cap * tanh(x / cap).
    """

    limit: float = math.inf
    alpha: float = 1
    beta: float = 0
    gate_cap: float = 0
    up_cap: float = 0


MOE_ACTIVATIONS = {
    "silu": GatedActivation(),
    "clamped_silu": GatedActivation(limit=10),
    "swiglu_oai": GatedActivation(limit=7, alpha=1.702, beta=1),
    "situ": GatedActivation(gate_cap=4, up_cap=25),
}
MOE_INPUTS = ("mxfp4", "mxfp8", "bf16")
# For MXFP4, as kernels/blocks/quantize.hpp takes them. The scale steps up at 1.75 times a power of
# two and ties go to even; or they go `away` from zero; or the scale goes `up` past 1.5.
MOE_ROUNDINGS = {"even": (0x20, 0), "away": (0x20, 0x10001), "up": (0x3F, 0)}
MOST_EXPERTS, MOST_TOP_K = 1024, 32


def moe_tensors(
    tokens: int, hidden: int, intermediate: int, experts: int, top_k: int
) -> list[TensorSpec]:
    """The inputs, named as in the C++ `Problem`, and then the result."""

    def matrix(name: str, n: int, k: int) -> list[TensorSpec]:
        scales = next_multiple(experts * n, 256), next_multiple(k // 32, 8)
        return [
            TensorSpec(name, FP4_TYPES, (experts, n, k // 2)),
            TensorSpec(f"{name}_scale", E8M0_TYPES, scales),
        ]

    return [
        TensorSpec("x", BF16_TYPES, (tokens, hidden)),
        *matrix("w13", 2 * intermediate, hidden),
        *matrix("w2", hidden, intermediate),
        TensorSpec("topk_weights", ("float32",), (tokens, top_k)),
        TensorSpec("topk_ids", ("int32",), (tokens, top_k)),
        TensorSpec("y", BF16_TYPES, (tokens, hidden)),
    ]


def moe_most_tokens(hidden: int, intermediate: int, top_k: int) -> int:
    return min(MAX_TENSOR_BYTES // (2 * max(hidden, top_k * intermediate)), MAX_DIMENSION)


def moe_objection(tokens: int, hidden: int, intermediate: int, experts: int, top_k: int) -> str:
    """Why no kernel can serve these sizes, if none can."""
    for name, size in (("hidden", hidden), ("intermediate", intermediate)):
        if size < 1 or size % 32:
            return f"{name} = {size} must be a multiple of 32, the values that share a scale"
    for name, count, most in (("experts", experts, MOST_EXPERTS), ("top_k", top_k, MOST_TOP_K)):
        if not 1 <= count <= most:
            return f"{name} = {count} must be between 1 and {most:,}"
    if max(hidden, intermediate) > MAX_DIMENSION or 2 * hidden * intermediate > MAX_TENSOR_BYTES:
        return f"an expert of {intermediate} by {hidden} is too large for 32-bit offsets"
    if not 1 <= tokens <= (most := moe_most_tokens(hidden, intermediate, top_k)):
        return f"tokens = {tokens} must be between 1 and {most:,}, for 32-bit offsets"
    return ""
