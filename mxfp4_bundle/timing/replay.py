"""Lays a workload out for replay.cpp, and runs it."""

import ctypes
import dataclasses
import enum
import functools
import math
from collections.abc import Callable
from ctypes import c_double, c_uint32, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.cache import digest
from mxfp4_bundle.emulator import Trait, Unit
from mxfp4_bundle.timing.parameters import Parameters
from mxfp4_bundle.timing.workload import Buffer, Workload
from mxfp4_bundle.toolchain.native import build_library

ACTIVITIES = ("issuing", "pipe busy", "memory wait", "LDS wait", "barrier", "code fetch")
RESOURCES = ("vector ALU", "MFMA", "LDS", "L1 path", "memory bandwidth")
_MAX_SEGMENTS = 20_000
_SLOT = 4  # cycles between two instructions of a wave
_STAYS_IN_L2 = hardware.L2_BYTES / 8  # a buffer so small outlasts what streams past it


def _struct(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


_OPERATION = _struct(
    code_line="u4", kind="u1", cycles="u1", is_coherent="?", vm_limit="u1", lgkm_limit="u1"
)
_STEP = _struct(instruction="u4", first_line="u4", lines="u2", bytes="u2", lds_cycles="u2")
_BUFFER = _struct(
    **dict.fromkeys(("xcd_lines", "fabric_lines", "hbm_lines", "first_far", "later_far"), "f4"),
    is_written_through="?",
    stays_cached="?",
)
_SEGMENT = _struct(wave="u4", activity="u4", instruction="u4", start="f4", end="f4")


class _Kind(enum.IntEnum):
    SCALAR, BRANCH, WAIT, BARRIER, VECTOR, MATRIX, SCALAR_LOAD, LOAD, STORE = range(9)
    ATOMIC, WRITE_BACK, INVALIDATE, LDS, END = range(9, 14)


class _Job(ctypes.Structure):
    _fields_ = (
        ("arrays", c_void_p * 6),
        ("sizes", c_uint32 * 8),
        ("xcd_units", c_double),
        ("last_share", c_double),
        ("operation_cycles", c_void_p),
        ("segments", c_void_p),
        ("segment_capacity", c_uint32),
        ("segment_count", c_uint32),
        ("cycles", c_double),
        ("lines_filled", c_double),
        ("activities", c_double * len(ACTIVITIES)),
        ("busy", c_double * len(RESOURCES)),
    )


@dataclass(frozen=True)
class Timing:
    """Estimated, for one launch, from its first wave's start to its last store."""

    span_us: float
    activities: dict[str, float]  # shares of the waves' time
    resources: dict[str, float]  # the share of the span for which each is busy
    l1_fill_bytes: float  # over the chip
    instruction_cycles: NDArray[np.float64]  # the waves' time, by instruction and activity
    segments: NDArray[np.void]  # the waves' timeline, in cycles


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(build_library("replay", [Path(__file__).with_name("replay.cpp")], [])))


