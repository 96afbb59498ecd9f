"""What a log says."""

import re
from dataclasses import dataclass, field, replace

from mxfp4_bundle.base.document import parse_literal
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.leaderboard.records.measurement import MAX_US, Measurement
from mxfp4_bundle.ops.registry import GEMM, OPS, op_of_board
from mxfp4_bundle.problems.size import Size

NUMBER = r"\d{1,20}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,2})?"
_PAIR = r"[A-Za-z_]\w{0,40} ?: ?[-+\w.]{1,40}"
_SPEC = re.compile(rf"\b{_PAIR}(?: ?; ?{_PAIR}){{1,24}}")


@dataclass
class Log:
    board: str = GEMM.board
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
        """Whether a line names a case, even one that is cut off or garbled."""
        return bool(_SPEC.search(line) or re.search(r"\b[mnk] ?: ?\d", line, re.IGNORECASE))

    def shape_in(self, line: str) -> Size | None:
        """The shape of a spec such as `k: 512; m: 4; n: 2880; seed: 4565`, in any order."""
        spec = _SPEC.search(line)
        pairs = re.findall(r"(\w+) ?: ?([^; ]+)", spec[0]) if spec else []
        values = {key: parse_literal(value) for key, value in pairs if key != "seed"}
        if not op_of_board(self.board):
            return spec and Size(values)
        try:
            for op in OPS.values():  # a log that names no board may be of any
                if size := op.size_of_spec({key.lower(): value for key, value in values.items()}):
                    self.board = op.board
                    return size
        except InputError as error:
            self.notes.append(f"a case is passed over: {error}")
        return None


def microseconds(number: str | float, unit: str) -> float:
    """Rounded, so that a time reads the same from every spelling of it."""
    return round(float(number) * {"ns": 1e-3, "us": 1, "ms": 1e3, "s": 1e6}[unit], 6)
