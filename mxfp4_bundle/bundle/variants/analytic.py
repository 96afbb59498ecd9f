"""A quick estimate of a tiled GEMM from its sizes alone, with which `build` chooses parameters.

It needs no compiler, and only has to put candidates in order. Times are in cycles until the end.
"""

import math

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.numbers import ceil_div, round_up

_LATENCY = 1200  # of a load that misses every cache
_L2_LATENCY = 300
_CHIP_BYTES, _XCD_BYTES, _L1_BYTES = 2500, 450, 56  # in a cycle
_LAUNCH = 5500
_SLOT, _MFMA = 4, 16
_QUANTIZING_SLOTS = 36  # for half a block in each lane
_TURN_SLOTS = 30  # addresses, waits and the barrier
_CHUNK = 256


def tiled_gemm_us(
    m: int,
    n: int,
    k: int,
    rows: int,
    wave_columns: int,
    waves_n: int,
    waves_k: int,
    split_k: int,
    depth: int,
    fused: bool,
) -> float:
    """Without the first launch's own cost. Each wave has `depth` chunks of 256 values in flight."""
    columns, waves = wave_columns * waves_n, waves_n * waves_k
    down, across = ceil_div(m, rows), ceil_div(n, columns)
    workgroups, chunks = down * across * split_k, ceil_div(k, _CHUNK * waves_k * split_k)
    mfmas = 2 * ceil_div(rows, 16) * wave_columns // 16  # for one wave and chunk
    a_row_bytes, b_row_bytes = 2 * _CHUNK if fused else 136, 136
    registers = 2 * mfmas + depth * wave_columns // 2 + 64
    each_cu = ceil_div(workgroups, hardware.COMPUTE_UNITS)
    together = min(each_cu, max(1, 512 // registers * hardware.SIMDS_PER_CU // waves))
    on_simd = ceil_div(together * waves, hardware.SIMDS_PER_CU)

    # One chunk of the workgroups that share a CU takes as long as the busiest unit.
    passing = rows / waves_n * (_QUANTIZING_SLOTS / 4 if fused else 3 / 8)
    slots = passing + _TURN_SLOTS + ceil_div(rows, 16) * 4
    a_bytes, b_bytes = (
        together * waves_k * size for size in (min(rows, m) * a_row_bytes, columns * b_row_bytes)
    )
    far_bytes = b_bytes / min(down, 4) + a_bytes / min(across, 8)
    waiting = (
        far_bytes * _LATENCY + (a_bytes + b_bytes - far_bytes) * _L2_LATENCY
    ) / hardware.L1_BYTES
    chunk = _soft_max(
        on_simd * mfmas * _MFMA,
        on_simd * (passing * fused + 2 * mfmas + 8) * _SLOT,
        slots * _SLOT + mfmas * _MFMA + 150,
        (a_bytes + b_bytes) / _L1_BYTES,
        waiting,
        _LATENCY / depth,
    )
    c_bytes = together * min(rows, m) * columns * 2
    rounds = each_cu / together
    in_cus = rounds * (chunks * chunk + c_bytes / 24) + math.ceil(rounds) * _LATENCY

    # An XCD's workgroups share what they load only while they run together.
    neighbours = min(
        ceil_div(workgroups, hardware.XCDS), together * hardware.COMPUTE_UNITS // hardware.XCDS
    )
    patch_down = min(down, 8, neighbours)
    patch = (
        patch_down * min(rows, m) * a_row_bytes
        + ceil_div(neighbours, patch_down) * columns * b_row_bytes
    )
    xcd_bytes = patch * chunks * waves_k * ceil_div(workgroups, hardware.XCDS) / neighbours
    results = 2 * m * n + (8 * round_up(rows, 16) * columns * workgroups if split_k > 1 else 0)
    in_memory = max(
        (xcd_bytes + results / hardware.XCDS) / _XCD_BYTES,
        (n * k * b_row_bytes / _CHUNK + results) / _CHIP_BYTES,
    )

    total = _soft_max(in_cus, in_memory + _LATENCY)
    if split_k > 1:  # the partial sums go out, a ticket comes back, and the sums come back
        total += 2200 + split_k * 4 * round_up(rows, 16) * columns / 40
    if not fused:
        total += _LAUNCH + 2 * _LATENCY + 2.6 * m * k / _CHIP_BYTES
    return total / hardware.CYCLES_PER_US


def _soft_max(*times: float) -> float:
    """Units that are nearly as busy as the busiest get in its way."""
    return sum(time**4 for time in times) ** 0.25
