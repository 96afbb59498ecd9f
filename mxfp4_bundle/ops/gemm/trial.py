"""One call of the MXFP4 GEMM."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mxfp4_bundle import mxfp4
from mxfp4_bundle.ops.gemm import references, values
from mxfp4_bundle.ops.gemm.mistakes import cause_of
from mxfp4_bundle.ops.gemm.op import Gemm
from mxfp4_bundle.ops.gemm.operands import Operands, is_wrong
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.gemm.signature import gemm_tensors
from mxfp4_bundle.problems.elements import describe_pattern, mismatch_of, wrong_form
from mxfp4_bundle.problems.problem import Site
from mxfp4_bundle.problems.trial import Mismatch, Role, Trial, Unusual, as_array

_UNUSUAL_STEP = 5  # one that no other trial takes


@dataclass
class GemmTrial(Trial):
    operands: Operands
    seed: int
    site: Site
    is_relative: bool = False  # the absolute tolerance follows the size of each row

    def __post_init__(self) -> None:
        self.least_products = self.operands.a.numel() * len(self.operands.b)

    def inputs(self) -> tuple[torch.Tensor, ...]:
        return self.operands.arguments

    def roles(self, inputs: Any) -> list[Role]:
        *matrices, scales = (Role(name, True, name != "A") for name in Gemm.arguments)
        padding = mxfp4.shuffle_scales(torch.zeros_like(self.operands.b_scales), padding=0xFF)
        return [*matrices, replace(scales, padding=padding)]

    @functools.cached_property
    def expected(self) -> torch.Tensor:
        """Computed late, or an output that was never written could lie where this just did."""
        if self.is_relative:  # aiter is known to be right only on the leaderboard's values
            expected, self.author = self.operands.expected(), references.PLAIN
        else:
            expected, self.author = references.expected_from(self.operands, self.site)
        return expected

    def compare(self, output: Any, skip: torch.Tensor | None = None) -> Mismatch | None:
        expected = self.expected
        if form := wrong_form(output, expected):
            return form
        output = output.detach().to(expected.device)
        wrong = is_wrong(output, expected, self.is_relative)
        return mismatch_of(wrong, skip, output, expected)

    def explain(self, output: Any) -> str | None:
        if wrong_form(output, self.expected):
            return None
        output = output.detach().to(self.expected.device)
        wrong = is_wrong(output, self.expected, self.is_relative)
        if cause := cause_of(output, self.expected, wrong, self.operands, self.is_relative):
            return f"This mistake reproduces them: {cause}"
        return describe_pattern(wrong) or "None of the usual mistakes reproduces them"

    def varied(self, step: int) -> "GemmTrial":
        return replace(self, operands=self.operands.varied(self.seed + step, rows=19 * step))

    def with_edges(self) -> "GemmTrial":
        return self._with_a(values.with_edges(self.operands.a))

    def without_edges(self) -> tuple["GemmTrial", str]:
        # Every input differs from this trial's, but rounds as it does here.
        return self.varied(2)._with_a(self.operands.a * -0.5), values.EDGES

    def unusual(self) -> Iterator[list[Unusual]]:
        # With this trial's B, which the last call before these did not have.
        normal = mxfp4.random_like(self.operands.a, self.seed + _UNUSUAL_STEP)
        for first_exponent in range(2 if len(normal) == 1 else 1):
            a = values.as_in_models(normal, first_exponent)
            ladder = [Unusual(self._with_a(a, is_relative=True), values.AS_IN_MODELS)]
            if first_exponent == 0:
                hardest = self._with_a(values.near_zero(a), is_relative=True)
                ladder.insert(0, Unusual(hardest, values.NEAR_ZERO, is_remote=True))
            yield ladder

    def arrays(self, output: Any) -> dict[str, np.ndarray]:
        a, b, _, b_shuffle, b_scale_sh = self.inputs()
        tensors = {"a": a, "b": b, "b_shuffle": b_shuffle, "b_scale_sh": b_scale_sh}
        tensors["a_q"], tensors["a_scale"] = mxfp4.quantize(a)
        tensors["expected"] = self.expected
        if isinstance(output, torch.Tensor) and output.element_size() > 1:
            tensors["c"] = output.detach().bfloat16()
        return {name: as_array(tensor) for name, tensor in tensors.items()}

    def _with_a(self, a: torch.Tensor, is_relative: bool = False) -> "GemmTrial":
        operands = self.operands.with_a(a)
        return replace(self, operands=operands, is_relative=is_relative or self.is_relative)


@dataclass
class BlankTrial(Trial):
    """A is random, since a quantizer may branch on it. B is zeros, which cost no memory."""

    shape: Shape

    def inputs(self) -> tuple[torch.Tensor, ...]:
        m, n, k = self.shape.m, self.shape.n, self.shape.k
        blank = functools.partial(torch.empty, device="meta")
        # Rows repeat, since drawing all those of a prefill would take longer than its estimate.
        rows = mxfp4.random_like(torch.empty(min(m, 256), k), 0)
        return (
            rows.repeat(-(-m // len(rows)), 1)[:m].clone(),
            blank(n, k, dtype=torch.bfloat16),
            *(blank(n, k // 2, dtype=torch.float4_e2m1fn_x2) for _ in range(2)),
            blank(gemm_tensors(m, n, k)[2].size, dtype=torch.float8_e8m0fnu),
        )

    def roles(self, inputs: Any) -> list[Role]:
        return [Role(name) for name in Gemm.arguments]

    def compare(self, output: Any, skip: torch.Tensor | None = None) -> Mismatch | None:
        raise TypeError("a blank trial has no right result")

    def varied(self, step: int) -> "BlankTrial":
        return self
