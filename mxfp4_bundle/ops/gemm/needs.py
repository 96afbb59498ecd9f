"""What each packaged GEMM takes of a CU and of the workspace. Its C++ asserts the exact ones."""

from mxfp4_bundle.base.numbers import ceil_div, round_up
from mxfp4_bundle.ops.formulas import quantized_bytes, wave_sums_lds
from mxfp4_bundle.ops.op import Needs

__all__ = [
    *("coop_quant_needs", "lds_pipeline_needs", "lds_reduce_needs", "pipelined_needs"),
    *("split_k_needs", "tiled_lds_quant_needs", "two_stage_needs", "unrolled_needs"),
]


def _split(
    m: int, n: int, rows: int, columns: int, waves: int, split_k: int, single_launch: bool
) -> Needs:
    """The workspace and the counters of blocks/split_k.hpp."""
    tiles = ceil_div(m, rows) * ceil_div(n, columns) * (split_k > 1)
    partials = 4 * round_up(rows, 16) * columns * tiles * split_k
    return Needs(waves=waves, workspace=partials, counters=tiles * waves * single_launch)


def _tile_of_a(k: int, rows: int, waves: int, block_lanes: int) -> int:
    """The LDS of `TileOfA` in staged.hip."""
    round_k = 2048 * waves // (rows * block_lanes)
    return rows * (round_up(round_up(k, round_k), 512) * 17 // 32 + 48)


def split_k_needs(
    m: int, n: int, columns: int, waves: int, split_k: int, single_launch: bool
) -> Needs:
    return _split(m, n, 16, columns, waves, split_k, single_launch)


def lds_reduce_needs(k: int, rows: int, columns: int, waves: int, depth: int) -> Needs:
    loads = min(round_up(depth, 2), k // (128 * waves)) * (rows + columns * 5 // 16)
    return Needs(wave_sums_lds(rows, columns, waves), rows * columns // 64 + loads + 24, waves)


def unrolled_needs(k: int, columns: int, waves: int, depth: int) -> Needs:
    loads = min(depth, k // (64 * waves)) * (16 + columns * 5 // 32)
    return Needs(wave_sums_lds(32, columns, waves), columns // 2 + loads + 24, waves)


def coop_quant_needs(k: int, rows: int, columns: int, waves: int, block_lanes: int) -> Needs:
    return Needs(
        _tile_of_a(k, rows, waves, block_lanes) + wave_sums_lds(32, columns, waves), 0, waves
    )


def tiled_lds_quant_needs(
    k: int,
    rows: int,
    wave_columns: int,
    waves_n: int,
    waves_k: int,
    block_lanes: int,
    rounds: int,
    depth: int,
) -> Needs:
    waves = waves_n * waves_k
    lds = _tile_of_a(k, rows, waves, block_lanes) + wave_sums_lds(
        rows, wave_columns * waves_n, waves_k
    )
    loads = min(depth, k // (128 * waves_k)) * wave_columns * 5 // 16 + 16 * rounds // block_lanes
    return Needs(lds, round_up(rows, 16) * wave_columns // 64 + loads + 32, waves)


def lds_pipeline_needs(
    m: int,
    n: int,
    mfma: int,
    columns: int,
    waves: int,
    buffers: int,
    b_through_lds: bool,
    split_k: int,
    single_launch: bool,
) -> Needs:
    stage = 1024 * (4 + columns // mfma * b_through_lds)
    loads = (1 if b_through_lds else buffers) * 5 * columns // mfma
    return _split(m, n, mfma, columns, waves, split_k, single_launch)._replace(
        lds=waves * buffers * stage + wave_sums_lds(mfma, columns, waves),
        registers=mfma * columns // 64 + loads + 64,
    )


def two_stage_needs(m: int, k: int) -> Needs:
    return Needs(workspace=quantized_bytes(m, k))


def pipelined_needs(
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
) -> Needs:
    columns = wave_columns * waves_n
    split = _split(m, n, rows, columns, waves_n * waves_k, split_k, True)
    sums = round_up(rows, 16) * (wave_columns + 16) // 64  # and the fragments of A
    floats = fused * (1 if rows > 64 else depth) * 2 * rows // waves_n
    addresses = 20 + (2 + depth) * ceil_div(rows, 8 * waves_n) // (1 + fused)
    buffer = waves_k * (
        128 * round_up(rows, 8 * waves_n) + 8 * round_up(round_up(rows, 8 * waves_n), 32)
    )
    return split._replace(
        lds=max(2 * buffer, wave_sums_lds(rows, columns, waves_k)),
        registers=sums + depth * wave_columns * 17 // 32 + floats + addresses - 6,
        workspace=split.workspace + (not fused) * quantized_bytes(m, k),
    )
