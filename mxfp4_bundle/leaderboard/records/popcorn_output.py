"""What popcorn prints since 1.3.16: a verdict for each phase, and one score for the file."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from mxfp4_bundle.leaderboard.records.log import NUMBER, Log, microseconds
from mxfp4_bundle.leaderboard.records.measurement import Measurement, device_name

_GEOMEAN = re.compile(rf"Geomean score \((public|secret)\) on (\S+): ({NUMBER}) ?s\b")
_SHOWN = re.compile(rf"- (\w+) on (\S+): (passed|failed)(?: \(score: ({NUMBER})\))?(.*)")
_ERROR = re.compile(r"Application error: (.*)")
# A newer popcorn says no more than this of a leaderboard run that failed.
_RUN_FAILED = re.compile(
    r"failed secret validation|did not pass secret leaderboard validation"
    r"|completed without a leaderboard score"
)
# Runs are read one by one, because the JSON around them may be cut off.
_FLAT_OBJECT = re.compile(r"\{[^{}]{1,2000}\}")


class _Run(NamedTuple):
    phase: str
    device: str
    passed: bool
    seconds: str | None
    secret: bool


def read(lines: list[str], device: str, log: Log) -> None:
    for run in dict.fromkeys(_runs(lines, device)):
        if not run.passed:
            log.failures.append(f"the {'secret ' * run.secret}{run.phase} run failed")
            continue
        if not run.secret:
            log.passed.add(run.phase)
        if run.seconds and re.fullmatch(NUMBER, run.seconds):
            score = Measurement(
                None,
                microseconds(run.seconds, "s"),
                mode="secret" if run.secret else "ranked",
                source="popcorn",
                device=device_name(run.device),
            )
            log.record(score)
    for line in lines:
        error = _ERROR.search(line)
        if _RUN_FAILED.search(line):
            log.failures.append(error[1] if error else line)
        elif error:
            log.errors.append(error[1])


def _runs(lines: list[str], device: str) -> Iterator[_Run]:
    for line in lines:
        if score := _GEOMEAN.search(line):
            yield _Run("leaderboard", score[2], True, score[3], score[1] == "secret")
        elif shown := _SHOWN.match(line):
            # A line that is cut off before its times may have lost its `[secret]`.
            seconds = shown[4] if "(" in shown[5] or "]" in shown[5] else None
            yield _Run(shown[1], shown[2], shown[3] == "passed", seconds, "[secret]" in shown[5])
    for text in _FLAT_OBJECT.findall(" ".join(lines)):
        with contextlib.suppress(ValueError, RecursionError):
            match json.loads(text):
                case {"mode": str(phase), "passed": bool(passed), **rest}:
                    runner, secret = str(rest.get("runner") or device), bool(rest.get("secret"))
                    yield _Run(phase, runner, passed, str(rest.get("score")), secret)
