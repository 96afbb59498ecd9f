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


def _struct(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


_OPERATION = _struct(
    code_line="u4", kind="u1", cycles="u1", is_coherent="?", vm_limit="u1", lgkm_limit="u1"
)
_STEP = _struct(instruction="u4", first_line="u4", lines="u2", bytes="u2", lds_cycles="u2")
_LINE = _struct(xcd_lines="f4", chip_lines="f4", from_hbm="f4")
_SEGMENT = _struct(wave="u4", activity="u4", instruction="u4", start="f4", end="f4")


class _Kind(enum.IntEnum):
    SCALAR, BRANCH, WAIT, BARRIER, VECTOR, MATRIX, SCALAR_LOAD, LOAD, STORE, FENCE, LDS, END = (
        range(12)
    )


class _Job(ctypes.Structure):
    _fields_ = (
        ("arrays", c_void_p * 7),
        ("sizes", c_uint32 * 7),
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
        launch, units = workload.launch, workload.compute_units
        steps = np.empty(len(workload.events), _STEP)
        for name in _STEP.names or ():
            steps[name] = workload.events[name]
        self._buffers = [(buffer, is_warm(buffer)) for buffer in workload.buffers]
        operations = _operations(workload.instructions)
        self._arrays = (
            operations,
            steps,
            workload.wave_starts,
            workload.unit_starts,
            workload.line_ids,
            workload.line_buffers.astype(np.uint32),
        )
        waves = math.ceil(launch.threads / hardware.LANES)
        workgroups = (len(workload.wave_starts) - 1) // waves
        self._sizes = (
            len(workload.line_buffers),
            int(operations["code_line"].max()) + 1,
            len(workload.unit_starts) - 1,
            waves,
            min(int(np.diff(workload.unit_starts).max()), launch.workgroups_per_cu),
            launch.preloads_arguments,
        )
        self._repeats, self._units = workload.repeats, units
        self._idle_cycles = workload.idle_cycles
        self._copies = launch.workgroups / workgroups

    @property
    def fingerprint(self) -> str:
        """The same for two launches that run the same instructions."""
        steps = self._arrays[1]
        return digest([self._arrays[0]["kind"][steps["instruction"]].tobytes(), self._repeats])

    def _replay(self, parameters: Parameters, is_later_round: bool, *details: np.ndarray) -> _Job:
        lines = np.array(
            [_line(*each, self._units, is_later_round) for each in self._buffers], _LINE
        )
        arrays = tuple(array.ctypes.data for array in (*self._arrays, lines))
        job = _Job(arrays, (*self._sizes, is_later_round), *(each.ctypes.data for each in details))
        job.segment_capacity = len(details[1]) if details else 0
        values = dataclasses.astuple(parameters)
        library().replay(ctypes.byref(job), (c_double * len(values))(*values))
        return job

    def run(self, parameters: Parameters, in_detail: bool = False) -> Timing:
        cycles = np.zeros((len(self._arrays[0]) * in_detail, len(ACTIVITIES)))
        segments = np.empty(_MAX_SEGMENTS * in_detail, _SEGMENT)
        job = self._replay(parameters, False, *((cycles, segments) if in_detail else ()))
        total = job.cycles * min(self._repeats, 1) + self._idle_cycles
        if self._repeats > 1:
            total += (self._repeats - 1) * self._replay(parameters, True).cycles

        span, waves_time = max(job.cycles, 1), max(sum(job.activities), 1)
        resources = {name: busy / span for name, busy in zip(RESOURCES, job.busy, strict=True)}
        # The clock falls as the matrix units draw power.
        slowdown = (
            1
            + parameters.mfma_throttle
            * job.busy[1]
            * self._repeats
            / max(total, 1)
            * self._units
            / hardware.COMPUTE_UNITS
        )
        return Timing(
            total * slowdown / hardware.CYCLES_PER_US,
            {
                name: time / waves_time
                for name, time in zip(ACTIVITIES, job.activities, strict=True)
            },
            resources,
            job.lines_filled * self._copies * hardware.LINE_BYTES,
            cycles,
            segments[: job.segment_count],
        )


def _line(buffer: Buffer, is_warm: bool, units: int, is_later_round: bool) -> tuple[float, ...]:
    replayed = max(buffer.replayed, 1)
    xcd_lines = buffer.xcd_distinct / min(units, hardware.XCDS)
    # What is read again comes from the Infinity Cache, as far as the buffer fits there.
    kept = min(1, hardware.INFINITY_CACHE_BYTES / hardware.LINE_BYTES / max(buffer.distinct, 1))
    from_hbm = buffer.distinct + (1 - kept) * max(buffer.xcd_distinct - buffer.distinct, 0)
    far = 0 if is_warm else min(1, from_hbm / max(buffer.xcd_distinct, 1)) if is_later_round else 1
    return max(xcd_lines / replayed, 1), from_hbm / replayed, far


def _operations(instructions: NDArray[np.void]) -> NDArray[np.void]:
    unit, immediate = instructions["unit"], instructions["immediate"]

    def has(traits: Trait) -> NDArray[np.bool_]:
        return instructions["traits"] & traits.value != 0

    kinds = {
        _Kind.END: has(Trait.ENDS_WAVE),
        _Kind.FENCE: has(Trait.WRITES_BACK_L2 | Trait.INVALIDATES_L1),
        _Kind.LDS: unit == Unit.LDS,
        _Kind.STORE: has(Trait.STORE | Trait.ATOMIC),
        _Kind.LOAD: unit == Unit.VMEM,
        _Kind.SCALAR_LOAD: unit == Unit.SMEM,
    }
    operations = np.zeros(len(instructions), _OPERATION)
    # The first units and kinds have the same numbers.
    operations["kind"] = np.select(list(kinds.values()), list(map(np.uint8, kinds)), unit)
    slots = np.maximum(instructions["passes"], instructions["wait_states"]) + has(
        Trait.TRANSCENDENTAL
    )
    operations["cycles"] = 4 * slots
    operations["code_line"][:-1] = instructions["address"][:-1] // hardware.LINE_BYTES
    operations["is_coherent"] = has(Trait.COHERENT | Trait.ATOMIC)
    operations["vm_limit"] = immediate & 15 | immediate >> 10 & 48
    operations["lgkm_limit"] = immediate >> 8 & 15
    return operations
