"""Turns a launch's workload and timing into the figures of a profile."""

import math
from collections import defaultdict

import numpy as np

from mxfp4_bundle.base import hardware
from mxfp4_bundle.codeobject.source_map import Frame
from mxfp4_bundle.emulator import Unit
from mxfp4_bundle.profile.results import InstructionCost, LaunchProfile, LineCost
from mxfp4_bundle.timing.replay import ACTIVITIES, Timing
from mxfp4_bundle.timing.workload import Workload

_CLASSES = {
    "vector": (Unit.VECTOR,),
    "MFMA": (Unit.MATRIX,),
    "scalar": (Unit.SCALAR, Unit.BRANCH),
    "memory": (Unit.VMEM, Unit.SMEM),
    "LDS": (Unit.LDS,),
    "wait": (Unit.WAIT, Unit.BARRIER),
}
_STALLS = {
    "memory wait": "memory latency",
    "issuing": "instruction issue",
    "LDS wait": "LDS latency",
}
_SATURATED = 0.6  # a resource that is busier than this bounds the launch
_COSTLIEST = 6


def describe(workload: Workload, timing: Timing) -> LaunchProfile:
    launch, kernel = workload.launch, workload.launch.kernel
    waves = math.ceil(launch.threads / hardware.LANES)
    per_us = hardware.CYCLES_PER_US
    lines, code = _costs(workload, timing)
    return LaunchProfile(
        kernel.display_name,
        launch.grid,
        launch.block,
        instructions=round(workload.executed.sum()),
        is_sampled=workload.is_sampled,
        span_us=timing.span_us,
        bound=_bound(timing),
        instruction_classes={
            name: round(sum(map(workload.count, units))) for name, units in _CLASSES.items()
        },
        vector_registers=launch.vector_registers,
        scalar_registers=kernel.sgprs,
        spills=kernel.spills,
        lds_bytes=launch.lds_bytes,
        waves_per_simd=launch.workgroups_per_cu * waves / hardware.SIMDS_PER_CU,
        compute_units=workload.compute_units,
        l1_fill_bytes=round(timing.l1_fill_bytes),
        memory_bytes=round(sum(b.xcd_distinct for b in workload.buffers) * hardware.LINE_BYTES),
        bank_conflict_cycles=round(workload.bank_conflict_cycles.sum()),
        activities=timing.activities,
        resources=timing.resources,
        costliest_lines=sorted(lines, key=lambda line: -line.share)[:_COSTLIEST],
        timeline=[
            (wave, ACTIVITIES[activity], start / per_us, end / per_us, code[index].where)
            for wave, activity, index, start, end in timing.segments.tolist()
        ],
        lines=lines,
        code=list(code.values()),
    )


def _bound(timing: Timing) -> str:
    resource = max(timing.resources, key=timing.resources.__getitem__)
    if timing.resources[resource] > _SATURATED:
        return resource
    # A wave at a barrier is waiting for whatever holds up another.
    causes = {name: share for name, share in timing.activities.items() if name != "barrier"}
    stall = max(causes, key=causes.__getitem__)
    return _STALLS.get(stall, stall)


def _costs(workload: Workload, timing: Timing) -> tuple[list[LineCost], dict[int, InstructionCost]]:
    """Of each source line, and by its index, of each instruction that took any time."""
    code, cycles = workload.launch.code, timing.instruction_cycles
    shares = cycles / max(cycles.sum(), 1)
    by_line: dict[Frame, list[int]] = defaultdict(list)
    instructions = {}
    for index in np.flatnonzero(cycles.sum(1)).tolist():
        address, _, text = code.listing[index]
        frames = code.frames(address)
        # A line of the kernel's own file says more than one of a helper that it includes.
        own = next((f for f in frames if f.file == frames[-1].file), Frame(text.split()[0], 0))
        by_line[own].append(index)
        count = round(workload.executed[index])
        instructions[index] = InstructionCost(_name(own), text, float(shares[index].sum()), count)
    lines = [
        LineCost(
            _name(frame),
            float(shares[indices].sum()),
            round(workload.executed[indices].sum()),
            frame.text,
            ACTIVITIES[shares[indices].sum(0).argmax()],
            round(workload.bank_conflict_cycles[indices].sum()),
        )
        for frame, indices in sorted(by_line.items())
    ]
    return lines, instructions


def _name(frame: Frame) -> str:
    """Code with no line table has its mnemonics in place of lines."""
    return str(frame) if frame.line else frame.file
