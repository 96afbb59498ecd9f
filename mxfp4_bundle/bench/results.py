"""What `bench` reports."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from mxfp4_bundle.base.findings import Finding, Verdict, judge
from mxfp4_bundle.leaderboard.records import Measurement
from mxfp4_bundle.problems.size import Size

RANKED_RUNS = 100


@dataclass(frozen=True)
class ShapeTime:
    """A measurement, or the findings that say why there is none."""

    shape: Size
    measurement: Measurement | None = None
    findings: list[Finding] = field(default_factory=list)
    reference: str | None = None  # what the results were compared with

    @property
    def verdict(self) -> Verdict:
        return judge(self.findings, strict=False)

    def to_json(self) -> dict[str, Any]:
        figures = self.measurement.to_json() if self.measurement else {"mean_us": None}
        findings = [asdict(finding) for finding in self.findings]
        outcome = {"verdict": self.verdict, "reference": self.reference, "findings": findings}
        return self.shape.to_json() | figures | outcome


def measurements_of(times: Sequence[ShapeTime]) -> list[Measurement]:
    return [time.measurement for time in times if time.measurement]


def geomean_us(times: Sequence[ShapeTime]) -> float | None:
    """The geometric mean, or None if a shape has no time: a mean of fewer would flatter."""
    means = [measurement.mean_us for measurement in measurements_of(times)]
    return statistics.geometric_mean(means) if means and len(means) == len(times) else None
