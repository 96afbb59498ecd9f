"""A quick estimate of a tiled GEMM from its sizes alone, with which `build` chooses parameters.

It needs no compiler, and only has to put candidates in order. benchmarks/fit_estimate.py fits its
constants to the timing model's estimates of `pipelined` on random layers.
"""

from dataclasses import dataclass
from typing import NamedTuple

from mxfp4_bundle.base.hardware import COMPUTE_UNITS, CYCLES_PER_US, LDS_BYTES, SIMDS_PER_CU, XCDS
from mxfp4_bundle.base.numbers import ceil_div, round_up
from mxfp4_bundle.ops.formulas import soft_max

__all__ = ["pipelined_us", "tiled_gemm_us"]

_CHUNK = 256  # values of K
_PACKED_LINES, _FLOAT_LINES = 17 / 16, 4  # that one row of a chunk fills
_WINDOW = 256  # lines that a CU has in flight
_LAST_RESORT_US = 1e9  # for what may spill, which only given parameters can force
_SAFE_REGISTERS = 224  # by the count below; the compiler's addresses take the rest


@dataclass(frozen=True, slots=True)
class Costs:
    """What each part of a GEMM costs, in cycles. The defaults are where the fit starts."""

    start: float = 2500  # of a launch
    turnover: float = 1500  # of each further round of workgroups
    cold_code: float = 0.5  # for each cycle of issuing in the unrolled chunks
    latency: float = 1200  # of a chunk's loads, which `depth` hides
    b_line: float = 1200  # that it stays in flight, as are the next two
    a_line: float = 500
    a_miss: float = 800  # more, for the first of the workgroups that share it
    hbm_line: float = 0.05  # for the chip, as is the next
    fabric_line: float = 0.04
    mfma: float = 22
    fragment: float = 16  # of A, read from LDS
    quantizing: float = 35  # for each row that a wave brings in, as is the next
    copying: float = 6
    turn: float = 100  # a chunk's addresses, waits and barriers
    in_the_way: float = 0.6  # the share of a wave's loading that holds up its SIMD's MFMAs
    last_round: float = 0.75  # the share of a whole round that the smallest one costs
    store: float = 8  # a line of C
    wave_sum: float = 4  # a line of sums, through LDS
    hand_off: float = 1800  # the partial sums go out, a ticket comes back, and then the sums
    partial: float = 4  # a line of them
    quantizer: float = 8000  # its launch and latency
    quantizer_line: float = 0.05
    unit_sharpness: float = 2.5  # of the soft maximum over a CU's units
    chip_sharpness: float = 3  # and of that over the CUs and memory


FITTED = Costs(
    start=1050.0,
    turnover=1610.0,
    cold_code=0.692,
    latency=790.0,
    b_line=1030.0,
    a_line=710.0,
    a_miss=407.0,
    hbm_line=0.0375,
    fabric_line=0.0281,
    mfma=15.0,
    fragment=8.05,
    quantizing=39.3,
    copying=12.3,
    turn=183.0,
    in_the_way=0.626,
    last_round=0.51,
    store=10.6,
    wave_sum=6.23,
    hand_off=1640.0,
    partial=5.0,
    quantizer=7940.0,
    quantizer_line=0.0519,
    unit_sharpness=3.26,
    chip_sharpness=1.29,
)


class Tiles(NamedTuple):
    """The parameters of `pipelined` that the estimate chooses."""

    rows: int
    wave_columns: int
    waves_n: int
    waves_k: int
    split_k: int
    depth: int
    fused: bool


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
    """The mean of a call with floats and one with quantized A, since a plan's tiles serve both.

    None for what cannot win, since `build` works this out for every point.
    """
    can_win = (
        waves_n * waves_k <= 8
        and (rows <= 64 and m <= 1024 if fused else m > 16 and rows >= 16)
        and min(m / 32, 64) <= rows <= max(2 * m, 4)
        and (rows >= 8 or m <= 4)
        and (split_k == 1 or ceil_div(m, rows) * n * split_k <= 512 * wave_columns * waves_n)
    )
    if not can_win:
        return None
    tiles = Tiles(rows, wave_columns, waves_n, waves_k, split_k, depth, fused)
    if _may_spill(k, tiles):
        return _LAST_RESORT_US * _registers(tiles)
    packed = gemm_cycles(m, n, k, tiles._replace(fused=False) if fused else tiles, FITTED)
    floats = (
        gemm_cycles(m, n, k, tiles, FITTED) if fused else packed + quantizer_cycles(m, k, FITTED)
    )
    return (packed + floats) / 2 / CYCLES_PER_US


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
    """A tiled GEMM's time, without the first launch's own cost.

    Each wave has `depth` chunks of 256 values in flight.
    """
    return call_us(m, n, k, Tiles(rows, wave_columns, waves_n, waves_k, split_k, depth, fused))


