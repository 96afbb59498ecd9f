"""A library's layers against the stock aiter path, over the batch size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.bundle import KernelIdentity
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.profile import Profile, profile_cases
from mxfp4_bundle.serving.baseline import STOCK_PATH, measured_us

_CLEAR_LOSS = 1.05  # anything less is within the model's usual error
_AITERS_STEP = 256  # of K


class Point(NamedTuple):
    """Times in µs, with the quantizing of A."""

    m: int
    ours: float | None  # estimated
    aiter: float | None
    is_measured: bool  # aiter's, by AMD; or else it is estimated

    @property
    def ratio(self) -> float | None:
        return self.ours / self.aiter if self.ours and self.aiter else None

    @property
    def loses(self) -> bool:
        return (self.ratio or 0) > 1

    def to_json(self) -> dict[str, Any]:
        basis = "measured" if self.is_measured else "estimated"
        return {
            "m": self.m,
            "estimated_us": self.ours,
            "aiter_us": self.aiter,
            "aiter_basis": basis,
            "loses": self.loses,
        }


@dataclass(frozen=True)
class Curve:
    n: int
    k: int
    calls: int  # in a step
    points: list[Point]

    @property
    def losing_spans(self) -> list[Span]:
        """Each loss stands for the batches down to the point before it."""
        spans, low = [], self.points[0].m
        for loses, run in groupby(self.points, lambda point: (point.ratio or 0) > _CLEAR_LOSS):
            top = list(run)[-1].m
            if loses and self.k % _AITERS_STEP == 0:
                spans.append(Span(GEMM.size(top, self.n, self.k), low))
            low = top + 1
        return spans


@dataclass(frozen=True)
class Comparison:
    layers: list[Curve]

    @property
    def step(self) -> list[Point]:
        """The sum of every layer's calls, at each batch size that all of them have."""
        by_m = [{point.m: point for point in layer.points} for layer in self.layers]

        def total(times: Iterable[float | None]) -> float | None:
            parts = [
                time and time * layer.calls for time, layer in zip(times, self.layers, strict=True)
            ]
            return sum(filter(None, parts)) if all(parts) else None

        rows = ([each[m] for each in by_m] for m in by_m[0] if all(m in each for each in by_m))
        return [
            Point(
                row[0].m,
                total(p.ours for p in row),
                total(p.aiter for p in row),
                all(p.is_measured for p in row),
            )
            for row in rows
        ]

    @property
    def remedy(self) -> str:
        """The command that sends the clear losses to aiter, if there are any."""
        spans = [str(span) for layer in self.layers for span in layer.losing_spans]
        return f"mxfp4-bundle add --variant aiter_tuned {' '.join(spans)}" if spans else ""

    def to_json(self) -> dict[str, Any]:
        layers = [
            vars(each) | {"points": [p.to_json() for p in each.points]} for each in self.layers
        ]
        return {
            "layers": layers,
            "step": [point.to_json() for point in self.step],
            "remedy": self.remedy,
        }


def batch_sizes(spans: Iterable[Span]) -> list[OpSize]:
    """Where to compare a library's layers."""
    layers: dict[OpSize, list[Span]] = {}
    for span in spans:
        layers.setdefault(span.at(1), []).append(span)
    return [
        shape
        for own in layers.values()
        for shape in Span(max(own).shape, min(own).min_batch).samples
        if any(span.overlaps(Span.of(shape)) for span in own)
    ]


def compare(
    ours: Profile, kernels: Mapping[Span, KernelIdentity], settings: Settings
) -> Comparison:
    """`ours` must be under the timer of AMD's tables."""
    times = {case.shape: case.estimated_us for case in ours.cases if isinstance(case.shape, OpSize)}
    table = measured_us(aiter_kernels.tuned_tables(settings.aiter))
    measured = {shape: us for shape in times if (us := table.get(shape.key))}
    estimated = _estimates([shape for shape in times if shape not in measured], settings)
    curves = []
    for n, k in dict.fromkeys(shape.key[1:] for shape in times):
        calls = (each.calls for span, each in kernels.items() if span.at(1) == GEMM.size(1, n, k))
        points = [
            Point(shape.batch, us, measured.get(shape) or estimated.get(shape), shape in measured)
            for shape, us in sorted(times.items())
            if shape.key[1:] == (n, k)
        ]
        curves.append(Curve(n, k, max(calls, default=1), points))
    return Comparison(curves)


def _estimates(shapes: list[OpSize], settings: Settings) -> dict[OpSize, float | None]:
    if not shapes:
        return {}
    cases = profile_cases(
        STOCK_PATH, OpProblem(), OpProblem().cases(shapes), settings, "kernel", "times"
    ).cases
    return {shape: case.estimated_us for shape, case in zip(shapes, cases, strict=True)}
