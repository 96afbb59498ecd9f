// Kernels that do what the published experiments of experiments.py did. The buffers hold zeros.
#include <hip/hip_runtime.h>

#define EXPERIMENT(name) \
  extern "C" __global__ __launch_bounds__(512) void name(int* data, int* words, int count)

using Int4 = int __attribute__((ext_vector_type(4)));

__device__ inline void drain() { asm volatile("s_waitcnt vmcnt(0)" ::: "memory"); }

// This thread's first 16 bytes, if each thread of each workgroup has `count` of them.
__device__ inline Int4* own_part(int* data, int count, int workgroup = blockIdx.x) {
  return reinterpret_cast<Int4*>(data) + workgroup * count * blockDim.x + threadIdx.x;
}

// `count` loads of one line each, of which each needs the one before it.
EXPERIMENT(chase) {
  int at = threadIdx.x / 64;
#pragma nounroll
  for (int i = 0; i < count; ++i) at += data[at] + 32;
  words[0] = at;
}

// Each wave keeps `Depth` loads of 1 KiB in flight.
template <int Depth>
__device__ void read(int* data, int count) {
  const Int4* next = own_part(data, count);
  const int step = blockDim.x;
#pragma nounroll
  for (int i = 0; i < count; ++i, next += step)
    asm volatile("global_load_dwordx4 a[0:3], %0, off\ns_waitcnt vmcnt(%1)" ::"v"(next),
                 "n"(Depth - 1)
                 : "a0", "a1", "a2", "a3");
}
EXPERIMENT(read_1) { read<1>(data, count); }
EXPERIMENT(read_3) { read<3>(data, count); }
EXPERIMENT(read_5) { read<5>(data, count); }
EXPERIMENT(read_8) { read<8>(data, count); }

EXPERIMENT(write) {
  Int4* next = own_part(data, count);
  const int step = blockDim.x;
#pragma nounroll
  for (int i = 0; i < count; ++i, next += step) *next = i;
}

EXPERIMENT(fence) {
  if (count) asm volatile("buffer_wbl2 sc1" ::: "memory");
  drain();
}

// Four workgroups store 8 KiB each and take a ticket, and the last adds them up. It stops after
// `steps` of those three. As in the experiment, the sum waits for each load before the next.
template <bool Fenced>
__device__ void hand_off(int* data, int* tickets, int steps) {
  constexpr int kGroup = 4, kParts = 2, kThreads = 256;
  __shared__ int ticket;
  const int group = blockIdx.x / kGroup;
  if (steps < 1) return;
  for (int part = 0; part < kParts; ++part) {
    Int4* place = own_part(data, kParts) + part * kThreads;
    if (Fenced)
      *place = 1;
    else
      asm volatile("global_store_dwordx4 %0, %1, off sc0 sc1" ::"v"(place), "v"(Int4(1)));
  }
  drain();
  __syncthreads();
  if (steps < 2) return;
  if (threadIdx.x == 0)
    ticket = __hip_atomic_fetch_add(tickets + 32 * group, 1,
                                    Fenced ? __ATOMIC_ACQ_REL : __ATOMIC_RELAXED,
                                    __HIP_MEMORY_SCOPE_AGENT);
  __syncthreads();
  if (steps < 3 || ticket != kGroup - 1) return;
  Int4 sum = 0;
#pragma nounroll
  for (int i = 0; i < kGroup * kParts; ++i) {
    const Int4* place = own_part(data, kParts, group * kGroup) + i * kThreads;
    Int4 part;
    if (Fenced)
      part = *place;
    else
      asm volatile("global_load_dwordx4 %0, %1, off sc0 sc1\ns_waitcnt vmcnt(0)"
                   : "=v"(part)
                   : "v"(place));
    sum += part;
  }
  tickets[32 * group] = sum.x + sum.y + sum.z + sum.w;
}
EXPERIMENT(written_through) { hand_off<false>(data, words, count); }
EXPERIMENT(fenced) { hand_off<true>(data, words, count); }