def call_us(m: int, n: int, k: int, tiles: Tiles, costs: Costs = FITTED) -> float:
    quantizer = 0 if tiles.fused else quantizer_cycles(m, k, costs)
    return (gemm_cycles(m, n, k, tiles, costs) + quantizer) / CYCLES_PER_US


def quantizer_cycles(m: int, k: int, c: Costs) -> float:
    return c.quantizer + m * k / _CHUNK * (_FLOAT_LINES + _PACKED_LINES) * c.quantizer_line


def gemm_cycles(m: int, n: int, k: int, tiles: Tiles, c: Costs) -> float:
    rows, wave_columns, waves_n, waves_k, split_k, depth, fused = tiles
    columns, waves, height = wave_columns * waves_n, waves_n * waves_k, min(rows, m)
    down, across = ceil_div(m, rows), ceil_div(n, columns)
    workgroups, chunks = down * across * split_k, ceil_div(k, _CHUNK * waves_k * split_k)
    each_cu = ceil_div(workgroups, COMPUTE_UNITS)
    together = min(each_cu, max(1, 512 // (_registers(tiles) + 24) * SIMDS_PER_CU // waves))
    on_simd = ceil_div(together * waves, SIMDS_PER_CU)

    # An XCD's workgroups share what they load only while they run together.
    neighbours = min(ceil_div(workgroups, XCDS), together * COMPUTE_UNITS // XCDS)
    share_b = min(down, 8, neighbours)
    share_a = min(neighbours / share_b, across)
    groups = k / (_CHUNK * chunks * split_k)  # in a chunk, since some waves along K may run out
    a_lines = groups * height * (_FLOAT_LINES if fused else _PACKED_LINES)
    b_lines = groups * columns * _PACKED_LINES

    # One chunk of the workgroups on a CU takes as long as the busiest unit.
    fragments = 2 * ceil_div(rows, 16)
    loading = rows / waves_n * (c.quantizing if fused else c.copying) + fragments * c.fragment
    multiplying = fragments * wave_columns / 16 * c.mfma
    issuing = loading + multiplying + c.turn
    chunk = soft_max(
        c.unit_sharpness,
        issuing,
        on_simd * (multiplying + loading * c.in_the_way),
        together * (a_lines * (c.a_line + c.a_miss / share_a) + b_lines * c.b_line) / _WINDOW,
        c.latency / depth,
    )
    c_lines, sum_lines = height * columns / 64, round_up(rows, 16) * columns / 32
    ending = c_lines * c.store + (waves_k > 1) * waves_k * sum_lines * c.wave_sum
    turns = each_cu - (1 - c.last_round) * (each_cu - max(1, workgroups / COMPUTE_UNITS))
    in_cus = turns / together * chunks * chunk + each_cu * ending
    in_cus += (ceil_div(each_cu, together) - 1) * c.turnover

    loads = chunks * (a_lines / share_a + b_lines / share_b)
    fabric = workgroups * (loads + (split_k > 1) * 2 * sum_lines) + m * n / 64
    hbm = (n + m) * k / _CHUNK * _PACKED_LINES + m * n / 64
    in_memory = max(fabric * c.fabric_line, hbm * c.hbm_line)

    unrolled = min(chunks, depth + (chunks - 1) % depth + 1)
    total = c.start + unrolled * issuing * c.cold_code
    total += (split_k > 1) * (c.hand_off + (split_k + 1) * sum_lines * c.partial)
    return total + soft_max(c.chip_sharpness, in_cus, in_memory)


def _registers(tiles: Tiles) -> int:
    """A lane's sums and fragments of A, and what it has in flight."""
    rows, wave_columns, waves_n, _, _, depth, fused = tiles
    a = 2 * rows // waves_n if fused else ceil_div(rows, 8 * waves_n)
    return round_up(rows, 16) * (wave_columns + 16) // 64 + depth * (wave_columns * 17 // 32 + a)


def _may_spill(k: int, tiles: Tiles) -> bool:
    """Too much LDS for eight waves on a CU counts too: the compiler then moves sums to AGPRs."""
    rows, wave_columns, waves_n, waves_k, split_k, depth, fused = tiles
    if rows > waves_n * (16 if fused else 32):  # each pass down A takes scalar registers
        return True
    if split_k * round_up(rows, 16) * wave_columns // (64 * waves_k) > _SAFE_REGISTERS:
        return True  # the last workgroup loads all the partial sums at once
    buffers = 2 * 136 * round_up(rows, 8 * waves_n)
    sums = 4 * round_up(rows, 16) * wave_columns * waves_n * (waves_k > 1)
    if max(buffers, sums) > LDS_BYTES * waves_n // 8:
        return True
    # The tallest tile takes every register, and has none for an odd or a ragged last chunk.
    just_fits = (wave_columns, waves_n, split_k, depth) == (32, 8, 1, 2) and k % (2 * _CHUNK) == 0
    return _registers(tiles) > _SAFE_REGISTERS and not just_fits
