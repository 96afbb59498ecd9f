"""The ranked run's loop. This runs in the child process."""

import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from mxfp4_bundle.backends import gpu as real_run
from mxfp4_bundle.backends.gpu import RealRun, StoppedError, copied
from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.submission import Entry
from mxfp4_bundle.bench.results import ShapeTime
from mxfp4_bundle.leaderboard.records import Measurement
from mxfp4_bundle.problems.mxfp4.shape import LEADERBOARD_SEEDS, Shape
from mxfp4_bundle.verify.gpu import check_output

# The leaderboard's own figures.
_FILL_BYTES = 4 * 16000 * 2**20
_SEED_STEP = 13
_FEWEST_RUNS = 3
_ENOUGH_ERROR = 0.001
_MOST_GPU_US = 30e6
_MOST_SECONDS = 120

_WARM_UPS = 3  # the first compiles, and the rest let the clocks settle


def time_shapes(
    path: Path | None, shapes: list[Shape], runs: int, gpu: GpuInfo
) -> Iterator[ShapeTime]:
    run = RealRun(path, gpu)
    try:
        entry = run.load()
    except StoppedError as stop:
        yield from (ShapeTime(shape, findings=stop.findings) for shape in shapes)
        return
    free_bytes, _ = torch.cuda.mem_get_info()
    size = min(_FILL_BYTES, free_bytes // 2)
    fill = torch.empty(size // 4, dtype=torch.float32, device=real_run.DEVICE)
    for shape in shapes:
        try:
            result = _time_shape(run, entry, shape, runs, fill)
        except StoppedError as stop:
            yield ShapeTime(shape, findings=stop.findings)
            return  # a fault spoils the GPU's context, so the next shape gets a new process
        yield result


def _time_shape(
    run: RealRun, entry: Entry, shape: Shape, runs: int, fill: torch.Tensor
) -> ShapeTime:
    durations: list[float] = []
    deadline = math.inf
    for call in range(_WARM_UPS + runs):
        problem = run.problem(shape, LEADERBOARD_SEEDS.get(shape, 0) + _SEED_STEP * call)
        inputs = copied(problem.arguments)
        with run.watching():
            output, duration = _timed_call(entry, inputs, fill)
        expected, author = run.expected(problem)
        findings, _ = check_output(output, expected)
        if findings:
            return ShapeTime(shape, None, findings, author)
        del inputs, output
        if call < _WARM_UPS:
            deadline = time.monotonic() + _MOST_SECONDS
            continue
        durations.append(duration)
        if len(durations) >= _FEWEST_RUNS and (
            _standard_error(durations) < _ENOUGH_ERROR * statistics.fmean(durations)
            or sum(durations) > _MOST_GPU_US
            or time.monotonic() > deadline
        ):
            break
    figures = (
        statistics.fmean(durations),
        _standard_error(durations),
        min(durations),
        max(durations),
    )
    mean, err, best, worst = (round(figure, 6) for figure in figures)
    measurement = Measurement(
        shape, mean, err, best, worst, len(durations), "ranked", "bench", run.gpu.device
    )
    return ShapeTime(shape, measurement, reference=author)


def _timed_call(
    entry: Entry, inputs: tuple[torch.Tensor, ...], fill: torch.Tensor
) -> tuple[object, float]:
    """The fill empties the caches, and Python queues the call's launches while it still runs."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    fill.normal_()
    start.record()
    output = entry(inputs)
    end.record()
    torch.cuda.synchronize()
    return output, 1000 * start.elapsed_time(end)


def _standard_error(durations: list[float]) -> float:
    return statistics.stdev(durations) / math.sqrt(len(durations))
