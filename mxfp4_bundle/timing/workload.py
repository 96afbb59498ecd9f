"""Runs a launch, or a sample of it, and keeps what the replay needs: the trace of one XCD or of
some of its CUs, and how much of each buffer they share with the rest of the chip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator import Device, Launch, Run, Sample, Trace, Trait, Unit

_WHOLE_LAUNCH_INSTRUCTIONS = 4_000_000  # a larger launch is sampled
_SAMPLE_INSTRUCTIONS = 120_000  # or one CU's worth, if that is more
_GLIMPSE = 1000  # instructions of each wave that show which lines neighbours share
_PEEKS = 32  # later workgroups of a CU that are started, to see how many end at once
_IDLE_SHARE = 0.1  # of the first workgroups' instructions, below which one is idle
_ISSUE_CYCLES = 4
_BUFFER_GAP = (1 << 27) // hardware.LINE_BYTES  # allocations lie further apart than this
_SCRATCH = (1 << 49) // hardware.LINE_BYTES  # the first line of the waves' private memory
_CUS, _XCDS = hardware.COMPUTE_UNITS, hardware.XCDS


@dataclass(frozen=True)
class Buffer:
    """One allocation, in cache lines that the whole launch touches."""

    address: int
    replayed: float  # by the CUs whose trace is kept
    xcd_distinct: float  # each XCD's distinct lines, summed
    distinct: float


@dataclass(frozen=True)
class Workload:
    launch: Launch
    is_sampled: bool
    instructions: NDArray[np.void]
    executed: NDArray[np.floating]  # how often each instruction ran in the whole launch
    bank_conflict_cycles: NDArray[np.floating]  # likewise
    buffers: list[Buffer]
    # The rest describes the replayed CUs. Their trace stands for `repeats` times as much work.
    repeats: float
    idle_cycles: float  # that a CU spends on workgroups beyond the trace that end at once
    events: NDArray[np.void]  # wave by wave
    wave_starts: NDArray[np.uint32]
    unit_starts: NDArray[np.uint32]  # each CU's first workgroup
    line_ids: NDArray[np.uint32]  # for each line that the events touch
    line_buffers: NDArray[np.intp]  # for each id

    @property
    def compute_units(self) -> int:
        return min(self.launch.workgroups, _CUS)

    def count(self, unit: Unit) -> float:
        return float(self.executed[self.instructions["unit"] == unit].sum())


def capture(
    device: Device, launch: Launch, may_run_whole: bool = True
) -> tuple[Run, Workload | None]:
    """The launch's results are not computed. The workload is None if it did not finish."""
    runs: list[Run] = []

    def run(workgroups: Sequence[int], wave_limit: int = 0) -> None:
        if workgroups and all(earlier.finished for earlier in runs):
            sample = Sample(workgroups, wave_limit)
            result = device.run(launch, checks=False, trace=True, sample=sample)
            runs.append(result if wave_limit else _unless_cut_off(result, launch))

    # Workgroup i goes to CU i % 256 and XCD i % 8. No workgroup runs twice, since it may count.
    total = launch.workgroups
    first_round = range(min(total, _CUS * max(launch.workgroups_per_cu, 1)))
    first_unit = first_round[::_CUS]
    run(first_unit)
    expected = runs[0].instructions * total / len(first_unit)
    is_whole = may_run_whole and expected <= _WHOLE_LAUNCH_INSTRUCTIONS
    units = max(1, _SAMPLE_INSTRUCTIONS // max(runs[0].instructions, 1))
    if is_whole:
        run([i for i in range(total) if i not in first_unit])
    else:
        run([i for i in first_round[::_XCDS] if 0 < i % _CUS < units * _XCDS])
        run([i for i in first_round[::_XCDS] if i % _CUS >= units * _XCDS], _GLIMPSE)
    if not runs[-1].finished:
        return runs[-1], None
    idle_share, idle_length = (
        (0, 0) if is_whole else _idle_later(device, launch, len(first_unit), runs[0])
    )
    later = math.ceil(total / _CUS) - len(first_unit)
    busy_later = later * (1 - idle_share)

    traced = _joined([each.trace for each in runs if each.trace])
    groups = traced.events["workgroup"]
    if is_whole:
        ours = _select(traced, groups % _XCDS == np.bincount(groups % _XCDS).argmax())
        counted, scale, repeats = traced.events, 1.0, 1.0
        buffers = _whole_buffers(traced, ours)
    else:
        is_ours = groups % _CUS < units * _XCDS
        ours = _select(traced, is_ours)
        busy = total - (total - len(first_round)) * idle_share
        counted, scale = ours.events, busy / np.count_nonzero(np.bincount(groups[is_ours]))
        repeats = 1 + busy_later / len(first_unit)
        buffers = _sampled_buffers(device, ours, _select(traced, ~is_ours), scale, repeats)
    executed = scale * np.bincount(counted["instruction"], minlength=len(traced.instructions))
    conflicts = scale * np.bincount(
        counted["instruction"], counted["lds_conflict_cycles"], len(executed)
    )
    lines, line_ids = np.unique(ours.lines, return_inverse=True)
    first_lines = np.array([b.address // hardware.LINE_BYTES for b in buffers], np.uint64)
    workload = Workload(
        launch,
        not is_whole,
        traced.instructions,
        executed,
        conflicts,
        buffers,
        repeats,
        (later - busy_later) * idle_length * _ISSUE_CYCLES / hardware.SIMDS_PER_CU,
        *_by_wave(ours.events),
        line_ids.astype(np.uint32),
        np.searchsorted(first_lines, lines, side="right") - 1,
    )
    return Run(round(executed.sum()), True, [f for each in runs for f in each.findings]), workload


def _idle_later(device: Device, launch: Launch, resident: int, first: Run) -> tuple[float, float]:
    """The share of a CU's later workgroups that have nothing to do, and each one's instructions."""
    later = range(resident * _CUS, launch.workgroups, _CUS)
    peeked = later[:: 1 + len(later) // _PEEKS]
    busy = first.instructions / resident
    limit = math.ceil(min(_IDLE_SHARE * busy * hardware.LANES / launch.threads, _GLIMPSE)) + 1
    trace = device.run(launch, False, True, Sample(peeked, limit)).trace if peeked else None
    if trace is None or not len(trace.events):
        return 0, 0
    groups, lengths = np.unique(trace.events["workgroup"], return_counts=True)
    ends = trace.instructions["traits"][trace.events["instruction"]] & Trait.ENDS_WAVE.value != 0
    ended = np.bincount(np.searchsorted(groups, trace.events["workgroup"]), ends)
    is_idle = ended == math.ceil(launch.threads / hardware.LANES)
    return float(is_idle.mean()), float(lengths[is_idle].mean()) if is_idle.any() else 0


def _unless_cut_off(run: Run, launch: Launch) -> Run:
    """The emulator ends a sampled wave that keeps polling. Its trace says nothing about time."""
    if not (run.finished and run.trace):
        return run
    events, ends_wave = run.trace.events, run.trace.instructions["traits"] & Trait.ENDS_WAVE.value
    waves = len(_distinct(events["workgroup"].astype(np.uint64) * 16 + events["wave"] + 1))
    if np.count_nonzero(ends_wave[events["instruction"]]) == waves:
        return run
    name = launch.kernel.display_name
    message = f"{name} keeps polling memory, as if for another workgroup; that wait is not modelled"
    return Run(run.instructions, False, [*run.findings, Finding("unsupported", message)])


def _by_wave(
    events: NDArray[np.void],
) -> tuple[NDArray[np.void], NDArray[np.uint32], NDArray[np.uint32]]:
    """The events in order of CU, workgroup and wave; then where each wave and each CU starts."""

    def starts(keys: NDArray[np.int64]) -> NDArray[np.uint32]:
        return np.flatnonzero(np.diff(keys, prepend=-1, append=-1)).astype(np.uint32)

    groups = events["workgroup"].astype(np.int64)
    keys = groups % _CUS << 40 | groups << 4 | events["wave"]
    order = np.argsort(keys, kind="stable")
    wave_starts = starts(keys[order])
    return events[order], wave_starts, starts(np.unique(keys[order[wave_starts[:-1]]] >> 4) >> 36)


def _joined(traces: list[Trace]) -> Trace:
    events, lines = np.concatenate([trace.events for trace in traces]), []
    counts = [np.diff(trace.events["first_line"], append=len(trace.lines)) for trace in traces]
    # Scratch can touch 256 lines at once, which is one more than an event can count.
    for trace, count in zip(traces, counts, strict=True):
        lines.append(np.delete(trace.lines, trace.events["first_line"][count > 255]))
    events["lines"] = np.minimum(np.concatenate(counts), 255)
    return _renumbered(traces[0], events, np.concatenate(lines))


def _select(trace: Trace, wanted: NDArray[np.bool_]) -> Trace:
    return _renumbered(
        trace, trace.events[wanted], trace.lines[np.repeat(wanted, trace.events["lines"])]
    )


def _renumbered(trace: Trace, events: NDArray[np.void], lines: NDArray[np.uint64]) -> Trace:
    events["first_line"] = np.cumsum(events["lines"], dtype=np.uint32) - events["lines"]
    return Trace(trace.instructions, events, lines)


def _starts(trace: Trace) -> NDArray[np.uint64]:
    """The first line touched in each allocation. All waves' scratch counts as one."""
    lines = _distinct(np.minimum(trace.lines, np.uint64(_SCRATCH)))
    return lines[np.diff(lines, prepend=np.uint64(0)) > _BUFFER_GAP]


def _distinct(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=np.uint64(0)) > 0]


def _count_lines(trace: Trace, starts: NDArray[np.uint64], owners: int) -> NDArray[np.intp]:
    """In each allocation, the distinct lines of each of `owners` CUs or XCDs, summed."""
    owner = np.repeat(trace.events["workgroup"] % owners, trace.events["lines"])
    lines = _distinct(trace.lines * np.uint64(owners) + owner) // np.uint64(owners)
    # The starts may be another trace's, and this one may reach below them.
    return np.diff(np.searchsorted(lines, starts - np.uint64(_BUFFER_GAP)), append=len(lines))


def _whole_buffers(trace: Trace, ours: Trace) -> list[Buffer]:
    starts = _starts(trace)
    counts = (
        _count_lines(t, starts, owners).tolist()
        for t, owners in ((ours, 1), (trace, _XCDS), (trace, 1))
    )
    return [
        Buffer(*row) for row in zip((starts * hardware.LINE_BYTES).tolist(), *counts, strict=True)
    ]


def _sampled_buffers(
    device: Device, ours: Trace, glimpsed: Trace, scale: float, repeats: float
) -> list[Buffer]:
    """Scales our CUs' lines up to the launch. They are shared as widely as either trace shows."""
    starts = _starts(ours)
    sharers = np.ones(len(starts))
    for trace in (ours, glimpsed):
        by_cu, by_xcd = (_count_lines(trace, starts, owners) for owners in (_CUS, 1))
        sharers = np.maximum(sharers, by_cu / np.maximum(by_xcd, 1))
    xcd_lines = scale * _count_lines(ours, starts, _CUS) / sharers
    buffers = []
    for start, replayed, lines in zip(
        starts.tolist(), _count_lines(ours, starts, 1), xcd_lines, strict=True
    ):
        address = start * hardware.LINE_BYTES
        allocation = device.allocation_at(address)
        size = math.ceil(allocation.size / hardware.LINE_BYTES) if allocation else math.inf
        buffers.append(Buffer(address, replayed * repeats, lines, min(lines, size)))
    return buffers
