"""One call's inputs, and the tolerance of its result."""

import functools
from dataclasses import dataclass

import torch

from mxfp4_bundle.mxfp4 import multiply, quantize, random_like, shuffle_scales, shuffle_weight
from mxfp4_bundle.ops.gemm.shape import Shape

RTOL = ATOL = 1e-2


def is_wrong(
    output: torch.Tensor, expected: torch.Tensor, is_relative: bool = False
) -> torch.Tensor:
    """The elements that the leaderboard would count as mismatched.

    If `is_relative`, each row is first divided by the mean size of its expected values.
    """
    output, expected = output.float(), expected.float()
    if is_relative:
        size = expected.abs().mean(1, keepdim=True).clamp_(2.0**-126, 2.0**126)
        output, expected = output / size, expected / size
    return ~torch.isclose(output, expected, rtol=RTOL, atol=ATOL)


@dataclass(frozen=True)
class Operands:
    """One call's inputs. The quantized ones are uint8."""

    a: torch.Tensor
    b: torch.Tensor
    b_q: torch.Tensor
    b_scales: torch.Tensor

    @classmethod
    def generate(cls, shape: Shape, seed: int, device: str = "cpu") -> "Operands":
        generator = torch.Generator(device).manual_seed(seed)
        a, b = (
            torch.randn(rows, shape.k, generator=generator, device=device).bfloat16()
            for rows in (shape.m, shape.n)
        )
        return cls(a, b, *quantize(b))

    @property
    def shape(self) -> Shape:
        return Shape(len(self.a), *self.b.shape)

    def varied(self, seed: int, rows: int = 19) -> "Operands":
        """Other values of the same kind: a new A, and B with its rows moved, which is quick."""
        weights = (t.roll(rows, 0) for t in (self.b, self.b_q, self.b_scales))
        return Operands(random_like(self.a, seed), *weights)

    def with_a(self, a: torch.Tensor) -> "Operands":
        return Operands(a, self.b, self.b_q, self.b_scales)

    @functools.cached_property
    def arguments(self) -> tuple[torch.Tensor, ...]:
        """What `custom_kernel` receives."""
        return (
            self.a,
            self.b,
            self.b_q.view(torch.float4_e2m1fn_x2),
            shuffle_weight(self.b_q).view(torch.float4_e2m1fn_x2),
            shuffle_scales(self.b_scales).view(torch.float8_e8m0fnu),
        )

    def expected(self) -> torch.Tensor:
        return multiply(*quantize(self.a), self.b_q, self.b_scales)
