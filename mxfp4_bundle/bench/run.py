"""Hands a file's cases to a child process, to be timed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mxfp4_bundle.backends import probe as real_gpu
from mxfp4_bundle.bench.results import RANKED_RUNS, ShapeTime
from mxfp4_bundle.bundle import kernels_in
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.problems.problem import Case, Problem

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings


def require_gpu() -> real_gpu.GpuInfo:
    return real_gpu.require_gpu("`mxfp4-bundle profile` estimates times without one")


def bench(
    file: Path | None,
    problem: Problem,
    cases: Sequence[Case],
    settings: "Settings",
    runs: int = RANKED_RUNS,
) -> list[ShapeTime]:
    """Time a file, or for None the reference. This runs the file's code: it is no sandbox.

    The measurements name their device and kernel, ready for `records.add`.
    """
    from mxfp4_bundle.isolation.worker import Worker

    text = records.read_submission(file) if file else None
    doubt, times = file and problem.doubt_about(file), []
    with Worker(
        "mxfp4_bundle.bench.timer:serve",
        *(file and file.resolve(), problem, require_gpu(), settings, runs),
        limits=settings.limits_for(problem, cases),
        show_output=settings.show_output,
    ) as worker:
        for time in worker.answers(cases, lambda case, why: ShapeTime(case.shape, findings=[why])):
            if text is not None and time.measurement:
                [measurement] = records.attribute([time.measurement], text, kernels_in(text))
                time = replace(time, measurement=measurement)
            times.append(replace(time, findings=[doubt]) if doubt and time.findings else time)
    return times