class Replay:
    def __init__(self, workload: Workload, is_warm: Callable[[Buffer], bool]) -> None:
        """`is_warm` says which buffers start in the Infinity Cache; the others come from HBM."""
        launch, operations = workload.launch, _operations(workload.instructions)
        steps = np.empty(len(workload.events), _STEP)
        for name in _STEP.names or ():
            steps[name] = workload.events[name]
        writes_through = (operations["kind"] == _Kind.STORE) & operations["is_coherent"]
        stores = steps[writes_through[steps["instruction"]] & (steps["lines"] > 0)]
        lines = workload.line_ids[stores["first_line"]]
        written = set(np.unique(workload.line_buffers[lines]).tolist())
        xcds = min(workload.compute_units, hardware.XCDS)
        buffers = [
            _buffer(buffer, xcds, is_warm(buffer), index in written)
            for index, buffer in enumerate(workload.buffers)
        ]
        self._arrays = (
            operations,
            steps,
            workload.wave_starts,
            workload.line_ids,
            workload.line_buffers.astype(np.uint32),
            np.array(buffers, _BUFFER),
        )
        self._waves = math.ceil(launch.threads / hardware.LANES)
        self._traced = (len(workload.wave_starts) - 1) // self._waves
        self._resident = launch.workgroups_per_cu
        self._sizes = (
            len(workload.line_buffers),
            int(operations["code_line"].max()) + 1,
            workload.units,
            self._waves,
            min(math.ceil(self._traced / workload.units), self._resident),
            launch.preloads_arguments,
            self._traced,
        )
        self._units, self._chip_units = workload.units, workload.compute_units
        self._idle, self._working = workload.idle, workload.working
        self._starts, self._last_share = self._traced, 1.0
        if workload.is_sampled:
            turns = workload.working / self._chip_units
            self._starts = math.ceil(turns) * self._units
            self._last_share = turns - math.ceil(turns) + 1

    @property
    def fingerprint(self) -> str:
        """The same for two launches that run the same instructions."""
        steps = self._arrays[1]
        return digest([self._arrays[0]["kind"][steps["instruction"]].tobytes(), self._starts])

    def _replay(self, parameters: Parameters, starts: int, *details: np.ndarray) -> _Job:
        job = _Job(
            tuple(array.ctypes.data for array in self._arrays),
            (*self._sizes, starts),
            max(self._chip_units / hardware.XCDS, self._units),
            self._last_share,
            *(each.ctypes.data for each in details),
        )
        job.segment_capacity = len(details[1]) if details else 0
        values = dataclasses.astuple(parameters)
        library().replay(ctypes.byref(job), (c_double * len(values))(*values))
        return job

    def _idle_cycles(self, p: Parameters) -> float:
        """The time of the workgroups that end at once, each after it reads a word from L2."""
        count, instructions = self._idle
        held = instructions / self._waves * _SLOT + p.l2_latency + p.turnover_cycles
        each = max(held / self._resident, self._waves * p.wave_start_cycles)
        return count / hardware.COMPUTE_UNITS * each

    def run(self, parameters: Parameters, in_detail: bool = False) -> Timing:
        cycles = np.zeros((len(self._arrays[0]) * in_detail, len(ACTIVITIES)))
        segments = np.empty(_MAX_SEGMENTS * in_detail, _SEGMENT)
        # Two laps of the trace show what one more costs, while it overlaps the one before.
        starts = min(self._starts, 2 * self._traced)
        job = self._replay(parameters, starts, *((cycles, segments) if in_detail else ()))
        total = job.cycles
        if laps := (self._starts - starts) / self._traced:
            total += laps * (job.cycles - self._replay(parameters, self._traced).cycles)
        # Idle workgroups first go through the places that working ones leave free.
        free = max(1 - self._working / hardware.COMPUTE_UNITS / self._resident, 0)
        total += max(self._idle_cycles(parameters) - free * total, 0)

        span, waves_time = max(job.cycles, 1), max(sum(job.activities), 1)
        resources = {name: busy / span for name, busy in zip(RESOURCES, job.busy, strict=True)}
        # The clock falls as the matrix units draw power.
        copies = self._working / starts
        power = job.busy[1] * self._units * copies / hardware.COMPUTE_UNITS / max(total, 1)
        return Timing(
            total * (1 + parameters.mfma_throttle * power**2) / hardware.CYCLES_PER_US,
            {
                name: time / waves_time
                for name, time in zip(ACTIVITIES, job.activities, strict=True)
            },
            resources,
            job.lines_filled * copies * hardware.LINE_BYTES,
            cycles,
            segments[: job.segment_count],
        )


def _buffer(
    buffer: Buffer, xcds: int, is_warm: bool, is_written_through: bool
) -> tuple[float, ...]:
    replayed, size = max(buffer.replayed, 1), max(buffer.distinct, 1) * hardware.LINE_BYTES
    # What is read again comes from the Infinity Cache, as far as the buffer fits there.
    lost = max(1 - hardware.INFINITY_CACHE_BYTES / size, 0)
    first = lost if is_warm else 1
    from_hbm = first * buffer.distinct + lost * max(buffer.xcd_distinct - buffer.distinct, 0)
    return (
        max(buffer.xcd_distinct / xcds / replayed, 1),
        buffer.xcd_distinct / replayed,
        from_hbm / replayed,
        first,
        min(from_hbm / max(buffer.xcd_distinct, 1), 1),
        is_written_through,
        size <= _STAYS_IN_L2,
    )


def _operations(instructions: NDArray[np.void]) -> NDArray[np.void]:
    unit, immediate = instructions["unit"], instructions["immediate"]

    def has(traits: Trait) -> NDArray[np.bool_]:
        return instructions["traits"] & traits.value != 0

    kinds = {
        _Kind.END: has(Trait.ENDS_WAVE),
        _Kind.WRITE_BACK: has(Trait.WRITES_BACK_L2),
        _Kind.INVALIDATE: has(Trait.INVALIDATES_L1),
        _Kind.LDS: unit == Unit.LDS,
        _Kind.ATOMIC: has(Trait.ATOMIC),
        _Kind.STORE: has(Trait.STORE),
        _Kind.LOAD: unit == Unit.VMEM,
        _Kind.SCALAR_LOAD: unit == Unit.SMEM,
    }
    operations = np.zeros(len(instructions), _OPERATION)
    # The first units and kinds have the same numbers.
    operations["kind"] = np.select(list(kinds.values()), list(map(np.uint8, kinds)), unit)
    slots = np.maximum(instructions["passes"], instructions["wait_states"]) + has(
        Trait.TRANSCENDENTAL
    )
    operations["cycles"] = _SLOT * slots
    operations["code_line"][:-1] = instructions["address"][:-1] // hardware.LINE_BYTES
    operations["is_coherent"] = has(Trait.COHERENT)
    operations["vm_limit"] = immediate & 15 | immediate >> 10 & 48
    operations["lgkm_limit"] = immediate >> 8 & 15
    return operations
