"""Runs one small case of every test function in aiter's Triton suite, unedited, on the emulator.

Usage: python benchmarks/aiter_suite.py CHECKOUT RESULTS.jsonl [WORD OF A FILE'S NAME]...

Each file runs in a process of its own, and this module is then the pytest plugin that chooses the
cases. A function that already has a line in RESULTS is not run again.
"""

import json
import math
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pytest

SECONDS_FOR_A_CASE = int(os.environ.get("SECONDS_FOR_A_CASE", 120))
CANDIDATES = 200  # cases tried, the smallest first, until one does not skip itself


def size_of(value: Any) -> float:
    """The logarithm of the product of its numbers."""
    if isinstance(value, dict):
        return size_of(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(size_of, value))
    return math.log(value) if type(value) is int and value > 0 else 0


def function_of(item: pytest.Item) -> str:
    return item.nodeid.partition("[")[0].partition("triton_tests/")[2]


def read(results: Path) -> dict[str, dict[str, Any]]:
    lines = results.read_text().splitlines() if results.exists() else []
    return {row["function"]: row for row in map(json.loads, lines)}


def record(item: pytest.Item, outcome: str, **details: Any) -> None:
    row = {"function": function_of(item), "case": item.name, "outcome": outcome, **details}
    with open(os.environ["RESULTS"], "a") as results:
        print(json.dumps(row), file=results)


def pytest_runtestloop(session: pytest.Session) -> bool:
    from _pytest.runner import runtestprotocol

    done, functions = read(Path(os.environ["RESULTS"])), defaultdict(list)
    for item in session.items:
        functions[function_of(item)].append(item)
    for function, items in functions.items():
        if function in done:
            continue
        items.sort(key=lambda item: size_of(getattr(getattr(item, "callspec", 0), "params", 0)))
        step = 1 + len(items) // 2000  # or thousands of skips of one kind would hide the rest
        for item in items[:20] + items[20::step][:CANDIDATES]:
            record(item, "stopped")  # which stands if the process gets no further
            start = time.monotonic()
            reports = runtestprotocol(item, log=False)
            report = next((each for each in reports if not each.passed), reports[-1])
            detail = str(report.longrepr[2] if report.skipped else report.longrepr or "")
            outcome = "unjudged" if "not judged" in detail and report.skipped else report.outcome
            launches = sum(each.gfx950[0] for each in reports)
            seconds = round(time.monotonic() - start)
            record(item, outcome, launches=launches, seconds=seconds, detail=detail[-3000:])
            if outcome != "skipped":
                break
    return True


def run_file(file: Path, checkout: Path, results: Path) -> None:
    """A case that takes too long is stopped, and the file then goes on with the next function."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    command += [f"-p{Path(__file__).stem}", f"--gfx950-aiter={checkout}", str(file)]
    paths = os.pathsep.join(
        [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")]
    )
    environment = os.environ | {"RESULTS": str(results), "PYTHONPATH": paths}
    while True:
        before = last = len(read(results))
        with subprocess.Popen(command, cwd=checkout, env=environment) as process:
            deadline = time.monotonic() + 2 * SECONDS_FOR_A_CASE
            while process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.5)
                if (now := len(read(results))) > last:
                    last, deadline = now, time.monotonic() + SECONDS_FOR_A_CASE
            process.kill()
        if process.returncode >= 0 or len(read(results)) == before:
            return


def main(checkout: Path, results: Path, words: list[str]) -> None:
    for file in sorted((checkout / "op_tests/triton_tests").rglob("test_*.py")):
        if not words or any(word in str(file) for word in words):
            run_file(file, checkout, results)
    print(Counter(row["outcome"] for row in read(results).values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:])
