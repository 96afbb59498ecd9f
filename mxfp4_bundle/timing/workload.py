"""Runs a launch, or a sample of it, and keeps what the replay needs: the trace of one XCD or of
some of its CUs, and how much of each buffer they share with the rest of the chip."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator import Device, Launch, Run, Sample, Trace, Trait, Unit

_WHOLE_LAUNCH_INSTRUCTIONS = 4_000_000  # a larger launch is sampled
_SORTING_INSTRUCTIONS = 40_000_000  # up to here, one with no MFMA still runs to its end
NEEDED_INSTRUCTIONS = 400_000_000  # and up to here, one whose results proved to be needed
_SAMPLE_INSTRUCTIONS = 120_000  # or one CU's worth, if that is more
_GLIMPSE = 1000  # instructions of each wave that show which lines neighbours share
_PEEKS = 32, 480  # workgroups that are started to see if any ends at once, and then how many do
_IDLE_SHARE = 0.25  # of the first workgroup's instructions, below which one is idle
_IDLE_WAVE = 500  # and the most instructions in each of its waves
_SEARCHES = 64  # tries to find workgroups with work, in place of idle ones
_BUFFER_GAP = (1 << 27) // hardware.LINE_BYTES  # allocations lie further apart than this
_SCRATCH = (1 << 49) // hardware.LINE_BYTES  # the first line of the waves' private memory
_CUS, _XCDS = hardware.COMPUTE_UNITS, hardware.XCDS


@dataclass(frozen=True)
class Buffer:
    """One allocation, in cache lines that the whole launch touches."""

    address: int
    replayed: float  # by the CUs whose trace is kept, in all their workgroups
    xcd_distinct: float  # each XCD's distinct lines, summed
    distinct: float


class Idle(NamedTuple):
    """Workgroups that end at once, and are not in the trace."""

    workgroups: float = 0
    instructions: float = 0  # of each


@dataclass(frozen=True)
class Workload:
    launch: Launch
    is_sampled: bool
    instructions: NDArray[np.void]
    executed: NDArray[np.floating]  # how often each instruction ran in the whole launch
    bank_conflict_cycles: NDArray[np.floating]  # likewise
    buffers: list[Buffer]
    working: int  # the workgroups that the trace stands for
    idle: Idle
    # The rest describes the replayed CUs.
    units: int
    events: NDArray[np.void]  # wave by wave, in the order in which workgroups start
    wave_starts: NDArray[np.uint32]
    line_ids: NDArray[np.uint32]  # for each line that the events touch
    line_buffers: NDArray[np.intp]  # for each id

    @property
    def compute_units(self) -> int:
        return min(self.working, _CUS)

    def count(self, unit: Unit) -> float:
        return float(self.executed[self.instructions["unit"] == unit].sum())


class _Runs:
    """Parts of one launch. No workgroup runs twice, since it may count."""

    def __init__(self, device: Device, launch: Launch) -> None:
        self.device, self.launch = device, launch
        self.waves = math.ceil(launch.threads / hardware.LANES)
        self.has_run = np.zeros(launch.workgroups, bool)
        self.findings: list[Finding] = []
        self.failure: Run | None = None

    def left(self, workgroups: NDArray[np.intp]) -> NDArray[np.intp]:
        return workgroups[~self.has_run[workgroups]]

    def run(self, workgroups: NDArray[np.intp], limit: int = 0, trace: bool = True) -> list[Trace]:
        """Runs those that have not run. With a `limit`, a wave stops after so many instructions."""
        if self.failure or not len(workgroups := self.left(workgroups)):
            return []
        self.has_run[workgroups] = True
        run = self.device.run(self.launch, False, trace, Sample(workgroups.tolist(), limit))
        run = run if limit else _unless_cut_off(run, self.launch)
        self.findings += run.findings
        self.failure = None if run.finished else run
        return [run.trace] if run.trace else []


def capture(
    device: Device, launch: Launch, may_run_whole: bool = True, is_needed: bool = False
) -> tuple[Run, Workload | None]:
    """The launch's products are not all computed, unless a later launch needs them. The workload is
    None if it did not finish."""
    runs, every = _Runs(device, launch), np.arange(launch.workgroups)
    first = runs.run(every[:1])
    if runs.failure:
        return runs.failure, None
    expected = len(first[0].events) * len(every)
    if may_run_whole and expected <= _WHOLE_LAUNCH_INSTRUCTIONS * (4 if is_needed else 1):
        workload = _whole(runs, first + runs.run(every))
    else:
        # A launch that multiplies nothing may be sorting out the work of the next.
        multiplies = Unit.MATRIX in first[0].instructions["unit"][first[0].events["instruction"]]
        most = _SORTING_INSTRUCTIONS * (may_run_whole and not multiplies)
        workload = _sampled(
            runs, first[0], expected <= (NEEDED_INSTRUCTIONS if is_needed else most)
        )
    if runs.failure or not workload:
        return runs.failure or Run(0, False, runs.findings), None
    return Run(round(workload.executed.sum()), True, runs.findings), workload


def _whole(runs: _Runs, traces: list[Trace]) -> Workload | None:
    """Workgroup i goes to XCD i % 8. The busiest XCD is replayed."""
    if runs.failure:
        return None
    trace, total = _joined(traces), runs.launch.workgroups
    xcds = trace.events["workgroup"] % _XCDS
    busiest = int(np.bincount(xcds).argmax())
    ours = _select(trace, xcds == busiest)
    units = len(range(busiest, min(total, _CUS), _XCDS))
    buffers = _whole_buffers(trace, ours)
    return _workload(runs.launch, ours, units, buffers, total, Idle(), trace.events, None)


def _sampled(runs: _Runs, first: Trace, finishes: bool) -> Workload | None:
    """Traces as many working workgroups as some CUs of the first XCD hold at once."""
    launch, total = runs.launch, runs.launch.workgroups
    idle_limit = min(math.ceil(_IDLE_SHARE * len(first.events) / runs.waves), _IDLE_WAVE)
    idle = _count_idle(runs, idle_limit, is_cut=not finishes)
    working = max(round(total - idle.workgroups), 1)
    depth = min(launch.workgroups_per_cu, math.ceil(working / _CUS))
    xcd_units = math.ceil(min(working, _CUS) / _XCDS)
    units = min(max(_SAMPLE_INSTRUCTIONS // (len(first.events) * depth), 1), xcd_units)

    # Those from the middle are the most typical. If none is idle, workgroup i is on CU i % 256.
    start = working // (depth * _CUS) // 2 * depth * _CUS
    xcd = np.roll(np.arange(0, total, _XCDS), -start // _XCDS)
    place = xcd - start - (xcd_units - units) // 2 * _XCDS
    is_ours = (place >= 0) & (place < depth * _CUS) & (place % _CUS < units * _XCDS)
    candidates = xcd[np.argsort(~is_ours, kind="stable")]
    traces = [first] if 0 in xcd[is_ours] else []
    found = len(traces)
    for _ in range(_SEARCHES):
        for trace in runs.run(runs.left(candidates)[: units * depth - found]):
            groups = trace.events["workgroup"]
            works = np.bincount(groups) > idle_limit * runs.waves * bool(idle.workgroups)
            traces.append(_select(trace, works[groups]))
            found += int(works.sum())
    beside = math.ceil((xcd_units * depth - found) * total / working)
    beside = min(beside, 4 * xcd_units * depth)
    glimpsed = runs.run(runs.left(xcd)[:beside], 0 if finishes else _GLIMPSE)
    if finishes:
        runs.run(np.arange(total), trace=False)
    if runs.failure:
        return None
    ours, found = _joined(traces if found else [first]), max(found, 1)
    units, scale = min(units, found), working / found
    laps = scale * units / min(working, _CUS)
    buffers = _sampled_buffers(runs.device, ours, glimpsed, scale, laps)
    return _workload(launch, ours, units, buffers, working, idle, ours.events, scale)


def _count_idle(runs: _Runs, limit: int, is_cut: bool) -> Idle:
    """Starts workgroups from all over the other XCDs, at steps that no grid's width divides."""
    total, lengths = runs.launch.workgroups, np.empty(0, np.intp)
    others = np.flatnonzero(np.arange(total) % _XCDS)
    for count in _PEEKS if len(others) else ():
        places = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1
        peeked = others if count >= len(others) else others[(places * len(others)).astype(int)]
        for trace in runs.run(np.unique(peeked), limit + 1 if is_cut else 0):
            waves = trace.events["workgroup"].astype(np.int64) << 4 | trace.events["wave"]
            ran = np.unique(waves, return_counts=True)[1].reshape(-1, runs.waves)
            lengths = np.append(lengths, np.where(ran.max(1) <= limit, ran.sum(1), 0))
        if not lengths.any():
            return Idle()
    idle = lengths[lengths > 0]
    return Idle(total * len(idle) / len(lengths), float(idle.mean())) if len(idle) else Idle()


