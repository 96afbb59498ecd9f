"""What the packaged kernels for experts take of a CU and of the workspace."""

from mxfp4_bundle.base.numbers import ceil_div, round_up
from mxfp4_bundle.ops.formulas import quantized_bytes, wave_sums_lds
from mxfp4_bundle.ops.op import Needs

__all__ = ["columns_needs", "grouped_needs"]

PIECES = {"mxfp4": 1, "mxfp8": 2, "bf16": 4}  # of 16 bytes, in a block


def most_tiles(pairs: int, experts: int, rows: int) -> int:
    return min(pairs, (pairs + experts * (rows - 1)) // rows)


def _workspace(
    tokens: int,
    hidden: int,
    width: int,
    experts: int,
    top_k: int,
    pieces: int,
    rows: int,
    keeps_outputs: bool,
) -> int:
    """The bytes of kernels/moe/workspace.hpp, which asserts them."""
    tokens = ceil_div(tokens, 1 + 2 * tokens * top_k * (hidden + width) // (3 << 29))
    pairs = tokens * top_k
    sort = round_up(16 * most_tiles(pairs, experts, rows) + 8 * pairs, 256)
    x = quantized_bytes(tokens, hidden, pieces) * (pieces < PIECES["bf16"])
    return sort + x + quantized_bytes(pairs, width, pieces) + keeps_outputs * 2 * pairs * hidden


def core_needs(
    pieces: int, rows: int, columns: int, waves_n: int, waves_k: int, depth: int, fused: bool
) -> Needs:
    """What kernels/core/gemm.hpp takes, if its waves each have so many columns."""
    tall, passes = round_up(rows, 16), ceil_div(rows, 8 * waves_n)
    group = round_up(rows, 8 * waves_n) * 128 * pieces + 8 * round_up(max(rows, 8 * waves_n), 32)
    sums = wave_sums_lds(rows, columns * waves_n, waves_k)
    is_quantizing = fused and pieces < PIECES["bf16"]
    a = (
        depth * 2 * rows // waves_n + rows // (4 * waves_n) + 16
        if is_quantizing
        else passes * (pieces + depth + 1)
    )
    registers = (
        tall * (columns + 16 * pieces) // 64 + depth * columns * 17 // 32 + a + 4 * pieces + 12
    )
    return Needs(max(2 * waves_k * group, sums), registers, waves_n * waves_k)


def _gate_up(
    pairs: int,
    experts: int,
    pieces: int,
    rows: int,
    wave_columns: int,
    waves_n: int,
    waves_k: int,
    depth: int,
    fused: bool,
) -> Needs:
    core = core_needs(pieces, rows, wave_columns, waves_n, waves_k, depth, fused)
    if not fused:
        return core
    # The sort's LDS comes on top of all the buffers that the core finds room for.
    threads = 64 * waves_n * waves_k
    sort = 4 * round_up(experts, 64) + 2 * round_up(pairs, threads) + 2 * core.waves * rows
    return core._replace(lds=core.lds + sort)


def grouped_needs(
    tokens: int,
    hidden: int,
    intermediate: int,
    experts: int,
    top_k: int,
    inputs: str,
    rows: int,
    fused: bool,
    wave_columns: int,
    waves_n: int,
    waves_k: int,
    depth: int,
    down_columns: int,
    down_waves: int,
) -> Needs:
    pieces = PIECES[inputs]
    first = _gate_up(
        tokens * top_k, experts, pieces, rows, wave_columns, waves_n, waves_k, depth, fused
    )
    second = core_needs(
        pieces, rows, down_columns, down_waves, 1, min(2, ceil_div(intermediate, 256)), False
    )
    workspace = _workspace(tokens, hidden, intermediate, experts, top_k, pieces, rows, True)
    return Needs(max(first.lds, second.lds), max(first.registers, second.registers), 8, workspace)


def columns_needs(
    tokens: int,
    hidden: int,
    intermediate: int,
    experts: int,
    top_k: int,
    inputs: str,
    rows: int,
    fused: bool,
    waves_n: int,
    waves_k: int,
    depth: int,
    columns: int,
    groups: int,
) -> Needs:
    pieces, down = PIECES[inputs], ceil_div(rows, 16)
    first = _gate_up(tokens * top_k, experts, pieces, rows, 64, waves_n, waves_k, depth, fused)
    loads = groups * (down * (8 * pieces + 2) + columns // 2 + 1)
    # Sixteen waves have half the registers of eight.
    registers = 2 * (loads + (down + 1) * columns // 4 + 8 * pieces + 24)
    workspace = _workspace(tokens, hidden, intermediate, experts, top_k, pieces, rows, False)
    return Needs(
        max(first.lds, 2 * tokens * top_k * columns), max(first.registers, registers), 8, workspace
    )
