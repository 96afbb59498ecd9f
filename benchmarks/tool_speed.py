"""Measures the tool itself on this machine's CPU, against its targets. Exits 1 if one is missed.

Usage: python benchmarks/tool_speed.py [ANOTHER_SUBMISSION.py]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from mxfp4_bundle.ops.registry import GEMM

ROOT = Path(__file__).resolve().parents[1]
SIX_SHAPES = [f"--shape={shape}" for shape in GEMM.benchmark_seeds]


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # the most that its processes held together
    output: str

    @property
    def instructions(self) -> int:
        """`verify` reports one call, and makes three."""
        cases = json.loads(self.output)["cases"]
        return 3 * sum(launch["instructions"] for case in cases for launch in case["launches"])


def run(*arguments: str) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, "-m", "mxfp4_bundle", *arguments], stdout=output, cwd=ROOT
        )
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            except psutil.Error:
                pass  # a process ended while it was being read
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments)
        output.seek(0)
        return Cost(seconds, peak / 2**30, output.read())


def warm(*arguments: str) -> Cost:
    """The better of two runs, so that compiles are cached."""
    return min(run(*arguments), run(*arguments), key=lambda cost: cost.seconds)


def unchecked_seconds() -> float:
    """For each wave-instruction, without starting Python or computing a reference."""
    with tempfile.NamedTemporaryFile() as report:
        options = "--checks=none", f"--report={report.name}"
        seconds = float(warm("run", *options, "benchmarks/one_call.py").output.split()[0])
        return seconds / json.loads(Path(report.name).read_text())["instructions"]


def main() -> int:
    verify = ("verify", "--device=emulator", "--json")
    ten = warm(*verify)
    usual, tenfold = (warm(*verify, f"--shape={m}x3072x1536") for m in (255, 2550))
    rows = [
        ("build, s", warm("build", "-o", os.devnull).seconds, 1),
        ("verify ten shapes, s", ten.seconds, 30),
        ("verify ten shapes, GB", ten.gigabytes, 2),
        (
            "seconds for a million wave-instructions, all checks on",
            tenfold.seconds / tenfold.instructions * 1e6,
            1,
        ),
        (
            "seconds for ten million in a launch, with --checks none",
            unchecked_seconds() * 1e7,
            1,
        ),
        ("time at ten times the problem, ratio", tenfold.seconds / usual.seconds, 10),
        ("memory at ten times the problem, ratio", tenfold.gigabytes / usual.gigabytes, 10),
        ("profile 4096x7168x7168, s", warm("profile", "--shape=4096x7168x7168").seconds, 10),
    ]
    for other in sys.argv[1:]:
        cost = warm(*verify, *SIX_SHAPES, os.path.abspath(other))
        rows.append((f"verify six shapes of {Path(other).name}, s", cost.seconds, 15))
    print(f"Measured on this machine's {len(os.sched_getaffinity(0))} CPU cores:")
    for name, value, most in rows:
        print(f"{name:<58}{value:7.2f}  at most {most:<3}{'' if value <= most else '  MISSED'}")
    return any(value > most for _, value, most in rows)


if __name__ == "__main__":
    sys.exit(main())
