#!POPCORN leaderboard amd-fp8-mm
"""For amd/fp8-mm: FP8 matrices, column-major, with a scale for each 128 values of K."""

import torch
import triton
import triton.language as tl


@triton.jit
def fp8_mm(a, b, a_scale, b_scale, c, m, n, k, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for block in range(k // 128):
        depth = 128 * block + tl.arange(0, 128)
        left = tl.load(a + depth[None, :] * m + rows[:, None], rows[:, None] < m, 0.0)
        right = tl.load(b + depth[:, None] * n + columns[None, :], columns[None, :] < n, 0.0)
        row_scales = tl.load(a_scale + block * m + rows, rows < m, 0.0)
        scale = tl.load(b_scale + block * tl.cdiv(n, 128) + tl.program_id(1) * TILE // 128)
        total += tl.dot(left, right) * (row_scales * scale)[:, None]
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.bfloat16), inside)


def custom_kernel(data):
    a, b, a_scale, b_scale, c = data
    (m, k), n = a.shape, len(b)
    grid = triton.cdiv(m, 32), triton.cdiv(n, 32)
    # gfx950 has no instructions for the MI300's FP8 format, which the problem uses.
    fp8_mm[grid](a.to(torch.bfloat16), b.to(torch.bfloat16), a_scale, b_scale, c, m, n, k, 32)
    return c
