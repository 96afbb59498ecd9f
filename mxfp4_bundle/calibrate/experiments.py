"""Experiments on an MI355X's memory, which experiments.hip repeats for the model.

The figures were measured by the author of jamesbowley/gfx950-gluon-tutorials, inside the kernels.
Each table names the folder of its experiments/ that they come from.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base import hardware
from mxfp4_bundle.calibrate.observations import Observation, replay_of
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.timing.replay import Replay
from mxfp4_bundle.toolchain.device import compile_device

CREDIT = "jamesbowley/gfx950-gluon-tutorials"
# hbm_bandwidth_xcd: GB/s, by the number of workgroups of eight waves.
_COLD_READS = {8: 483, 32: 1820, 64: 3376, 128: 5538, 192: 6341, 256: 6039}
_WARM_READS = {32: 3300, 256: 7400}
_WRITES = {8: 1220, 32: 4176, 256: 5339}
# l2_hbm_latency_mre: bytes a cycle for each CU, by CUs and the loads in flight in each of 4 waves.
_SHALLOW_READS = {
    (1, 1): 4.2,
    (1, 3): 11.3,
    (1, 5): 17.8,
    (256, 1): 4.0,
    (256, 3): 8.8,
    (256, 5): 11.4,
}
_STREAMED_BYTES = 24 << 20  # enough to fill every L2 with dirty lines


@dataclass(frozen=True)
class Experiment:
    """What a launch with the second of `counts` takes longer than one with the first."""

    name: str
    measured_us: float
    kernel: str
    workgroups: int
    threads: int
    counts: tuple[int, int]
    is_warm: bool = False


def _stream(
    name: str, kernel: str, workgroups: int, threads: int, gb_per_s: float, is_warm: bool = False
) -> Experiment:
    step = 16 * threads * workgroups
    count = min(_STREAMED_BYTES // step, 1024)
    measured_us = count * step / gb_per_s / 1000
    return Experiment(
        f"{name}, {workgroups} CUs",
        measured_us,
        kernel,
        workgroups,
        threads,
        (count, 2 * count),
        is_warm,
    )


def _experiments() -> Iterator[Experiment]:
    # l2_memsys: 369 and 225 ns for each load.
    yield Experiment("10 dependent loads, HBM", 3.69, "chase", 1, 64, (1, 11))
    yield Experiment("10 dependent loads, Infinity Cache", 2.25, "chase", 1, 64, (1, 11), True)
    for units, rate in _COLD_READS.items():
        yield _stream("cold read", "read_8", units, 512, rate)
    for units, rate in _WARM_READS.items():
        yield _stream("warm read", "read_8", units, 512, rate, is_warm=True)
    for (units, depth), per_cycle in _SHALLOW_READS.items():
        gb_per_s = per_cycle * units * hardware.CYCLES_PER_US / 1000
        yield _stream(
            f"cold read, {4 * depth} KiB in flight", f"read_{depth}", units, 256, gb_per_s
        )
    for units, rate in _WRITES.items():
        yield _stream("write", "write", units, 512, rate)
    # memory_model_litmus
    yield Experiment("fence in 4 waves, 8 CUs", 0.48, "fence", 8, 256, (0, 1))
    yield Experiment("fence in 4 waves, 256 CUs", 6.4, "fence", 256, 256, (0, 1))
    for name, kernel, ticket_us, sum_us in (
        ("sc0 sc1 hand-off", "written_through", 1.16, 2.6),
        ("fenced hand-off", "fenced", 3.05, 4.12),
    ):
        yield Experiment(f"{name}: stores and ticket", ticket_us, kernel, 256, 256, (0, 2))
        yield Experiment(f"{name}: 8 dependent loads", sum_us, kernel, 256, 256, (2, 3))


def observations() -> list[Observation]:
    code = compile_device(Path(__file__).with_suffix(".hip").read_text(encoding="utf-8"), [])
    return [
        Observation(
            each.measured_us, None, tuple(_replay(code, each, n) for n in each.counts), each.name, 0
        )
        for each in _experiments()
    ]


def _replay(code: CodeObject, experiment: Experiment, count: int) -> Replay:
    device = Device()
    data = device.allocate(2 * _STREAMED_BYTES, "data", defined=True)
    words = device.allocate(1 << 16, "words", defined=True)
    grid, block = (experiment.workgroups, 1, 1), (experiment.threads, 1, 1)
    arguments = struct.pack("<QQi", data.address, words.address, count)
    launch = Launch(code, code.kernels[experiment.kernel], grid, block, 0, arguments)
    replay = replay_of(device, launch, experiment.is_warm, may_run_whole=True)
    assert replay, experiment.name
    return replay
