"""Kernels for the programs here. Each fault is marked by a comment."""

import ctypes

import torch
import triton
import triton.language as tl
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <cassert>
#include <cstdlib>
#include <hip/hip_runtime.h>
__global__ void reverse(int* words, int fault) {
  __shared__ int shared[128];
  shared[threadIdx.x] = words[threadIdx.x];  // @store
  if (!fault) __syncthreads();
  words[threadIdx.x] = shared[127 - threadIdx.x];  // @race
}
__global__ void accepted(int* words) {
  __shared__ int shared[128];
  shared[threadIdx.x] = 1;
  words[threadIdx.x] = shared[127 - threadIdx.x];  // mxfp4-bundle: accept lds-race, uninitialized
}
__global__ void count(int* words) { words[threadIdx.x] += 1; }
__global__ void talk() {
  if (threadIdx.x < 2) printf("lane %d says %.1f\n", int(threadIdx.x), 1.5);
}
__global__ void insist(int* words) { assert(words[0] == 7); }
__global__ void unknown() { asm volatile("s_dcache_discard s[0:1], 0"); }
extern "C" void run(int which, int* words, hipStream_t queue) {
  if (which < 2) reverse<<<1, 128, 0, queue>>>(words, which);
  if (which == 2) accepted<<<1, 128, 0, queue>>>(words);
  if (which == 3) count<<<1, 128, 0, queue>>>(words);
  if (which == 4) talk<<<1, 64>>>();
  if (which == 5) insist<<<1, 1>>>(words);
  if (which == 6) unknown<<<1, 1>>>();
}
extern "C" void leave() { exit(0); }
extern "C" int count_by_a_graph(int* words, int replays) {
  hipStream_t queue;
  hipGraph_t graph;
  hipGraphExec_t ready;
  int first;
  (void)hipStreamCreate(&queue);
  (void)hipStreamBeginCapture(queue, hipStreamCaptureModeGlobal);
  count<<<1, 128, 0, queue>>>(words);
  (void)hipStreamEndCapture(queue, &graph);
  (void)hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0);
  while (replays--) (void)hipGraphLaunch(ready, queue);
  (void)hipMemcpy(&first, words, 4, hipMemcpyDeviceToHost);
  return first;
}
"""
REVERSE, RACY, ACCEPTED, COUNT, TALK, INSIST, UNKNOWN = range(7)
library = ctypes.CDLL(
    load_inline("kernels", "", SOURCE, is_python_module=False, no_implicit_headers=True)
)


def hip(which, words, stream=None):
    queue = (stream or torch.cuda.current_stream()).cuda_stream
    library.run(which, ctypes.c_void_p(words.data_ptr()), ctypes.c_void_p(queue))
    return words


@triton.jit
def locked_sum_kernel(lock, total, takes_the_lock: tl.constexpr):
    if takes_the_lock:
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
    at = tl.arange(0, 256)
    tl.store(total + at, tl.load(total + at) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def last_one_sums_kernel(tickets, parts, total):
    """Split-K's hand-off, which leaves its counter at zero."""
    tl.atomic_add(parts, 1, sem="relaxed")
    if tl.atomic_add(tickets, 1) == tl.num_programs(0) - 1:
        tl.atomic_add(tickets, -tl.num_programs(0))
        tl.store(total, tl.atomic_add(parts, 0))


@triton.jit
def add_kernel(total):
    tl.atomic_add(total, 1)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 128)], key=[])
@triton.jit
def unmasked_kernel(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 0)


@triton.jit
def newer_kernel(out):
    tl.store(out, tl.function_of_a_later_release())


@triton.jit
def print_kernel(x):
    tl.device_print("value", tl.load(x))


def zeros():
    return torch.zeros(128, dtype=torch.int32, device="cuda")
