"""Hands shapes to a child process, and starts a new one when a shape kills it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mxfp4_bundle.backends import probe as real_gpu
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.bench.results import RANKED_RUNS, ShapeTime
from mxfp4_bundle.bundle import kernels_in
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.problems.mxfp4.shape import BENCHMARK_SEEDS, Shape

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings


def require_gpu() -> real_gpu.GpuInfo:
    return real_gpu.require_gpu("`mxfp4-bundle profile` estimates times without one")


def bench(
    file: Path | None,
    shapes: Sequence[Shape] = tuple(BENCHMARK_SEEDS),
    settings: "Settings | None" = None,
    *,
    runs: int = RANKED_RUNS,
    on_shape: Callable[[ShapeTime], None] = lambda time: None,
) -> list[ShapeTime]:
    """Time a file, or for None the reference. This runs the file's code: it is no sandbox.

    The measurements name their device and kernel, ready for `records.add`.
    """
    from mxfp4_bundle.backends.settings import Settings

    text = records.read_submission(file) if file else None
    gpu, times = require_gpu(), []
    path = file.resolve() if file else None
    for time in _run(path, list(dict.fromkeys(shapes)), runs, gpu, settings or Settings()):
        if text is not None and time.measurement:
            [measurement] = records.attribute([time.measurement], text, kernels_in(text))
            time = replace(time, measurement=measurement)
        times.append(time)
        on_shape(time)
    return times


def _run(
    path: Path | None, shapes: list[Shape], runs: int, gpu: real_gpu.GpuInfo, settings: "Settings"
) -> Iterator[ShapeTime]:
    from mxfp4_bundle.isolation.process import ChildLostError, deferred, run_in_child

    while shapes:
        task = deferred("mxfp4_bundle.bench.timer:time_shapes", path, shapes, runs, gpu)
        try:
            for time in run_in_child(task, settings.limits_for(shapes), settings.show_output):
                shapes = shapes[1:]
                yield time
        except ChildLostError as lost:
            lost_shape, *shapes = shapes
            yield ShapeTime(lost_shape, findings=[lost.finding])
            if lost.finding.kind == "hang":  # each one costs a whole limit
                skipped = Finding("unsupported", f"not run, because {lost_shape} hung")
                yield from (ShapeTime(shape, findings=[skipped]) for shape in shapes)
                return
