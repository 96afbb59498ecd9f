"""The geometry of the profile page's charts. page.html.j2 draws them."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from mxfp4_bundle.base import hardware
from mxfp4_bundle.profile import CaseProfile, LaunchProfile

Pair = tuple[CaseProfile, CaseProfile | None]  # one shape, in our file and in the other

TIMELINE_STEPS = 2000  # across the chart; a stretch shorter than one may not be drawn
_TIMELINE_WAVES = 32
_LABEL_HEIGHT, _LETTER_WIDTH, _LABEL_GAP = 13, 7.5, 10


class Tick(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True)
class TimeAxis:
    """From zero to `end` microseconds. Positions are percentages, so that text keeps its size."""

    end: float

    def at(self, us: float) -> float:
        return round(100 * us / self.end, 2)

    @property
    def ticks(self) -> list[Tick]:
        power = 10 ** math.floor(math.log10(self.end / 6))
        step = next(power * n for n in (1, 2, 5, 10) if self.end / (power * n) <= 6)
        times = (step * i for i in range(int(self.end / step) + 1))
        return [Tick(self.at(us), f"{us:g}") for us in times]


def bar_axis(pairs: list[Pair]) -> TimeAxis:
    cases = [case for pair in pairs for case in pair if case]
    return TimeAxis(max(max(case.estimated_us or 0, case.limit.us) for case in cases))


@dataclass(frozen=True)
class Timeline:
    axis: TimeAxis
    waves: int
    paths: dict[tuple[str, str], str]  # by activity and line: x counts TIMELINE_STEPS, and y waves


def timeline(launch: LaunchProfile) -> Timeline | None:
    """None for a launch that takes no time."""
    waves = sorted({segment[0] for segment in launch.timeline})[:_TIMELINE_WAVES]
    rows = {wave: row for row, wave in enumerate(waves)}
    if not (segments := [segment for segment in launch.timeline if segment[0] in rows]):
        return None
    axis = TimeAxis(max(segment[3] for segment in segments))
    paths: dict[tuple[str, str], str] = defaultdict(str)
    for wave, activity, start_us, end_us, where in segments:
        start, end = (round(TIMELINE_STEPS * us / axis.end) for us in (start_us, end_us))
        if end > start:
            paths[activity, where] += f"M{start} {rows[wave]}h{end - start}"
    return Timeline(axis, len(waves), paths)


@dataclass(frozen=True)
class LogAxis:
    """From 10**low at the pixel `start` to 10**high at the pixel `end`."""

    low: int
    high: float
    start: float
    end: float

    def at(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[Tick]:
        values = (10.0**power for power in range(self.low, int(self.high) + 1))
        return [Tick(self.at(value), f"{value:,g}") for value in values]


class BatchChart:
    """Time against M, both on logarithmic axes."""

    width, height = 440, 240

    def __init__(self, batches: list[int], times: list[float]) -> None:
        self.x = LogAxis(0, math.log10(max(*batches, 2)), 56, self.width - 24)
        low = math.floor(math.log10(min(times)))
        self.y = LogAxis(low, max(low + 1, math.log10(max(times) * 1.3)), self.height - 40, 8)


@dataclass(frozen=True)
class Point:
    """One shape. Its marks share an x, since they do the same work on the same bytes."""

    label: str
    x: float
    marks: dict[str, float]  # the y of "other" and of "ours", where they have estimates
    label_at: tuple[float, float] | None  # its nearer end; None if the chart has no room left


class Roofline:
    """TFLOP/s against FLOPs for each byte that the GEMM needs. Times include the launch floor."""

    width, height = 440, 300
    bandwidth = hardware.HBM_BYTES_PER_US / 1e6  # TB/s
    peak = hardware.FP4_FLOPS_PER_US / 1e6  # TFLOP/s

    def __init__(self, pairs: list[Pair]) -> None:
        pairs = [pair for pair in pairs if _rates(*pair)]
        ridge = self.peak / self.bandwidth
        intensities = [ours.limit.flops / ours.limit.bytes for ours, _ in pairs]
        rates = [_rates(*pair) for pair in pairs]
        left = math.floor(math.log10(min([*intensities, ridge / 10])))
        right = math.log10(max([*intensities, ridge]) * 7)  # with room for a label
        bottom = math.floor(math.log10(min([10**left, *(min(each.values()) for each in rates)])))
        self.x = LogAxis(left, right, 64, self.width - 20)
        self.y = LogAxis(bottom, math.log10(self.peak * 3), self.height - 44, 4)
        self.foot = (self.x.start, self.y.at(self.bandwidth * 10**left))
        self.ridge = (self.x.at(ridge), self.y.at(self.peak))
        self.slope_degrees = round(
            math.degrees(math.atan2(self.ridge[1] - self.foot[1], self.ridge[0] - self.foot[0])), 1
        )

        xs = [self.x.at(intensity) for intensity in intensities]
        marks = [{name: self.y.at(rate) for name, rate in each.items()} for each in rates]
        # What a label must not cover: the left, right and middle y of each mark and label.
        self._taken = [
            (x - 4, x + 4, y) for x, ys in zip(xs, marks, strict=True) for y in ys.values()
        ]
        self.points = []
        columns = zip((str(ours.shape) for ours, _ in pairs), xs, marks, strict=True)
        for label, x, ys in sorted(columns, key=lambda column: min(column[2].values())):
            self.points.append(Point(label, x, ys, self._place(label, x, min(ys.values()))))

    def _place(self, label: str, x: float, y: float) -> tuple[float, float] | None:
        """The nearest free place beside a point: to its right if there is one, else to its left."""
        width = _LETTER_WIDTH * len(label)
        offsets = itertools.product(range(_LABEL_GAP, 60, 8), range(-16, 80, 4))
        nearest = sorted(offsets, key=lambda offset: math.hypot(*offset))
        for side, (dx, dy) in itertools.product((1, -1), nearest):
            near, middle = x + side * dx, y + dy
            left, right = sorted((near, near + side * width))
            if self._is_free(left, right, middle):
                self._taken.append((left, right, middle))
                return round(near, 1), round(middle, 1)
        return None

    def _is_free(self, left: float, right: float, middle: float) -> bool:
        slope = math.tan(math.radians(self.slope_degrees))
        roof = max(self.ridge[1], self.foot[1] + slope * (left - self.foot[0]))
        is_inside = (
            self.x.start < left < right <= self.width and roof + 6 < middle < self.y.start - 4
        )
        return is_inside and not any(
            left < end and start < right and abs(middle - level) < _LABEL_HEIGHT
            for start, end, level in self._taken
        )


def _rates(ours: CaseProfile, other: CaseProfile | None) -> dict[str, float]:
    times = {"other": other.estimated_us if other else None, "ours": ours.estimated_us}
    return {name: ours.limit.flops / us / 1e6 for name, us in times.items() if us}
