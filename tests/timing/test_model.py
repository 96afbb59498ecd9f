"""The model on kernels whose cost is known. Times are in cycles, at the published parameters."""

import struct

import numpy as np
import pytest
from timing.probe import PUBLISHED, code, estimate, run

from mxfp4_bundle.base import hardware
from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.timing.workload import capture

A_LOOP_TURN = 60  # at most, for the few instructions around each load


def cycles(*arguments, **options):
    return estimate(*arguments, **options).span_us * hardware.CYCLES_PER_US


def test_an_empty_kernel_adds_nothing_to_its_launch():
    launch = estimate("empty")
    assert (launch.span_us, launch.instructions, launch.memory_bytes) == (0, 1, 0)


def test_without_memory_a_wave_issues_once_in_four_cycles():
    launch = estimate("no_memory")
    assert launch.instruction_classes["vector"] == 640
    assert (launch.bound, launch.memory_bytes) == ("instruction issue", 0)
    assert 4 * 640 < cycles("no_memory") < 5 * 640


@pytest.mark.parametrize(
    ("stride", "is_warm", "latency"),
    [
        (32, False, PUBLISHED.hbm_latency),
        (32, True, PUBLISHED.infinity_cache_latency),
        (0, False, PUBLISHED.l1_latency),
    ],
)
def test_each_dependent_load_costs_one_latency(stride, is_warm, latency):
    short, long = (cycles("chase", loads, stride, is_warm=is_warm) for loads in (10, 30))
    assert latency <= (long - short) / 20 <= latency + A_LOOP_TURN
    assert estimate("chase", 30, stride, is_warm=is_warm).bound == "memory latency"


# Each group of lanes loses one cycle less than its busiest bank has distinct dwords.
@pytest.mark.parametrize(
    ("kernel", "stride", "conflicts"),
    [
        ("read_b32", 0, 0),  # a broadcast
        ("read_b32", 4, 0),
        ("read_b32", 8, 1),
        ("read_b32", 256, 63),
        ("read_b32", 260, 0),
        ("read_b64", 8, 0),
        ("read_b64", 256, 2 * 31),
        ("read_b128", 16, 0),
        ("read_b128", 256, 4 * 15),
        ("write_b64", 8, 0),
        ("write_b64", 128, 4 * 15),  # writes have 32 banks
        ("write_b128", 16, 0),
        ("write_b128", 128, 8 * 7),
    ],
)
def test_bank_conflicts(kernel, stride, conflicts):
    assert estimate(kernel, stride, lds=32768).bank_conflict_cycles == conflicts


@pytest.mark.parametrize(("lane", "conflicts"), [(12, 1), (20, 1), (4, 0), (16, 0), (32, 0)])
def test_a_wide_read_has_groups_of_lanes_that_are_not_consecutive(lane, conflicts):
    addresses = [16] * 64
    addresses[0], addresses[lane] = 0, 256
    launch = estimate("gather_b128", data=struct.pack("<64i", *addresses), lds=1024)
    assert launch.bank_conflict_cycles == conflicts


def test_a_copy_moves_its_bytes_at_the_rate_of_hbm():
    size = 16 << 20
    launch = estimate("copy", 2, grid=2048, block=256, size=size)
    assert launch.l1_fill_bytes == size
    assert launch.memory_bytes == pytest.approx(2 * size, abs=4096)  # and the arguments
    assert launch.bound == "memory bandwidth"
    transfer_us = (
        size * (1 + PUBLISHED.write_cost) / PUBLISHED.hbm_bytes_per_cycle / hardware.CYCLES_PER_US
    )
    assert launch.span_us == pytest.approx(transfer_us, rel=0.2)


