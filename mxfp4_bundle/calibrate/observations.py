"""Measured times, each with the traces that let the model estimate it again."""

import functools
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mxfp4_bundle.base import progress
from mxfp4_bundle.base.aiter_tables import TunedGemm
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.timing import timers
from mxfp4_bundle.timing.parameters import Parameters
from mxfp4_bundle.timing.replay import Replay
from mxfp4_bundle.timing.workload import capture
from mxfp4_bundle.toolchain.binaries import load_binary

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Observation:
    """A time that someone measured, with the replays that estimate it."""

    measured_us: float
    timer: timers.Timer | None  # None for what the second of two launches takes longer
    replays: tuple[Replay, ...]
    group: Hashable  # observations of one group are fitted or held out together
    m: int
    torch: timers.TorchWork = field(default_factory=timers.TorchWork)

    def spans_us(self, parameters: Parameters) -> list[float]:
        return [replay.run(parameters).span_us for replay in self.replays]

    def estimated_us(self, parameters: Parameters, spans_us: Sequence[float] = ()) -> float:
        spans_us = spans_us or self.spans_us(parameters)
        if self.timer is None:
            return spans_us[1] - spans_us[0]
        return timers.timed_us(self.timer, parameters, spans_us, self.torch)

    def ratio(self, parameters: Parameters, spans_us: Sequence[float] = ()) -> float:
        return self.estimated_us(parameters, spans_us) / self.measured_us


def in_parallel(function: Callable[[T], Any], items: Sequence[T], what: str = "") -> Iterator[Any]:
    """Maps in threads, since the emulator and the replay release the interpreter's lock."""
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        for count, result in enumerate(pool.map(function, items), 1):
            if what:
                progress.tell(f"{what}: {count} of {len(items)}")
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


_kernels = functools.cache(aiter_kernels.find_kernels)
code_of = functools.cache(load_binary)


def replay_of(device: Device, launch: Launch, is_warm: bool, may_run_whole: bool) -> Replay | None:
    _, workload = capture(device, launch, may_run_whole)
    return Replay(workload, lambda _: is_warm) if workload else None


def observation_of(row: TunedGemm) -> Observation | None:
    """Emulates a row of AMD's table, or gives None if its kernel cannot be run.

    The inputs are zeros, as the kernel's instructions depend on no value.
    """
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
    code = code_of(kernel.path)
    launch = Launch(code, code.kernels[kernel.name], plan.grid, plan.block, 0, plan.arguments)
    is_warm = timers.starts_warm("kernel", total_bytes)
    replay = replay_of(device, launch, is_warm, may_run_whole=False)
    return Observation(row.measured_us, "kernel", (replay,), (k, n), m) if replay else None
