"""Quantizes A inside the GEMM, and multiplies by preshuffled B with tl.dot_scaled."""

import torch
import triton
import triton.language as tl


@triton.jit
def fused_larger(x, y):
    # Unlike tl.max's, this maximum needs no extra instruction to quiet a NaN.
    return tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def fused_pair_size(pair):
    """The larger magnitude of two bf16. Its low bits are arbitrary, but cannot reach a scale."""
    even, odd = (pair << 16).to(tl.float32, bitcast=True), pair.to(tl.float32, bitcast=True)
    return fused_larger(tl.abs(even), tl.abs(odd))


@triton.jit
def fused_round(bits, scales):
    """The E2M1 code nearest to a float32 over its scale, with ties to even."""
    inverse = ((254 - scales) << 23).to(tl.float32, bitcast=True)
    size = tl.minimum(tl.abs(bits.to(tl.float32, bitcast=True)) * inverse, 6.0)
    binade = tl.maximum(size, 1.0).to(tl.int32, bitcast=True) >> 23
    # Adding 2^22 binades leaves the size in the last bits, rounded to halves of a binade.
    total = size + ((binade + 22) << 23).to(tl.float32, bitcast=True)
    code = (total.to(tl.int32, bitcast=True) & 7) + 2 * (binade - 127)
    return code | ((bits >> 28) & 8)


@triton.jit
def fused_round_pair(pair, scales):
    return fused_round(pair << 16, scales) | fused_round(pair & -0x10000, scales) << 4


@triton.jit
def fused_quantize(quads, HAS_CONVERT: tl.constexpr):
    """[rows, blocks, 8] int64 of four bf16 each, to FP4 pairs and [rows, blocks] scales."""
    low, high = quads.to(tl.int32), (quads >> 32).to(tl.int32)
    largest = tl.reduce(fused_larger(fused_pair_size(low), fused_pair_size(high)), 2, fused_larger)
    # Adding a quarter to the mantissa steps the scale up at 1.75 times a power of two.
    bits = largest.to(tl.int32, bitcast=True) & 0x7FFFFFFF
    scales = tl.maximum(((bits + 0x200000) >> 23) - 2, 0)
    scales = tl.where(bits < 0x7F800000, scales, 0xFF)  # an infinity or a NaN spoils its row of C
    each = scales[:, :, None]
    if HAS_CONVERT:
        # A convert fills one byte, and its register then needs a wait state, so two take turns.
        # Each overwrites an input: the compiler does not wait for an MFMA to release another.
        # The result is int16 because inline assembly cannot return bytes on this target.
        codes = tl.inline_asm_elementwise(
            """v_cvt_scalef32_pk_fp4_bf16 $0, $2, $10
            v_cvt_scalef32_pk_fp4_bf16 $1, $4, $12
            v_cvt_scalef32_pk_fp4_bf16 $0, $6, $10 op_sel:[0,0,1,0]
            v_cvt_scalef32_pk_fp4_bf16 $1, $8, $12 op_sel:[0,0,1,0]
            v_cvt_scalef32_pk_fp4_bf16 $0, $3, $11 op_sel:[0,0,0,1]
            v_cvt_scalef32_pk_fp4_bf16 $1, $5, $13 op_sel:[0,0,0,1]
            v_cvt_scalef32_pk_fp4_bf16 $0, $7, $11 op_sel:[0,0,1,1]
            v_cvt_scalef32_pk_fp4_bf16 $1, $9, $13 op_sel:[0,0,1,1]
            s_nop 1""",
            "=&v,=&v,0,v,1,v,v,v,v,v,v,v,v,v",
            [low, high, each << 23],
            dtype=tl.int16,
            is_pure=True,
            pack=4,
        )
        packed = tl.join(codes, codes >> 8)
    else:
        packed = tl.join(fused_round_pair(low, each), fused_round_pair(high, each))
    return packed.to(tl.uint8), scales.to(tl.uint8)


@triton.jit
def fused_load(pointers, mask, IS_MASKED: tl.constexpr):
    return tl.load(pointers, mask, 0) if IS_MASKED else tl.load(pointers)