def _workload(
    launch: Launch,
    ours: Trace,
    units: int,
    buffers: list[Buffer],
    working: int,
    idle: Idle,
    counted: NDArray[np.void],
    scale: float | None,
) -> Workload:
    """Lays traced events out for the replay.

    `counted` are all the launch's events, or a sample that stands for `scale` times as many.
    """
    executed, conflicts = (
        (scale or 1.0) * np.bincount(counted["instruction"], weights, len(ours.instructions))
        for weights in (None, counted["lds_conflict_cycles"])
    )
    waves = ours.events["workgroup"].astype(np.int64) << 4 | ours.events["wave"]
    order = np.argsort(waves, kind="stable")
    lines, line_ids = np.unique(ours.lines, return_inverse=True)
    first_lines = np.array([b.address // hardware.LINE_BYTES for b in buffers], np.uint64)
    return Workload(
        launch,
        scale is not None,
        ours.instructions,
        executed,
        conflicts,
        buffers,
        working,
        idle,
        units,
        ours.events[order],
        np.flatnonzero(np.diff(waves[order], prepend=-1, append=-1)).astype(np.uint32),
        line_ids.astype(np.uint32),
        np.searchsorted(first_lines, lines, side="right") - 1,
    )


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
    device: Device, ours: Trace, glimpsed: list[Trace], scale: float, laps: float
) -> list[Buffer]:
    """Scales our CUs' lines up to the launch. They are shared as widely as either trace shows."""
    starts = _starts(ours)
    sharers = np.ones(len(starts))
    for trace in (ours, *(_joined([each]) for each in glimpsed)):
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
        buffers.append(Buffer(address, replayed * laps, lines, min(lines, size)))
    return buffers
