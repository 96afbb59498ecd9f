"""One call of a layer of experts."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mxfp4_bundle import mxfp4
from mxfp4_bundle.ops.moe.mistakes import guesses
from mxfp4_bundle.ops.moe.op import Moe
from mxfp4_bundle.ops.moe.operands import Operands, board_config, draw_routing
from mxfp4_bundle.ops.moe.reference import Arithmetic, Mixture, mixture
from mxfp4_bundle.ops.moe.shape import MoeShape
from mxfp4_bundle.ops.moe.signature import MOE_ACTIVATIONS, moe_tensors
from mxfp4_bundle.problems.elements import describe_pattern, mismatch_of, wrong_form
from mxfp4_bundle.problems.problem import SEED_STEP
from mxfp4_bundle.problems.trial import Mismatch, Role, Trial, Unusual, as_array

BOARDS_TOLERANCE = 0.05  # both absolute and relative
_LIBRARYS_TOLERANCE = 0.02  # with the absolute part as a share of the row's mean size
_EXPLAINED_TOKENS = 3
_SKEWED = "routing that sends every token to the same experts, with weights near 1"
_ABSENT = "ids of -1, ids past the last expert, and ids that a token repeats"


@dataclass
class MoeTrial(Trial):
    operands: Operands
    seed: int
    is_library: bool
    author = "plain torch"

    @classmethod
    def generate(cls, shape: MoeShape, seed: int, device: str, is_library: bool) -> "MoeTrial":
        operands = Operands.generate(shape, seed, device)
        if is_library:  # or the routed experts would hide behind a shared one
            operands = replace(operands, topk_weights=_near_one(operands.topk_weights))
        return cls(operands, seed, is_library)

    def __post_init__(self) -> None:
        shape, ids = self.operands.shape, self.operands.topk_ids
        pairs = int(((ids >= 0) & (ids < shape.experts)).sum())
        self.least_products = pairs * 3 * shape.hidden * shape.intermediate
        rounding = "even" if self.is_library else "away"
        self.arithmetic = Arithmetic(MOE_ACTIVATIONS[shape.activation], shape.inputs, rounding)

    def inputs(self) -> tuple[Any, ...]:
        if not self.is_library:
            return self.operands.arguments()
        *tensors, config = self.operands.arguments(
            lambda raw: raw.view(torch.uint8)[:1, :1].clone()
        )
        return *tensors, config | self.operands.shape.values

    def roles(self, inputs: Any) -> list[Role]:
        shape = self.operands.shape
        sizes = {7: (2 * shape.intermediate, shape.hidden), 8: (shape.hidden, shape.intermediate)}
        return [
            Role(
                name,
                is_read_only=True,
                is_weight=name.startswith(("gate_up", "down")),
                padding=_padding(shape.experts, *sizes[index]) if index in sizes else None,
                is_window=not inputs[index].is_contiguous(),
            )
            for index, name in enumerate(Moe.arguments[:-1])
        ]

    @functools.cached_property
    def expected(self) -> Mixture:
        each = self.operands
        return mixture(each.x, each.expert, each.topk_weights, each.topk_ids, self.arithmetic)

    def compare(self, output: Any, skip: Tensor | None = None) -> Mismatch | None:
        expected = self.expected.y.bfloat16()
        if form := wrong_form(output, expected):
            return form
        output = output.detach().to(expected.device)
        return mismatch_of(self._is_wrong(output, *self.expected), skip, output, expected)

    def explain(self, output: Any) -> str | None:
        output = output.detach().to(self.expected.y.device)
        wrong = self._is_wrong(output, *self.expected)
        counts, tokens = wrong.sum(1).topk(min(_EXPLAINED_TOKENS, len(wrong)))
        tokens = tokens[counts > 0]
        for cause, guess in guesses(self.operands, self.arithmetic, tokens):
            if not self._is_wrong(output[tokens], guess, self.expected.slack[tokens]).any():
                rows = ", ".join(map(str, sorted(tokens.tolist())))
                return f"This mistake reproduces the worst rows ({rows}): {cause}"
        return describe_pattern(wrong) or "None of the usual mistakes reproduces them"

    def varied(self, step: int) -> "MoeTrial":
        shape, device = self.operands.shape, str(self.operands.x.device)
        return self.generate(shape, self.seed + SEED_STEP * step, device, self.is_library)

    def with_edges(self) -> "MoeTrial":
        """Engines send these, and the leaderboard does not."""
        if not self.is_library:
            return self
        ids = self.operands.topk_ids.clone()
        ids[2::5] = ids[2::5, :1].clone()
        ids.view(-1)[1::7], ids.view(-1)[3::29] = -1, self.operands.shape.experts
        ids[3::8] = -1
        return replace(self, operands=replace(self.operands, topk_ids=ids))

    def without_edges(self) -> tuple["MoeTrial", str] | None:
        return (self.varied(2), _ABSENT) if self.is_library else None

    def unusual(self) -> Iterator[list[Unusual]]:
        other = self.varied(5)
        ids = other.operands.topk_ids[:1].expand_as(other.operands.topk_ids).contiguous()
        weights = _near_one(other.operands.topk_weights)
        operands = replace(other.operands, topk_ids=ids, topk_weights=weights)
        yield [Unusual(replace(other, operands=operands), _SKEWED)]

    def arrays(self, output: Any) -> dict[str, np.ndarray]:
        each = self.operands
        tensors = {"x": each.x, "topk_weights": each.topk_weights, "topk_ids": each.topk_ids}
        tensors["expected"] = self.expected.y.bfloat16()
        if isinstance(output, Tensor) and output.element_size() > 1:
            tensors["y"] = output.detach().bfloat16()
        return {name: as_array(tensor) for name, tensor in tensors.items()}

    def _is_wrong(self, output: Tensor, expected: Tensor, slack: Tensor) -> Tensor:
        size = expected.abs()
        allowed = (
            _LIBRARYS_TOLERANCE * (size.mean(1, keepdim=True) + size)
            if self.is_library
            else BOARDS_TOLERANCE * (1 + size)
        )
        return ~((output.float() - expected).abs() <= allowed + slack)


@dataclass
class BlankTrial(Trial):
    """Inputs for timing alone.

    The routing is real, since it decides the work. The weights are zeros, which cost nothing.
    """

    shape: MoeShape
    seed: int

    def inputs(self) -> tuple[Any, ...]:
        shape = self.shape
        rows = mxfp4.random_like(torch.empty(min(shape.tokens, 256), shape.hidden), 0)
        x = rows.repeat(-(-shape.tokens // len(rows)), 1)[: shape.tokens].clone()
        w13, w13_scale, w2, w2_scale = (
            torch.empty(spec.size, dtype=getattr(torch, spec.dtypes[0]), device="meta")
            for spec in moe_tensors(*shape.dimensions)[1:5]
        )
        routing = draw_routing(shape, torch.Generator().manual_seed(self.seed))
        return x, *(w13, w2, w13_scale, w2_scale) * 2, *routing, board_config(shape) | shape.values

    def roles(self, inputs: Any) -> list[Role]:
        return [Role(name) for name in Moe.arguments[:-1]]

    def compare(self, output: Any, skip: Tensor | None = None) -> Mismatch | None:
        raise TypeError("a blank trial has no right result")

    def varied(self, step: int) -> "BlankTrial":
        return self


def _near_one(weights: Tensor) -> Tensor:
    """Turns routing weights into values from a half to one, in no order."""
    return 0.5 + (1000 * weights).frac() / 2


@functools.lru_cache(2)
def _padding(experts: int, n: int, k: int) -> Tensor | None:
    if experts * n % 256 == k % 256 == 0:
        return None
    return mxfp4.shuffle_scales(torch.zeros(experts * n, k // 32, dtype=torch.uint8), 0xFF)
