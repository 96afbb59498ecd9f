"""What a log says."""

import re
from dataclasses import dataclass, field, replace

from mxfp4_bundle.base.document import parse_literal
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.leaderboard.records.measurement import MAX_US, Measurement
from mxfp4_bundle.problems.mxfp4.shape import BOARD, Shape
from mxfp4_bundle.problems.problem import Params, Size

NUMBER = r"\d{1,20}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,2})?"
_PAIR = r"\b[A-Za-z_]{1,20} ?: ?-?\d{1,40}"
_SPEC = re.compile(rf"{_PAIR}(?: ?; ?{_PAIR}){{2,8}}")
_ANY_PAIR = r"[A-Za-z_]\w{0,40} ?: ?[-+\w.]{1,40}"
_ANY_SPEC = re.compile(rf"\b{_ANY_PAIR}(?: ?; ?{_ANY_PAIR}){{1,24}}")


@dataclass
class Log:
    board: str = BOARD
    measurements: list[Measurement] = field(default_factory=list)
    passed: set[str] = field(default_factory=set)  # of "test", "benchmark" and "leaderboard"
    failures: list[str] = field(default_factory=list)  # of the submission
    errors: list[str] = field(default_factory=list)  # of the request or the job
    notes: list[str] = field(default_factory=list)
    assumed_device: bool = False  # some times came with no word of the GPU

    @property
    def is_empty(self) -> bool:
        return not (self.measurements or self.passed or self.failures or self.errors)

    def record(self, measurement: Measurement) -> None:
        if 0 < measurement.mean_us < MAX_US:
            self.measurements.append(replace(measurement, board=self.board))
        else:
            self.notes.append(f"{measurement.mean_us:g} µs is no possible time")

    def names_a_case(self, line: str) -> bool:
        if self.board != BOARD:
            return bool(_ANY_SPEC.search(line))
        return bool(re.search(r"\b[mnk] ?: ?\d", line, re.IGNORECASE))

    def shape_in(self, line: str) -> Size | None:
        """The shape of a spec such as `k: 512; m: 4; n: 2880; seed: 4565`, in any order."""
        if self.board != BOARD:
            spec = _ANY_SPEC.search(line)
            pairs = re.findall(r"(\w+) ?: ?([^; ]+)", spec[0]) if spec else []
            return spec and Params(tuple((k, parse_literal(v)) for k, v in pairs if k != "seed"))
        spec = _SPEC.search(line)
        values = dict(re.findall(r"(\w+) ?: ?(-?\d+)", spec[0].lower())) if spec else {}
        if not values.keys() >= set("mnk"):
            return None
        try:
            return Shape(*(int(values[name]) for name in "mnk"))
        except InputError as error:
            self.notes.append(f"a case is passed over: {error}")
            return None


def microseconds(number: str | float, unit: str) -> float:
    """Rounded, so that a time reads the same from every spelling of it."""
    return round(float(number) * {"ns": 1e-3, "us": 1, "ms": 1e3, "s": 1e6}[unit], 6)
