"""A quick estimate of a layer of experts from its sizes alone, with which `build` chooses.

It needs no compiler, and only has to put candidates in order. Times are in cycles until the end.
The constants are the timing model's own, rounded, or counts of instructions.
"""

import functools
import math

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.numbers import ceil_div, round_up
from mxfp4_bundle.ops.formulas import MXFP4_BYTES, soft_max
from mxfp4_bundle.ops.moe.needs import PIECES, core_needs

__all__ = ["columns_us", "grouped_us"]

_LAUNCH = 5500
_TRIP = 1100  # to memory and back
_CHIP_BYTES = 2600  # in a cycle, as are the next two
_FABRIC_BYTES = 3300
_CU_BYTES = 21  # with all of L1 in flight
_STORE_COST = 1.35
_QUANTIZING = 45  # for each row that a wave quantizes, in each group of K
_EMPTY_ROW = 40  # the bytes that L1 could have loaded in the time of a row of A, real or not
_GROUPED_BIAS = 1.08  # the timing model over this formula, on benchmarks/experts.py's layers
_SHARPNESS = 4  # of the soft maximum
_CUS, _SIMDS = hardware.COMPUTE_UNITS, hardware.SIMDS_PER_CU


@functools.cache
def tiles_of(tokens: int, experts: int, top_k: int, shared: int, rows: int) -> float:
    """How many tiles of `rows` pairs uniform routing is expected to give."""
    routed = experts - shared
    chance = min(1, (top_k - shared) / max(routed, 1))  # that a token has some one expert
    mean, spread = tokens * chance, math.sqrt(2 * tokens * chance * (1 - chance)) + 1e-9
    # After the first, each further tile is needed if the count, which is about normal, passes it.
    further = (math.erfc((full + 0.5 - mean) / spread) / 2 for full in range(rows, tokens, rows))
    return routed * (1 - (1 - chance) ** tokens + sum(further)) + shared * ceil_div(tokens, rows)


def _spread(workgroups: float, in_cu: float, in_memory: float) -> float:
    """The time of workgroups that each take `in_cu` of a CU, and all `in_memory` of the chip."""
    rounds, rest = divmod(1.02 * workgroups / _CUS, 1)
    each = in_memory * _CUS / workgroups
    return rounds * soft_max(_SHARPNESS, in_cu, each) + soft_max(
        _SHARPNESS, in_cu * min(1, 0.6 + rest), each * rest
    )


@functools.lru_cache(4096)
def _core(
    routing: tuple[int, int, int, int],
    n: int,
    k: int,
    pieces: int,
    rows: int,
    columns: int,
    waves_n: int,
    waves_k: int,
    depth: int,
    fused: bool,
    stored: float,
) -> float:
    """One grouped GEMM, which stores so many bytes."""
    tiles, hit = (tiles_of(*routing, each) for each in (rows, routing[0]))
    workgroups, waves = tiles * ceil_div(n, columns * waves_n), waves_n * waves_k
    needs = core_needs(pieces, rows, columns, waves_n, waves_k, depth, fused)
    # A default must not come near spilling, which a long K loop makes likelier.
    if needs.registers > (256 if k <= 512 and stored else 240) or needs.lds > hardware.LDS_BYTES:
        return math.inf
    if waves < 8 and needs.lds * 8 > hardware.LDS_BYTES * waves:
        return math.inf  # with so few waves on a CU, the compiler keeps the sums in AGPRs
    fitting = min(
        512 // max(needs.registers, 64) * _SIMDS // waves, hardware.LDS_BYTES // needs.lds
    )
    together = max(1, min(fitting, math.ceil(workgroups / _CUS)))
    groups = round_up(ceil_div(k, 256), waves_k)
    real_rows, is_quantizing = routing[0] * routing[2] / tiles, fused and pieces < PIECES["bf16"]
    loaded = k * (
        columns * waves_n * MXFP4_BYTES + real_rows * (2 if fused else pieces * MXFP4_BYTES)
    )
    in_flight = min(1, together * waves * depth * columns * 136 / (2 * hardware.L1_BYTES))
    mfmas = groups * waves_n * ceil_div(rows, 16) * columns / 8 * 16 * pieces
    vector = groups * (
        rows * _QUANTIZING * is_quantizing + waves_n * (150 + 8 * columns * (pieces > 2))
    )
    # Only other workgroups can fill a CU while one starts or ends.
    ends = (4 + fused) * _TRIP + 4 * ceil_div(rows, 16) * columns * (6 if stored == 0 else 1)
    issuing = (1.6 * mfmas + vector) / min(_SIMDS, together * waves)
    loaded += _EMPTY_ROW * groups * round_up(rows, 8 * waves_n) * pieces
    in_cu = soft_max(_SHARPNESS, loaded / _CU_BYTES / in_flight, issuing) + ends / together**1.5
    weights = n * k * MXFP4_BYTES
    moved = (hit + (tiles - hit) / 3) * weights + stored * _STORE_COST
    in_memory = max(hit * weights / _CHIP_BYTES, moved / _FABRIC_BYTES)
    return _LAUNCH + 2 * _TRIP + _spread(workgroups, in_cu, in_memory)


