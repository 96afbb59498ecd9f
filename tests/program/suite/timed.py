"""Times its own kernels, and prints what it got as JSON."""

import json
import os

import torch
import triton
import triton.language as tl
from triton_kernels import double, ramp


@triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 2048, 128)], key=[])
@triton.jit
def sum_kernel(x, out, count, BLOCK: tl.constexpr):
    """One workgroup, so each step is another trip to memory."""
    sums = tl.zeros([BLOCK], tl.float32)
    for first in range(0, count, BLOCK):
        sums += tl.load(x + first + tl.arange(0, BLOCK))
    tl.store(out, tl.sum(sums))


@triton.jit
def accumulate_kernel(a, c):
    """A run that only traces leaves out the product, and one run too many adds it twice."""
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(a + at), tl.load(c + at) + 1))


@triton.jit
def walk_kernel(steps):
    """Its work depends on what it overwrites."""
    for step in range(tl.load(steps)):
        tl.atomic_add(steps + 1, step)
    tl.debug_barrier()
    tl.store(steps, 0)


@triton.jit
def meet_kernel(arrived):
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass


def elapsed_us(call):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    call()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end)


x, total = torch.ones(8192, device="cuda"), ramp(1)
sum_kernel[(1,)](x, total, len(x))
a, c = x[:1024].half(), torch.zeros(1024, device="cuda")
for _ in range(2):
    accumulate_kernel[(1,)](a, c)
steps = torch.tensor([50, 0], dtype=torch.int32, device="cuda")
seen = {
    "sum": total.item(),
    "block": sum_kernel.best_config.kwargs["BLOCK"],
    "products": c.unique().tolist(),
    "walks": [elapsed_us(lambda: walk_kernel[(1,)](steps)) for _ in range(2)],
    "event": elapsed_us(lambda: double(x)),
    "do_bench": 1000 * triton.testing.do_bench(lambda: double(x), 25, rep=100),
    "torch": elapsed_us(x.clone),
}
meet_kernel[(2,)](steps)
if not os.fork():
    double(x)
    os._exit(0)
os.wait()
print(json.dumps(seen))
