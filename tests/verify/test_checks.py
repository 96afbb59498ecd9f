"""Each check on a kernel with one fault, and on its corrected twin."""

import functools
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.toolchain.device import compile_device

SOURCES = Path(__file__).with_name("sources")
GRIDS = {"faults.hip": 2, "handoffs.hip": 4}


@functools.cache
def build(file):
    return compile_device((SOURCES / file).read_text(), [f"-I{SOURCES}"])


def marked_line(file, name):
    lines = (SOURCES / file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// @{name}"))


@dataclass
class Outcome:
    findings: list
    out: np.ndarray
    instructions: int


def run(file, kernel, grid=None, threads=128, shared=0, **limits):
    device, code = Device(**limits), build(file)
    out, work = (device.allocate(4096, name) for name in ("out", "work"))
    zeros = device.allocate(4096, "zeros", defined=True)
    counting = device.upload(np.arange(1024, dtype=np.uint32).tobytes(), "in", is_input=True)
    arguments = struct.pack("<4Q", *(each.address for each in (out, work, zeros, counting)))
    geometry = (GRIDS[file] if grid is None else grid, 1, 1), (threads, 1, 1)
    result = device.run(Launch(code, code.kernels[kernel], *geometry, shared, arguments))
    places = np.flatnonzero(out.undefined.view(np.uint32))
    causes = filter(None, (device.explain_undefined(out.address + 4 * int(at)) for at in places))
    return Outcome([*result.findings, *causes], out.data.view(np.uint32), result.instructions)


def assert_found(file, name, kind, who, words, severity="error"):
    findings = run(file, f"{name}_faulty").findings
    found = next((f for f in findings if f.severity == severity), None)
    assert found and found.kind == kind, findings
    assert words in found.message
    assert found.where.endswith(f":{marked_line(file, name)}")
    assert (found.workgroup[0], found.wave, found.lane) == who
    assert found.kernel == f"{name}_faulty" and found.instruction


# The kind; the workgroup, wave and lane; and words of the message.
FAULTS = {
    "read_past": ("out-of-bounds", (1, 1, 61), "reads 4 bytes at offset 4096 of in"),
    "read_before": ("out-of-bounds", (0, 0, 0), "reads 4 bytes at offset -4 of in"),
    "write_past": ("out-of-bounds", (1, 1, 63), "writes 4 bytes at offset 4096 of work"),
    "write_past_lds": ("out-of-bounds", (0, 1, 36), "writes 4 bytes at offset 400 of LDS"),
    "read_past_lds": ("out-of-bounds", (0, 1, 63), "reads 4 bytes at offset 512 of LDS"),
    "into_next_array": ("out-of-bounds", (0, 1, 63), "offset 512 of a __shared__ array"),
    "into_last_array": ("out-of-bounds", (0, 0, 0), "offset -4 of a __shared__ array"),
    "refill_under_read": ("missing-wait", (0, 0, 0), "read of it may be in flight", "warning"),
    "loose_descriptor": ("out-of-bounds", (0, 1, 60), "offset 4096 of in"),
    "undefined_workspace": ("uninitialized", (0, 1, 6), "offset 280 of work"),
    "undefined_lds": ("uninitialized", (0, 0, 0), "offset 508 of LDS"),
    "undefined_maximum": ("uninitialized", (0, 0, 0), "offset 0 of work"),
    "undefined_address": ("uninitialized", (0, 0, 0), "the address depends on"),
    "undefined_sum": ("uninitialized", (0, 0, 0), "offset 0 of work"),
    "undefined_mask": ("uninitialized", (0, 0, 0), "offset 0 of work"),
    "undefined_select": ("uninitialized", (0, 0, 0), "offset 0 of work"),
    "undefined_row": ("uninitialized", (0, 0, 4), "offset 16 of work"),
    "undefined_scale": ("uninitialized", (0, 0, 0), "offset 0 of work"),
    "unset_register": ("uninitialized", (0, 0, 0), "reads v40, which nothing has written"),
    "undefined_ticket": ("uninitialized", (0, 0, 0), "offset 0 of work"),
    "global_scratch": ("global-race", (0, 1, 0), "which wave 0 writes with no barrier"),
    "global_halves": ("global-race", (0, 1, 0), "which wave 0 writes with no barrier"),
    "global_flag": ("global-race", (0, 1, 0), "which wave 0 writes with no barrier"),
    "spare_wave": ("global-race", (0, 1, 0), "which wave 0 writes with no barrier"),
    "global_reuse": ("global-race", (0, 1, 0), "which wave 0 reads with no barrier"),
    "read_after_write": ("lds-race", (0, 1, 0), "reads LDS offset 0, which wave 0 writes"),
    "write_after_read": ("lds-race", (0, 1, 0), "overwrites LDS offset 0, which wave 0 reads"),
    "write_after_write": ("lds-race", (0, 1, 0), "writes LDS offset 0, which wave 0 writes"),
    "lds_sum": ("lds-race", (0, 1, 0), "which wave 0 writes"),
    "neighbouring_bytes": ("lds-race", (0, 1, 0), "which wave 0 writes"),
    "register_wait": ("missing-wait", (0, 0, 0), "needs s_waitcnt vmcnt(0)"),
    "scalar_wait": ("missing-wait", (0, 0, 0), "needs s_waitcnt lgkmcnt(0)"),
    "own_load_to_lds": ("missing-wait", (0, 0, 0), "wave 0's load to it"),
    "others_load_to_lds": ("missing-wait", (0, 0, 0), "vmcnt before the barrier"),
    "hasty_read": ("hazard", (0, 0, 0), "wait state"),  # reported: llvm 117844
    "write_input": ("input-modified", (0, 0, 0), "writes byte offset 0 of in"),
    "trap": ("crash", (0, 1, 1), "trapped"),
    "asserts": ("crash", (0, 1, 1), "trapped"),
    "unmodelled": ("unsupported", (0, 0, 0), "s_getreg_b32"),
}
UNORDERED, IN_L2, UNWAITED, IN_L1 = "nothing orders", "own XCD's L2", "waited", "stale line"
HANDOFFS = {
    "no_signal": ((3, 0, 0), UNORDERED),
    "no_write_back": ((3, 0, 0), IN_L2),
    "no_invalidate": ((3, 0, 0), IN_L1),
    "no_wait": ((3, 0, 0), UNWAITED),
    "no_barrier": ((3, 1, 0), "needs a barrier before it"),
    "nontemporal": ((3, 0, 0), "an nt load", "warning"),
    "one_fence": ((3, 0, 0), IN_L2),
    "early_total": ((3, 0, 0), UNWAITED),
    "plain_sum": ((1, 0, 0), UNORDERED),
    "zeroed_in_kernel": ((1, 0, 0), UNORDERED),
    "short_wait": ((3, 0, 0), "which workgroup (0, 0, 0) reads"),
    "reset_at_start": ((1, 0, 0), UNORDERED),
    "overwrites_read": ((3, 0, 0), "which workgroup (2, 0, 0) reads"),
    "spin": ((0, 0, 0), IN_L2),
    "lane_flags": ((0, 0, 0), IN_L1),
    "barriers": ((1, 0, 0), IN_L2),
    "wave_tickets": ((0, 1, 0), IN_L2),
    "one_listener": ((3, 1, 0), UNORDERED),
    "later_signals": ((2, 0, 0), IN_L2),
    "lock": ((1, 0, 0), IN_L2),
    "redundant": ((1, 0, 0), UNORDERED),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_and_its_twin_is_clean(name):
    assert_found("faults.hip", name, *FAULTS[name])
    assert run("faults.hip", f"{name}_clean").findings == []


@pytest.mark.parametrize("name", HANDOFFS)
def test_each_step_of_a_handoff_is_needed(name):
    assert_found("handoffs.hip", name, "global-race", *HANDOFFS[name])
    clean = run("handoffs.hip", f"{name}_clean")
    assert clean.findings == []
    assert clean.out[:128].tolist() == [4 * t + 6 for t in range(128)]


@pytest.mark.parametrize("kernel", ["same_table", "many_barriers"])
def test_waves_that_share_memory_soundly_are_clean(kernel):
    assert run("faults.hip", kernel, grid=1, threads=256).findings == []


def test_a_race_is_found_although_this_schedule_gives_the_right_answer():
    outcome = run("faults.hip", "read_after_write_faulty")
    assert outcome.out[64:128].tolist() == list(range(64))
    [race] = outcome.findings
    assert race.count == 2 and "ds_write" in race.related


@pytest.mark.parametrize(
    ("kernel", "most_instructions"),
    [
        ("endless_count", 2_100_000),
        ("endless_mfma", 400_000),
        ("endless_store", 1_000_000),
        ("endless_atomic", 1_000_000),
        ("deadlock", 2_100_000),
    ],
)
def test_slow_instructions_use_up_the_hang_limit_sooner(kernel, most_instructions):
    outcome = run("faults.hip", kernel, stall_limit=2_000_000)
    assert [finding.kind for finding in outcome.findings] == ["hang"]
    assert outcome.instructions < most_instructions


def test_a_grid_barrier_hangs_only_if_the_chip_cannot_hold_the_grid():
    def kinds(grid):
        outcome = run("handoffs.hip", "meet", grid, 64, shared=100_000, stall_limit=500_000)
        return [finding.kind for finding in outcome.findings]

    assert (kinds(256), kinds(257)) == ([], ["hang"])


@pytest.mark.parametrize(
    ("geometry", "words"),
    [
        ({"grid": 0}, "at least 1"),
        ({"threads": 1025}, "1025 threads"),
        ({"shared": 163_841}, "163,841 bytes of LDS"),
    ],
)
def test_a_launch_that_the_runtime_would_refuse(geometry, words):
    [finding] = run("faults.hip", "read_past_clean", **geometry).findings
    assert finding.kind == "launch" and words in finding.message