def _gate_up(
    routing: tuple[int, int, int, int],
    hidden: int,
    width: int,
    pieces: int,
    rows: int,
    wave_columns: int,
    waves_n: int,
    waves_k: int,
    depth: int,
    fused: bool,
) -> float:
    tokens, _, top_k, _ = routing
    if waves_n == 1 and not fused:
        return math.inf  # a batch that large has too many rows of x for one wave's columns
    if fused:
        sort = 4.0 * tokens * top_k
    else:
        sort = _LAUNCH + 4 * _TRIP + 2.5 * tokens * hidden / _CHIP_BYTES
    return sort + _core(
        routing, 2 * width, hidden, pieces, rows, wave_columns, waves_n, waves_k, depth, fused, 0
    )


def grouped_us(
    tokens: int,
    hidden: int,
    intermediate: int,
    experts: int,
    top_k: int,
    shared: int,
    inputs: str,
    rows: int,
    fused: bool,
    wave_columns: int,
    waves_n: int,
    waves_k: int,
    depth: int,
    down_columns: int,
    down_waves: int,
) -> float | None:
    if waves_n * waves_k not in (2, 4, 8) or (fused and tokens * top_k > 2304):
        return None
    if wave_columns == 32 and (waves_k > 1 or rows < 64):
        return None
    routing, pieces = (tokens, experts, top_k, shared), PIECES[inputs]
    outputs = 2 * tokens * top_k * hidden
    total = _gate_up(
        routing, hidden, intermediate, pieces, rows, wave_columns, waves_n, waves_k, depth, fused
    )
    stages = min(2, ceil_div(intermediate, 256))
    total += _core(
        routing,
        hidden,
        intermediate,
        pieces,
        rows,
        down_columns,
        down_waves,
        1,
        stages,
        False,
        outputs,
    )
    total += _LAUNCH + 3 * _TRIP + outputs / _FABRIC_BYTES
    return _GROUPED_BIAS * total / hardware.CYCLES_PER_US


def columns_us(
    tokens: int,
    hidden: int,
    intermediate: int,
    experts: int,
    top_k: int,
    shared: int,
    inputs: str,
    rows: int,
    fused: bool,
    waves_n: int,
    waves_k: int,
    depth: int,
    columns: int,
    groups: int,
) -> float | None:
    if waves_n * waves_k not in (2, 4, 8) or 2 * tokens * top_k * columns > hardware.LDS_BYTES:
        return None
    routing, pieces = (tokens, experts, top_k, shared), PIECES[inputs]
    tiles, hit = (tiles_of(*routing, each) for each in (rows, tokens))
    loaded = intermediate * MXFP4_BYTES * ((tiles + hit) / 2 * columns + tokens * top_k * pieces)
    turns = math.ceil(tiles / 16) * ceil_div(intermediate, 256) / groups
    issuing = (
        tiles
        * ceil_div(intermediate, 256)
        * (160 + 4 * ceil_div(rows, 16) * columns * pieces)
        / _SIMDS
    )
    in_cu = soft_max(_SHARPNESS, loaded / (1.1 * _CU_BYTES), turns * _TRIP, issuing)
    in_memory = hit * hidden * intermediate * MXFP4_BYTES / _CHIP_BYTES
    total = _gate_up(
        routing, hidden, intermediate, pieces, rows, 64, waves_n, waves_k, depth, fused
    )
    total += _LAUNCH + 3 * _TRIP + _spread(hidden / columns, in_cu, in_memory)
    return total / hardware.CYCLES_PER_US