@pytest.mark.parametrize("waves_per_simd", [1, 2])
def test_mfmas_take_sixteen_cycles_of_their_simd(waves_per_simd):
    block = 256 * waves_per_simd
    few, many = (cycles("mfmas", turns, block=block) for turns in (20, 60))
    assert 16 <= (many - few) / (40 * 16 * waves_per_simd) < 17.5
    launch = estimate("mfmas", 60, block=block)
    assert (launch.bound, launch.instruction_classes["MFMA"]) == ("MFMA", 60 * 16 * block // 64)


@pytest.mark.parametrize(
    ("kernel", "lds", "waves"),
    [("empty", 0, 8), ("empty", 40 << 10, 4), ("empty", 41 << 10, 3), ("many_registers", 0, 2)],
)
def test_occupancy(kernel, lds, waves):
    assert estimate(kernel, block=256, lds=lds).waves_per_simd == waves


def test_workgroups_that_do_not_fit_together_take_turns():
    def chase(grid, lds):
        return cycles("chase", 100, 0, grid=grid, lds=lds)

    one_round = chase(256, 0)
    assert chase(512, 0) == pytest.approx(one_round, rel=0.05)
    assert chase(512, hardware.LDS_BYTES) == pytest.approx(2 * one_round, rel=0.1)
    assert chase(257, hardware.LDS_BYTES) == pytest.approx(2 * one_round, rel=0.1)


@pytest.mark.parametrize(
    ("kernel", "a", "grid", "block"),
    [
        ("copy", 2, 7, 100),
        ("copy", 2, 300, 256),
        ("copy", 2, 2100, 256),
        ("mfmas", 4, 512, 256),
        ("scratch", 0, 256, 64),
    ],
)
def test_a_sample_agrees_with_the_whole_launch(kernel, a, grid, block):
    whole, sample = (
        estimate(kernel, a, grid=grid, block=block, size=32 << 20, whole=is_whole)
        for is_whole in (True, False)
    )
    assert (whole.is_sampled, sample.is_sampled) == (False, True)
    assert sample.instructions == whole.instructions
    assert sample.memory_bytes == pytest.approx(whole.memory_bytes, rel=0.1)
    assert sample.span_us == pytest.approx(whole.span_us, rel=0.1)


def test_an_estimate_does_not_depend_on_where_memory_lands(monkeypatch):
    def sampled():
        launch = estimate("copy", 40, grid=2100, block=256, size=512 << 20, whole=False)
        return launch.span_us, launch.memory_bytes

    def run_among_others(device, *arguments, **options):
        device.allocate(64, "another thread's")
        return plain_run(device, *arguments, **options)

    alone, plain_run = sampled(), Device.run
    monkeypatch.setattr(Device, "run", run_among_others)
    assert sampled() == alone


def test_a_large_launch_is_sampled():
    few, many = (estimate("no_memory", grid=grid) for grid in (1, 1_000_000))
    assert (many.is_sampled, many.instructions) == (True, 1_000_000 * few.instructions)


def test_the_working_workgroups_set_the_time_when_others_exit_early():
    every, first, last = (
        cycles("early_exit", *working, grid=64) for working in ((0, 64), (0, 1), (63, 64))
    )
    assert first == last == pytest.approx(every, rel=0.02)


@pytest.mark.parametrize(
    "works",
    [
        lambda i: i < 100,
        lambda i: i < 1100,
        lambda i: i % 64 < 24,  # each row of the grid ends in idle workgroups
    ],
)
def test_a_sample_of_a_grid_that_is_an_upper_bound_agrees_with_the_whole(works, monkeypatch):
    monkeypatch.setattr("mxfp4_bundle.timing.workload._WHOLE_LAUNCH_INSTRUCTIONS", 1e9)
    blocks = np.arange(2048, dtype="i4")
    data = (np.cumsum(works(blocks), dtype="i4") * works(blocks)).tobytes()
    options = {"grid": 2048, "block": 256, "lds": 64 << 10, "size": 256 << 20, "data": data}
    whole, sample = (estimate("grouped", whole=each, **options) for each in (True, False))
    assert (whole.is_sampled, sample.is_sampled) == (False, True)
    assert sample.memory_bytes == pytest.approx(works(blocks).sum() << 16, rel=0.1)
    assert sample.span_us == pytest.approx(whole.span_us, rel=0.12)


def test_a_shared_expert_at_the_start_of_a_grid_does_not_pass_for_all():
    experts = np.maximum(np.arange(1024, dtype="i4") - 126, 1)
    options = {"grid": 1024, "block": 256, "lds": 128 << 10, "size": 64 << 20, "whole": False}
    launch = estimate("grouped", data=experts.tobytes(), **options)
    assert launch.memory_bytes == pytest.approx(experts.max() << 16, rel=0.15)


def test_a_sampled_launch_with_no_mfma_still_writes_all_that_the_next_may_read():
    device, grid = Device(), 7000
    out = device.allocate(4 * grid, "out", defined=True)
    arguments = struct.pack("<QQii", 0, out.address, 0, 0)
    launch = Launch(code(), code().kernels["mark"], (grid, 1, 1), (64, 1, 1), 0, arguments)
    assert capture(device, launch)[1].is_sampled
    assert out.data.view("i4").tolist() == [1] * grid


def test_loads_to_lds_that_wait_for_memory_do_not_hold_up_reads_of_lds():
    loads, reads, both = (
        cycles("fill_and_read", *counts, block=128, lds=2048)
        for counts in ((200, 0), (0, 80), (200, 80))
    )
    assert both == pytest.approx(max(loads, reads), rel=0.05)


def test_waves_that_alternate_hide_their_reads_behind_each_others_mfmas():
    def turn(is_staggered):
        few, many = (cycles("phases", n, is_staggered, block=512, lds=1024) for n in (4, 14))
        return (many - few) / 10

    mfmas, reads = 2 * 32 * 16, 8 * 24 * 4
    assert mfmas + reads < turn(False) < 1.15 * (mfmas + reads)
    assert mfmas < turn(True) < 1.15 * mfmas


def test_atomics_have_a_rate_of_their_own():
    few, many = (cycles("add", adds, grid=256, block=256, size=8 << 20) for adds in (10, 30))
    assert 20 * 256 * 1024 / (many - few) == pytest.approx(
        PUBLISHED.atomic_bytes_per_cycle, rel=0.05
    )


def test_a_scratch_access_may_touch_256_lines():
    together, apart = (estimate("scratch", stride) for stride in (0, 1))
    assert together.l1_fill_bytes == 8 * hardware.LINE_BYTES
    assert apart.l1_fill_bytes == pytest.approx(256 * hardware.LINE_BYTES, rel=0.01)


@pytest.mark.parametrize("whole", [True, False])
def test_a_wait_that_the_emulator_cuts_off_gets_no_estimate(whole):
    result, workload = run("spin", 0, 1, grid=32, whole=whole)
    assert workload is None
    assert [(f.kind, "polling" in f.message) for f in result.findings] == [("unsupported", True)]
