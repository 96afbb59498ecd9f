"""The report that the leaderboard's bot posts, which popcorn up to 1.3.15 prints too."""

import re
from dataclasses import replace

from mxfp4_bundle.leaderboard.records.log import NUMBER, Log, microseconds
from mxfp4_bundle.leaderboard.records.measurement import MAX_US, Measurement, device_name
from mxfp4_bundle.ops.registry import op_of_board
from mxfp4_bundle.problems.size import Size

# Emoji, the plus-minus sign and the mu may be lost or garbled, so a time is known by its place.
_MARKS = r"[^A-Za-z0-9]{0,20}"
_PLUS_MINUS = r"[^A-Za-z0-9.,']{1,7}"
_UNIT = r"(ns|ms|us|[^A-Za-z0-9 ]{0,4}s)"
_MEAN = re.compile(rf"{_MARKS}({NUMBER})(?:{_PLUS_MINUS}({NUMBER}))? ?{_UNIT}{_MARKS}")
_EXTREMES = re.compile(rf"{_MARKS}({NUMBER}) ?{_UNIT}(?: {_MARKS}({NUMBER}) ?{_UNIT})?(?![A-Za-z])")
_TITLE = re.compile(r"\b(\w{1,40}) on (?:GitHub|Modal)\b(.*)")
_GPU = re.compile(rf"{_MARKS}GPU: `?([^`]+)`?$")
_HEADING = re.compile(rf"{_MARKS}(Ranked Benchmark|Benchmarks|Test log|Passed \d+/\d+ tests)\W*$")
_PASSED = re.compile(rf"{_MARKS}(Testing|Benchmarking|Leaderboard run) successful")
_PHASES = {"Testing": "test", "Benchmarking": "benchmark", "Leaderboard run": "leaderboard"}
_FAILED = re.compile(
    _MARKS + r"((?:Testing|Benchmarking|Leaderboard run|Compilation|Running(?: \w+){0,2}) failed.*)"
)
_CRASH = re.compile(r"(?:exited with error code|timed out\** after) .*seconds")
_WRONG = re.compile(r"mismatch", re.IGNORECASE)


def read(lines: list[str], device: str, log: Log) -> None:
    reader = _Reader(log, device)
    for line in filter(None, lines):
        reader.read(line)
    reader.end_report()
    # The output may be cut short, so where the tests are known, each must be there.
    tests = set(op.test_seeds if (op := op_of_board(log.board)) else ())
    if reader.passed_tests and reader.passed_tests >= tests and not log.failures:
        log.passed.add("test")


class _Reader:
    def __init__(self, log: Log, device: str) -> None:
        self.log = log
        self.device, self.device_is_named = device, False
        self.mode = "benchmark"
        self.shape: Size | None = None  # whose lines these are
        self.has_mean = self.is_failed = False
        self.times: list[Measurement] = []
        self.wrong: set[Size] = set()
        self.passed_tests: set[Size] = set()

    def read(self, line: str) -> None:
        if title := _TITLE.search(line):
            self.end_report()
            self.device, self.device_is_named = device_name(title[1]), True
            if "failure" in title[2]:
                self.log.errors.append("the leaderboard's job broke")
        elif (gpu := _GPU.match(line)) and not self.device_is_named:
            self.device, self.device_is_named = device_name(gpu[1]), True
        elif heading := _HEADING.match(line):
            self._start_section(heading[1])
        elif passed := _PASSED.match(line):
            self.log.passed.add(_PHASES[passed[1]])
        elif failed := _FAILED.match(line):
            self.log.failures.append(failed[1].rstrip('"'))
        elif crash := _CRASH.search(line):
            self.log.failures.append(f"the program {crash[0].replace('*', '')}")
        elif ".spec" not in line and self.log.names_a_case(line):
            self._start_case(self.log.shape_in(line))
            if "❌" in line or "failed testing" in line:
                self._fail()
            elif "✅" in line and self.shape:  # a newer popcorn prints test rows with no heading
                self.passed_tests.add(self.shape)
                self.shape = None
        elif self.shape:
            self._read_detail(self.shape, line)

    def end_report(self) -> None:
        """Keeps each shape's time: the ranked one of two, and none of a wrong result."""
        self._start_case(None)
        ranked = {time.shape for time in self.times if time.mode == "ranked"}
        for time in self.times:
            if time.shape in self.wrong:
                self.log.notes.append(f"{time.shape} also failed, so its time is left out")
            elif time.mode == "ranked" or time.shape not in ranked:
                self.log.record(time)
        self.times, self.wrong, self.mode = [], set(), "benchmark"

    def _start_section(self, heading: str) -> None:
        self._start_case(None)
        if heading == "Benchmarks" and self.mode == "ranked":
            self.end_report()
        self.mode = {"Ranked Benchmark": "ranked", "Benchmarks": "benchmark"}.get(heading, "test")
        if re.match(r"Passed ([1-9]\d*)/\1 ", heading):
            self.log.passed.add("test")
        elif heading.startswith("Passed"):
            self.log.failures.append(heading.replace("Passed", "passed only"))

    def _start_case(self, shape: Size | None) -> None:
        if self.shape and self.mode != "test" and not (self.has_mean or self.is_failed):
            self.log.notes.append(f"{self.shape} has no complete time")
        self.shape, self.has_mean, self.is_failed = shape, False, False

    def _fail(self) -> None:
        self.log.failures.append(f"{self.shape or 'a case'} failed")
        self.is_failed = True
        if self.shape:
            self.wrong.add(self.shape)

    def _read_detail(self, shape: Size, line: str) -> None:
        if self.is_failed or (not self.has_mean and _WRONG.search(line)):
            if not self.is_failed:
                self._fail()
            self.log.failures[-1] += ": " + line.rstrip('\\`"')
            self.shape = None
        elif self.has_mean:
            if extremes := _EXTREMES.match(line):
                best, worst = _time(*extremes.group(1, 2)), _time(*extremes.group(3, 4))
                self.times[-1] = replace(self.times[-1], best_us=best, worst_us=worst)
                self.shape = None
        elif "⚡" not in line and (figures := _MEAN.fullmatch(line)):
            mean, err = _time(*figures.group(1, 3)), _time(*figures.group(2, 3))
            if mean and err and err > mean:
                return  # no standard error is that large, so these are not the figures we want
            mode = "ranked" if self.mode == "ranked" else "benchmark"
            self.times.append(
                Measurement(shape, mean or 0, err, mode=mode, source="report", device=self.device)
            )
            self.has_mean = True
            self.log.assumed_device |= not self.device_is_named


def _time(number: str | None, unit: str) -> float | None:
    """The bot never prints seconds, so any other unit is what is left of µs."""
    if number is None:
        return None
    time = microseconds(number, unit if unit in ("ns", "ms") else "us")
    return time if time < MAX_US else None
