"""A quick estimate of a tiled GEMM from its sizes alone, with which `build` chooses parameters.

It needs no compiler, and only has to put candidates in order. Times are in cycles until the end.
The constants were fitted to the timing model's estimates of `pipelined` on random layers.
"""

import math

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.numbers import ceil_div, round_up

__all__ = ["pipelined_us", "tiled_gemm_us"]

_LATENCY = 370  # of a load that misses L2, as far as it shows
_L2_LATENCY = 260
_START = 3100  # of each round of workgroups
_CHIP_BYTES = 2400  # in a cycle, as are the next four
_XCD_BYTES = 310
_L1_BYTES = 31
_STORE_BYTES = 16
_PARTIAL_BYTES = 100
_QUANTIZING = 38  # for each row that a wave brings in
_COPYING = 9.5
_TURN = 31  # addresses, waits and the barrier
_LDS_READ = 4.2
_MFMA = 21
_SPLIT = 1400  # the partial sums go out, a ticket comes back, and the sums come back
_QUANTIZER = 7200  # its launch and latency
_QUANTIZER_BYTES = 3200
_SHARPNESS = 2.5
_CHUNK = 256


def pipelined_us(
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
) -> float | None:
    """None for what cannot fit or cannot win, since `build` works this out for every point."""
    is_sensible = (
        (rows <= 64 if fused else m > 16 and rows >= 32)
        and (split_k == 1 or m <= 1024)
        and waves_n * waves_k <= 8
        and (rows <= 16 or rows // 4 < m)
        and (rows >= 16 or rows > m // 2)
    )
    if not is_sensible:
        return None
    return tiled_gemm_us(m, n, k, rows, wave_columns, waves_n, waves_k, split_k, depth, fused)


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
    passing = rows / waves_n * (_QUANTIZING if fused else _COPYING)
    multiplying = mfmas * _MFMA + ceil_div(rows, 16) * _LDS_READ
    a_bytes, b_bytes = (
        together * waves_k * size for size in (min(rows, m) * a_row_bytes, columns * b_row_bytes)
    )
    far_bytes = b_bytes / min(down, 4) + a_bytes / min(across, 8)
    waiting = far_bytes * _LATENCY + (a_bytes + b_bytes - far_bytes) * _L2_LATENCY
    chunk = _soft_max(
        on_simd * (passing + multiplying),
        passing + multiplying + _TURN,
        (a_bytes + b_bytes) / _L1_BYTES,
        waiting / hardware.L1_BYTES,
        _LATENCY / depth,
    )
    c_bytes = together * min(rows, m) * columns * 2
    rounds = each_cu / together
    in_cus = rounds * (chunks * chunk + c_bytes / _STORE_BYTES) + (math.ceil(rounds) - 1) * _START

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

    total = _soft_max(in_cus, in_memory) + _START
    if split_k > 1:
        total += _SPLIT + split_k * 4 * round_up(rows, 16) * columns / _PARTIAL_BYTES
    if not fused:
        total += _QUANTIZER + 2.5 * m * k / _QUANTIZER_BYTES
    return total / hardware.CYCLES_PER_US


def _soft_max(*times: float) -> float:
    """Units that are nearly as busy as the busiest get in its way."""
    return sum([time**_SHARPNESS for time in times]) ** (1 / _SHARPNESS)
