"""A library's layers against what engines run for them, over the batch size."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.scratch import scratch_folder
from mxfp4_bundle.bundle import KernelIdentity
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.ops.op import OpSize, Rival
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.ops.registry import OPS
from mxfp4_bundle.profile import CaseProfile, Profile
from mxfp4_bundle.profile.run import Profiler, Question

_CLEAR_LOSS = 1.05  # anything less is within the model's usual error


class Times(NamedTuple):
    """A call's times in µs. None is unknown."""

    whole: float | None  # from floats, so with the quantizing
    quantized: float | None  # from an input that a kernel upstream has quantized

    def over(self, other: "Times") -> "Times":
        return Times(*(a / b if a and b else None for a, b in zip(self, other, strict=True)))


class Entrant(NamedTuple):
    """A rival with its times."""

    rival: Rival
    times: Times

    @property
    def basis(self) -> str:
        """How the GEMM's time is known. The quantizer's is always estimated."""
        known = "measured" if self.rival.measured_us else "estimated"
        return known if self.times.whole else "unknown"

    def to_json(self) -> dict[str, Any]:
        return {
            "engine": self.rival.engine,
            "kernel": self.rival.kernel,
            "us": self.times.whole,
            "quantized_us": self.times.quantized,
            "basis": self.basis,
        }


_NOBODY = Entrant(Rival("", ""), Times(None, None))


class Point(NamedTuple):
    batch: int
    ours: Times  # estimated
    entrants: list[Entrant]

    @property
    def ranking(self) -> list[Entrant]:
        """The strongest first."""
        return sorted(self.entrants, key=lambda each: each.times.whole or math.inf) or [_NOBODY]

    @property
    def strongest(self) -> Entrant:
        return self.ranking[0]

    @property
    def ratios(self) -> Times:
        return self.ours.over(self.strongest.times)

    @property
    def loses(self) -> bool:
        return (self.ratios.whole or 0) > 1

    @property
    def better_variant(self) -> str:
        """One of ours that runs a rival to which we clearly lose, if there is one."""
        beating = (e for e in self.ranking if (self.ours.over(e.times).whole or 0) > _CLEAR_LOSS)
        return next(filter(None, (each.rival.variant for each in beating)), "")

    def to_json(self) -> dict[str, Any]:
        strongest = self.strongest
        return {
            "m": self.batch,
            "estimated_us": self.ours.whole,
            "estimated_quantized_us": self.ours.quantized,
            "aiter_us": strongest.times.whole,
            "aiter_quantized_us": strongest.times.quantized,
            "aiter_basis": "measured" if strongest.basis == "measured" else "estimated",
            "aiter_kernel": strongest.rival.kernel,
            "loses": self.loses,
            "rivals": [each.to_json() for each in self.entrants],
        }


@dataclass(frozen=True)
class Curve:
    layer: OpSize  # at any batch
    calls: int  # in a step
    points: list[Point]

    @property
    def losses(self) -> list[tuple[str, Span]]:
        """The ranges that another variant serves better, each down to the point before it."""
        losses, low = [], self.points[0].batch
        for variant, run in groupby(self.points, lambda point: point.better_variant):
            top = list(run)[-1].batch
            if variant:
                losses.append((variant, Span(self.layer.at(top), low)))
            low = top + 1
        return losses

    def to_json(self) -> dict[str, Any]:
        _, *sizes = self.layer.values.items()
        points = [point.to_json() for point in self.points]
        return {"op": self.layer.op, **dict(sizes), "calls": self.calls, "points": points}


