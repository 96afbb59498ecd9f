"""The ranked run's loop. This runs in the child process."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.backends.opening import open_file
from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base import progress
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.bench.results import ShapeTime
from mxfp4_bundle.isolation.worker import Last
from mxfp4_bundle.leaderboard.records import Measurement
from mxfp4_bundle.problems.problem import SEED_STEP, Case, Entry, Problem
from mxfp4_bundle.verify.outcome import make_call

# The leaderboard's own figures.
_FILL_BYTES = 4 * 16000 * 2**20
_FEWEST_RUNS = 3
_ENOUGH_ERROR = 0.001
_MOST_GPU_US = 30e6
_MOST_SECONDS = 120

_WARM_UPS = 3  # the first compiles, and the rest let the clocks settle


def serve(
    path: Path | None, problem: Problem, gpu: GpuInfo, settings: Settings, runs: int
) -> Callable[[Case], ShapeTime | Last]:
    backend, imported = open_file(path, problem, gpu, settings)
    if imported.is_cut_short:
        return lambda case: ShapeTime(case.shape, findings=imported.findings)
    timer = _Timer(imported.result, backend)

    def answer(case: Case) -> ShapeTime | Last:
        progress.tell(f"timing {case}")
        try:
            result = _time_case(backend, timer, problem, case, runs, gpu)
        except UnjudgedError as error:
            result = ShapeTime(case.shape, findings=[Finding("unsupported", str(error))])
        return Last(result) if backend.is_spoiled else result

    return answer


class _Timer:
    """An entry point between two events."""

    def __init__(self, entry: Entry, backend: Backend) -> None:
        self._entry = entry
        size = min(_FILL_BYTES, torch.cuda.mem_get_info()[0] // 2)
        self._fill = torch.empty(size // 4, dtype=torch.float32, device=backend.torch_device)

    def __call__(self, inputs: Any) -> Any:
        """The fill empties the caches, and Python queues the launches while it still runs."""
        self._start, self._end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._fill.normal_()
        self._start.record()
        output = self._entry(inputs)
        self._end.record()
        return output

    @property
    def last_us(self) -> float:
        return 1000 * self._start.elapsed_time(self._end)


def _time_case(
    backend: Backend, timer: _Timer, problem: Problem, case: Case, runs: int, gpu: GpuInfo
) -> ShapeTime:
    durations: list[float] = []
    deadline = math.inf
    for call in range(_WARM_UPS + runs):
        trial = problem.trial(replace(case, seed=case.seed + SEED_STEP * call), backend)
        outcome = make_call(backend, timer, trial, backend.upload(trial))
        if not outcome.is_right:
            findings = outcome.errors or [Finding("mismatch", outcome.complaint)]
            return ShapeTime(case.shape, None, findings, trial.author or None)
        duration = timer.last_us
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
        case.shape, mean, err, best, worst, len(durations), "ranked", "bench", gpu.device
    )
    measurement = replace(measurement, board=problem.board_of(case))
    return ShapeTime(case.shape, measurement, reference=trial.author)


def _standard_error(durations: list[float]) -> float:
    return statistics.stdev(durations) / math.sqrt(len(durations))
