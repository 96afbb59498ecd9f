#!POPCORN leaderboard vectoradd_v2
"""For pmpp_v2/vectoradd_py."""

import triton
import triton.language as tl


@triton.jit
def add(a, b, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, tl.load(a + at, inside) + tl.load(b + at, inside), inside)


def custom_kernel(data):
    a, b, out = data
    add[(triton.cdiv(a.numel(), 1024),)](a, b, out, a.numel(), 1024)
    return out