@dataclass(frozen=True)
class Comparison:
    layers: list[Curve]

    @property
    def step(self) -> list[Point]:
        """The sum of every layer's calls, at each batch size that all of them have."""
        by_batch = [{point.batch: point for point in layer.points} for layer in self._in_a_step]
        shared = [b for first in by_batch[:1] for b in first if all(b in c for c in by_batch)]
        return [self._summed([each[batch] for each in by_batch]) for batch in shared]

    @property
    def _in_a_step(self) -> list[Curve]:
        return [layer for layer in self.layers if layer.calls]

    def _summed(self, points: list[Point]) -> Point:
        """Adds up the layers for each engine that runs them all, and for each one's best rival."""
        teams = {"the best": [point.strongest for point in points]}
        for each in (each for point in points for each in point.entrants):
            teams.setdefault(each.rival.engine, []).append(each)
        entrants = []
        for engine, team in teams.items():
            if len(team) == len(points):
                times = self._total([each.times for each in team])
                kernel, *others = {each.rival.kernel for each in team}
                measured = times.quantized if all(e.rival.measured_us for e in team) else None
                rival = Rival(engine, "several" if others else kernel, measured_us=measured)
                entrants.append(Entrant(rival, times))
        return Point(points[0].batch, self._total([point.ours for point in points]), entrants)

    def _total(self, times: Sequence[Times]) -> Times:
        def total(parts: Sequence[Any]) -> float | None:
            each_layer = zip(parts, self._in_a_step, strict=True)
            return sum(us * layer.calls for us, layer in each_layer) if all(parts) else None

        return Times(*map(total, zip(*times, strict=True)))

    @property
    def remedy(self) -> str:
        """The command that sends the clear losses to aiter, if there are any."""
        spans: dict[str, list[str]] = {}
        for variant, span in (loss for layer in self.layers for loss in layer.losses):
            spans.setdefault(variant, []).append(str(span))
        return " && ".join(
            f"mxfp4-bundle add --variant {variant} {' '.join(own)}"
            for variant, own in spans.items()
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "layers": [layer.to_json() for layer in self.layers],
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
    ours: Profile,
    kernels: Mapping[Span, KernelIdentity],
    settings: Settings,
    estimates_up_to: float = math.inf,
) -> Comparison:
    """Sets our times beside those of the engines' kernels.

    `ours` must be under the timer of AMD's tables. No rival is estimated past the batch
    `estimates_up_to`.
    """
    whole = {case.shape: case.estimated_us for case in ours.cases if isinstance(case.shape, OpSize)}
    contests = {shape: OPS[shape.op].contest(shape, settings.aiter) for shape in whole}
    text = Path(ours.file).read_text("utf-8", "replace")
    is_library = OpProblem.for_file(ours.file).is_library
    our_calls = {
        shape: text + contest.quantized_call
        for shape, contest in contests.items()
        if is_library and contest.quantized_call and whole[shape]
    }
    their_calls = [
        (shape, rival.source)
        for shape, contest in contests.items()
        for rival in contest.rivals
        if rival.source and not rival.measured_us and shape.batch <= estimates_up_to
    ]
    estimates = _estimates({*our_calls.items(), *their_calls}, settings)

    def point(shape: OpSize) -> Point:
        contest, entrants = contests[shape], []
        for rival in contest.rivals:
            us = rival.measured_us or estimates.get((shape, rival.source))
            entrants.append(Entrant(rival, Times(us and us + contest.quantizer_us, us)))
        quantized = estimates.get((shape, our_calls.get(shape, "")))
        return Point(shape.batch, Times(whole[shape], quantized), entrants)

    curves = []
    for layer, first in {shape.layer: shape for shape in whole}.items():
        calls = (each.calls for span, each in kernels.items() if span.shape.layer == layer)
        points = [point(shape) for shape in sorted(whole) if shape.layer == layer]
        curves.append(Curve(first, max(calls, default=1), points))
    return Comparison(curves)


def _estimates(
    calls: set[tuple[OpSize, str]], settings: Settings
) -> dict[tuple[OpSize, str], float | None]:
    """The estimated times of submissions, which are given by their text."""
    if not calls:
        return {}

    def failed(question: Question, finding: Finding) -> CaseProfile:
        return CaseProfile(question.case.shape, None, findings=[finding])

    problem = OpProblem(is_library=True)  # so that the cases may be of any op
    cases, found = problem.cases(shape for shape, _ in calls), {}
    with scratch_folder() as folder, Profiler(problem, cases, settings, "kernel") as profiler:
        for number, source in enumerate(sorted({source for _, source in calls})):
            (path := folder / f"call_{number}.py").write_text(source, encoding="utf-8")
            shapes = sorted(shape for shape, own in calls if own == source)
            questions = (Question(path, case) for case in problem.cases(shapes))
            for shape, case in zip(shapes, profiler.answers(questions, failed), strict=True):
                found[shape, source] = case.estimated_us
    return found
