"""One call's inputs, drawn so that gigabytes of weights cost little time and no memory."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from mxfp4_bundle import mxfp4
from mxfp4_bundle.ops.moe.reference import Expert
from mxfp4_bundle.ops.moe.shape import MoeShape

_STEP = 16  # rows of the pool from one expert's first to the next one's
_CODES_RMS = 2.93  # of the sixteen FP4 values


@dataclass(frozen=True)
class Bank:
    """One matrix of every expert, each a window on the same pool of random FP4 codes."""

    codes: Tensor
    scales: Tensor
    experts: int
    rows: int

    @classmethod
    def draw(cls, experts: int, n: int, k: int, random: torch.Generator) -> Self:
        """A row times normal values is about normal again."""
        draw = functools.partial(
            torch.randint, generator=random, dtype=torch.uint8, device=random.device
        )
        scale = 127 + round(-math.log2(_CODES_RMS * math.sqrt(k)))
        pool = _STEP * (experts - 1) + n
        return cls(
            draw(256, (pool, k // 2)), draw(scale - 1, scale + 2, (pool, k // 32)), experts, n
        )

    @functools.cached_property
    def _values(self) -> Tensor:
        return mxfp4.dequantize(self.codes, self.scales)

    def matrix(self, expert: int) -> Tensor:
        return self._values[_STEP * expert :][: self.rows]

    def windows(self, pool: Tensor) -> Tensor:
        width = pool.shape[1]
        return pool.as_strided((self.experts, self.rows, width), (_STEP * width, width, 1))

    def tensors(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The values and their scales, and then both shuffled. The values are still windows."""
        scales = self.windows(self.scales).reshape(self.experts * self.rows, -1).contiguous()
        fp4, e8m0 = torch.float4_e2m1fn_x2, torch.float8_e8m0fnu
        shuffled = self.windows(mxfp4.shuffle_weight(self.codes).contiguous())
        return (
            self.windows(self.codes).view(fp4),
            scales.view(e8m0),
            shuffled.view(fp4),
            mxfp4.shuffle_scales(scales).view(e8m0),
        )


def draw_routing(shape: MoeShape, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draws routing as the leaderboard does.

    That is a softmax's largest values, not renormalized, and then the shared experts.
    """
    routed, slots = shape.experts - shape.shared, shape.top_k - shape.shared
    # With fewer experts here than a token has, some are visited twice.
    scores = torch.randn(shape.tokens, max(routed, slots), generator=random, device=random.device)
    weights, ids = scores.softmax(1).topk(slots)
    shared = torch.arange(routed, shape.experts, device=ids.device).expand(shape.tokens, -1)
    ids = torch.cat([ids % max(routed, 1), shared], 1).int()
    return torch.cat([weights, torch.ones_like(shared)], 1), ids


def board_config(shape: MoeShape) -> dict[str, int]:
    return {
        **dict.fromkeys(("d_hidden", "d_hidden_pad"), shape.hidden),
        **dict.fromkeys(("d_expert", "d_expert_pad"), shape.intermediate),
        "n_routed_experts": shape.experts - shape.shared,
        "n_shared_experts": shape.shared,
        "n_experts_per_token": shape.top_k - shape.shared,
        "total_top_k": shape.top_k,
        "bs": shape.tokens,
    }


@dataclass(frozen=True)
class Operands:
    shape: MoeShape
    x: Tensor
    w13: Bank
    w2: Bank
    topk_weights: Tensor
    topk_ids: Tensor

    @classmethod
    def generate(cls, shape: MoeShape, seed: int, device: str = "cpu") -> Self:
        random = torch.Generator(device).manual_seed(seed)
        weights, ids = draw_routing(shape, random)
        x = torch.randn(shape.tokens, shape.hidden, generator=random, device=device).bfloat16()
        w13 = Bank.draw(shape.experts, 2 * shape.intermediate, shape.hidden, random)
        w2 = Bank.draw(shape.experts, shape.hidden, shape.intermediate, random)
        return cls(shape, x, w13, w2, weights, ids)

    def expert(self, number: int) -> Expert | None:
        is_here = 0 <= number < self.shape.experts
        return Expert(self.w13.matrix(number), self.w2.matrix(number)) if is_here else None

    def arguments(self, raw: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> tuple[Any, ...]:
        """What `custom_kernel` receives, with `raw` applied to the unshuffled weights."""
        both = [
            each
            for pair in zip(self.w13.tensors(), self.w2.tensors(), strict=True)
            for each in pair
        ]
        routing = self.topk_weights, self.topk_ids
        return self.x, *map(raw, both[:4]), *both[4:], *routing, board_config(self.shape)
