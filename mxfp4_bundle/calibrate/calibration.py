"""Fits and scores the model on times that AMD measured, by emulating AMD's own kernels."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.errors import InputError, UnjudgedError
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.calibrate.amd_table import Row
from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.timing.parameters import FITTED, Parameters
from mxfp4_bundle.timing.replay import Replay
from mxfp4_bundle.timing.workload import capture
from mxfp4_bundle.toolchain.binaries import load_binary

SMALL_M = 256
_INPUT_COPIES = 101  # that AMD's timer goes round, so only small problems stay in the cache
_LARGE_ROWS_STRIDE = 8  # the fit takes every small row, and one large row in this many
_PRIOR_WEIGHT = 0.3  # pulls a parameter that the data leaves free back to its published value

T = TypeVar("T")
Advance = Callable[[], None]


@dataclass(frozen=True)
class Score:
    row: Row
    estimated_us: float

    @property
    def error(self) -> float:
        return abs(self.estimated_us / self.row.measured_us - 1)


def summarize(scores: Iterable[Score]) -> dict[str, Any]:
    errors = [score.error for score in scores]
    median, p90 = np.percentile(errors, [50, 90]).tolist() if errors else (None, None)
    return {"rows": len(errors), "median_error": median, "p90_error": p90}


def split(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Rows to fit and rows to test. Each (N, K) is wholly in one, taken in turn by size."""
    weights = sorted({(row.k, row.n) for row in rows})
    tested = set(weights[1::2])
    return [r for r in rows if (r.k, r.n) not in tested], [r for r in rows if (r.k, r.n) in tested]


def score(rows: list[Row], parameters: Parameters, advance: Advance = lambda: None) -> list[Score]:
    """Leaves out the rows whose kernel is not at hand, or cannot run."""

    def score_row(row: Row) -> Score | None:
        replay = _emulate(row)
        advance()
        return Score(row, _amd_time(replay, parameters)) if replay else None

    if scores := list(filter(None, _in_parallel(score_row, rows))):
        return scores
    raise UnjudgedError("none of the rows' kernels could be run")


def fit(rows: list[Row], advance: Advance = lambda: None) -> Parameters:
    from scipy.optimize import least_squares

    large = [row for row in rows if row.m > SMALL_M]
    chosen = [row for row in rows if row.m <= SMALL_M] + large[::_LARGE_ROWS_STRIDE]
    cases = [(row, r) for row, r in zip(chosen, _in_parallel(_emulate, chosen), strict=True) if r]
    if len(cases) < 2 * len(FITTED):
        raise InputError(
            f"{len(cases)} rows are too few to fit {len(FITTED)} parameters; try --score"
        )
    published = Parameters()

    def parameters_at(logs: np.ndarray) -> Parameters:
        values = {
            name: getattr(published, name) * float(np.exp(x))
            for name, x in zip(FITTED, logs, strict=True)
        }
        return dataclasses.replace(published, **values)

    def residuals(logs: np.ndarray) -> np.ndarray:
        parameters = parameters_at(logs)
        ratios = _in_parallel(
            lambda case: _amd_time(case[1], parameters) / case[0].measured_us, cases
        )
        advance()
        return np.concatenate([np.log(list(ratios)), _PRIOR_WEIGHT * logs])

    def slopes(logs: np.ndarray) -> np.ndarray:
        """Over a wide step, because a replay is not smooth at a fine one."""
        step, base = 0.05, residuals(logs)
        return np.stack(
            [(residuals(logs + step * axis) - base) / step for axis in np.eye(len(logs))], 1
        )

    # The table mixes runs of different days, so outliers get little weight.
    found = least_squares(
        residuals,
        np.zeros(len(FITTED)),
        slopes,
        loss="soft_l1",
        f_scale=0.1,
        max_nfev=10,
        ftol=2e-3,
    )
    best = dataclasses.asdict(parameters_at(found.x))
    return Parameters(**{name: float(f"{value:.3g}") for name, value in best.items()})


def _in_parallel(function: Callable[[T], Any], items: list[T]) -> Iterator[Any]:
    """In threads, since the emulator and the replay release the interpreter's lock."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _amd_time(replay: Replay, parameters: Parameters) -> float:
    return parameters.amd_floor_us + replay.run(parameters).span_us


_kernels = functools.cache(aiter_kernels.find_kernels)
_code = functools.cache(load_binary)


def _emulate(row: Row) -> Replay | None:
    """On zeros, since these kernels' instructions do not depend on the values."""
    if not (kernel := _kernels().get(row.kernel)):
        return None
    m, n, k = row.m, row.n, row.k
    scale_columns = round_up(k // 32, 8)
    layouts = {  # rows, elements in a row, bytes in an element
        "out": (round_up(m, 32), n, 2),
        "a": (m, k // 2, 1),
        "b": (n, k // 2, 1),
        "a_scales": (round_up(m, 256), scale_columns, 1),
        "b_scales": (round_up(n, 256), scale_columns, 1),
    }
    device, matrices, total_bytes = Device(), {}, 0
    for name, (rows, stride, size) in layouts.items():
        allocation = device.allocate(rows * stride * size, name, defined=True)
        matrices[name] = aiter_kernels.Matrix(allocation.address, stride)
        total_bytes += allocation.size
    plan = aiter_kernels.plan_launch(kernel, (m, n, k), log2_split=row.log2_split, **matrices)  # type: ignore[arg-type]
    code = _code(kernel.path)
    launch = Launch(code, code.kernels[kernel.name], plan.grid, plan.block, 0, plan.arguments)
    _, workload = capture(device, launch, may_run_whole=False)
    is_warm = total_bytes * _INPUT_COPIES <= hardware.INFINITY_CACHE_BYTES
    return Replay(workload, lambda buffer: is_warm) if workload else None