@triton.jit(do_not_specialize=["m"])
def fused_gemm(
    a_quads,
    b_bytes,
    b_scales,
    out,
    bias,
    m,
    N: tl.constexpr,
    K: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    STEPS: tl.constexpr,
    HAS_CONVERT: tl.constexpr,
):
    """One tile of C over STEPS steps of K. `out` has one [m, N] matrix for each part of K."""
    tile_n, tile_m, part = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    GROUPS: tl.constexpr = BLOCK_N // 32
    BLOCKS: tl.constexpr = BLOCK_K // 32
    PADDED_K: tl.constexpr = (K + 255) // 256 * 256
    IS_RAGGED: tl.constexpr = K % (STEPS * BLOCK_K) != 0

    # Past the edge of M or N a tile repeats the last rows, so only K needs masked loads.
    rows = tile_m * BLOCK_M + tl.arange(0, BLOCK_M)
    a_rows = tl.minimum(rows, m - 1)[:, None] * (K // 4)
    groups = tl.minimum(tile_n * GROUPS + tl.arange(0, GROUPS), N // 32 - 1)[:, None, None]
    # B and its scales are indexed [group of 32 rows, load, byte]. A wave then loads one group's
    # bytes into the very lanes that its MFMA reads, and Triton has nothing to move through LDS.
    loads = tl.arange(0, BLOCK_K // 64)[:, None]
    b_rows = (2 * groups + loads % 2) * (8 * K)
    b_columns = loads // 2 * 1024 + tl.arange(0, 1024)
    scale_columns = tl.arange(0, BLOCK_K // 256)[:, None] * 256 + tl.arange(0, 256)

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(STEPS):
        start = (part * STEPS + step) * BLOCK_K
        at_a = start // 4 + tl.arange(0, BLOCK_K // 4)[None, :]
        quads = fused_load(a_quads + (a_rows + at_a), at_a < K // 4, IS_RAGGED)

        at_b = 8 * start + b_columns
        b = fused_load(b_bytes + (b_rows + at_b), at_b < 8 * K, IS_RAGGED)
        b = b.reshape(GROUPS, BLOCK_K // 128, 2, 4, 16, 16).permute(1, 3, 5, 0, 2, 4)

        at_scale = start + scale_columns
        offsets = tl.max_contiguous(groups * PADDED_K + at_scale, [1, 1, 4])  # a dword to a lane
        scale = fused_load(b_scales + offsets, at_scale < PADDED_K, IS_RAGGED)
        scale = scale.reshape(GROUPS, BLOCKS // 8, 4, 16, 2, 2).permute(0, 5, 3, 1, 4, 2)
        scale = scale.reshape(BLOCK_N, BLOCKS)
        if K != PADDED_K:  # the padding may be NaN, which a zero operand does not cancel
            scale = tl.where(start // 32 + tl.arange(0, BLOCKS)[None, :] < K // 32, scale, 0)

        a, a_scale = fused_quantize(quads.reshape(BLOCK_M, BLOCKS, 8), HAS_CONVERT)
        a, b = a.reshape(BLOCK_M, BLOCK_K // 2), b.reshape(BLOCK_K // 2, BLOCK_N)
        total = tl.dot_scaled(a, a_scale, "e2m1", b, scale, "e2m1", total)

    columns = tile_n * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    if bias is not None:
        total += tl.load(bias + columns, (columns < N) & (part == 0), 0).to(tl.float32)
    inside = (rows[:, None] < m) & (columns < N)
    tl.store(out + ((part * m + rows[:, None]) * N + columns), total, inside)


@triton.jit
def fused_reduce(parts, out, size, PARTS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(parts + at, at < size)
    for part in tl.static_range(1, PARTS):  # unrolled, so that every load is in flight at once
        total += tl.load(parts + (part * size + at), at < size)
    tl.store(out + at, total, at < size)


def triton_fused(
    a, b_shuffle, b_scale_sh, block_m, block_n, block_k, split_k, stages, out=None, bias=None
):
    (m, k), n = a.shape, b_shuffle.shape[0]
    target = triton.runtime.driver.active.get_current_target()
    if out is None:
        out = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
    parts = out if split_k == 1 else out.new_empty((split_k, m, n), dtype=torch.float32)
    fused_gemm[triton.cdiv(n, block_n), triton.cdiv(m, block_m), split_k](
        a.view(torch.int64),
        b_shuffle.view(torch.uint8),
        b_scale_sh.view(torch.uint8),
        parts,
        bias,
        m,
        n,
        k,
        block_m,
        block_n,
        block_k,
        STEPS=triton.cdiv(k, block_k * split_k),
        HAS_CONVERT=target.arch == "gfx950",
        num_warps=block_n // 32,
        num_stages=stages,
        **({"matrix_instr_nonkdim": 16} if target.backend == "hip" else {}),
    )
    if split_k > 1:
        fused_reduce[(triton.cdiv(m * n, 256),)](parts, out, m * n, split_k, 256, num_warps=1)
    return out
