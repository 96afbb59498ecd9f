"""The `key: value` log that the task's eval.py writes to POPCORN_FD."""

import re

from mxfp4_bundle.leaderboard.records.log import NUMBER, Log, microseconds
from mxfp4_bundle.leaderboard.records.measurement import MAX_US, Measurement

_ENTRY = re.compile(r"\b(test|benchmark)\.(\d{1,6})\.(\w+) ?: ?(.*)")


def read(lines: list[str], device: str, log: Log) -> None:
    # eval.py ends every line, and prints every time with a fraction.
    last = max((index for index, line in enumerate(lines) if line), default=0)
    is_whole = last + 1 < len(lines) and re.search(r"\.\d+$", lines[last])
    cases: list[tuple[str, dict[str, str]]] = []
    current: dict[tuple[str, str], dict[str, str]] = {}
    phase = ""
    for index, line in enumerate(lines):
        if entry := _ENTRY.search(line):
            phase, number, key, value = entry.groups()
            if index == last and not is_whole and re.fullmatch(r"[\d.e+]*", value):
                continue
            case = current.get((phase, number))
            if case is None or key in case:  # a key comes again when one log follows another
                case = current[phase, number] = {}
                cases.append((phase, case))
            case[key] = value
        elif re.match(r"(test|benchmark)-count ?:", line):
            current = {}
        elif phase and (check := re.fullmatch(r"check ?: ?(pass|fail)\W*", line)):
            if check[1] == "pass":
                log.passed.add(phase)
            else:
                log.failures.append(f"the {phase} run failed")
            phase, current = "", {}
    if phase:
        log.notes.append("the log stops before its `check` line: it is cut off, or the run crashed")
    for kind, case in cases:
        _read_case(kind, case, device, log)


def _read_case(kind: str, case: dict[str, str], device: str, log: Log) -> None:
    shape = log.shape_in(case.get("spec", ""))
    if case.get("status") == "fail" or "error" in case:
        log.failures.append(f"{shape or 'a case'} failed: {case.get('error', 'no reason given')}")
        return
    if kind != "benchmark":
        return
    mean, err, best, worst = (_time(case.get(key, "")) for key in ("mean", "err", "best", "worst"))
    if shape is None or mean is None:
        log.notes.append(f"{shape} has no complete time" if shape else "a case has no shape")
        return
    runs = int(case["runs"]) if re.fullmatch(r"\d{1,9}", case.get("runs", "")) else None
    log.record(Measurement(shape, mean, err, best, worst, runs, "benchmark", "eval.py", device))
    log.assumed_device = True


def _time(nanoseconds: str) -> float | None:
    if re.fullmatch(NUMBER, nanoseconds) and (time := microseconds(nanoseconds, "ns")) < MAX_US:
        return time
    return None
