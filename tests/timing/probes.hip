// Each kernel leans on one part of the machine. All take two buffers and two numbers.
#include <hip/hip_runtime.h>

#define PROBE(name) extern "C" __global__ void name(int* in, int* out, int a, int b)

using Int4 = int __attribute__((ext_vector_type(4)));
using Int8 = int __attribute__((ext_vector_type(8)));
using Float4 = float __attribute__((ext_vector_type(4)));

__device__ inline int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline void keep_busy(int steps) {
#pragma nounroll
  for (int i = 0; i < steps; ++i) asm volatile(".rept 64\nv_nop\n.endr");
}

extern "C" __global__ void empty() {}

PROBE(no_memory) { keep_busy(10); }

// `a` loads, `b` dwords apart, each of which needs the one before it. The buffer holds zeros.
PROBE(chase) {
  int at = threadIdx.x / 64;
#pragma nounroll
  for (int i = 0; i < a; ++i) at += in[at] + b;
  out[0] = at;
}

PROBE(copy) {
  for (int i = thread(); i < a * int(gridDim.x * blockDim.x); i += gridDim.x * blockDim.x)
    reinterpret_cast<Int4*>(out)[i] = reinterpret_cast<Int4*>(in)[i];
}

// One LDS access, with `a` bytes from each lane to the next.
#define LDS_PROBE(name, Data, instruction)                                                  \
  PROBE(name) {                                                                             \
    Data data = {};                                                                         \
    asm volatile(instruction "\ns_waitcnt lgkmcnt(0)" : "+v"(data) : "v"(threadIdx.x * a)); \
  }
LDS_PROBE(read_b32, int, "ds_read_b32 %0, %1")
LDS_PROBE(read_b64, long, "ds_read_b64 %0, %1")
LDS_PROBE(read_b128, Int4, "ds_read_b128 %0, %1")
LDS_PROBE(write_b64, long, "ds_write_b64 %1, %0")
LDS_PROBE(write_b128, Int4, "ds_write_b128 %1, %0")

// Each lane reads 16 bytes at the address that the buffer gives it.
PROBE(gather_b128) {
  Int4 data;
  asm volatile("ds_read_b128 %0, %1\ns_waitcnt lgkmcnt(0)" : "=v"(data) : "v"(in[threadIdx.x]));
}

// 16 x `a` FP4 MFMAs in each wave.
PROBE(mfmas) {
  Float4 sums[4] = {};
  const Int8 operand = b;
#pragma nounroll
  for (int i = 0; i < a; ++i) {
#pragma unroll
    for (int j = 0; j < 16; ++j)
      sums[j % 4] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(operand, operand, sums[j % 4],
                                                                     4, 4, 0, b + j % 4, 0, b);
  }
  out[thread()] = sums[0][0] + sums[1][1] + sums[2][2] + sums[3][3];
}

PROBE(many_registers) { asm volatile("" ::: "v199"); }

// Only workgroups a to b - 1 have work.
PROBE(early_exit) {
  if (blockIdx.x < a || blockIdx.x >= b) return;
  keep_busy(10);
  out[thread()] = in[thread()];
}

// Workgroups stream 64 KiB each of their own, if their word of `in` lets them. `out` is read.
PROBE(grouped) {
  if (!in[blockIdx.x]) return;
  const Int4* weights = reinterpret_cast<Int4*>(out) + (in[blockIdx.x] - 1) * 4096 + threadIdx.x;
#pragma nounroll
  for (int i = 0; i < 16; ++i) {
    asm volatile("global_load_dwordx4 a[0:3], %0, off\ns_waitcnt vmcnt(7)" ::"v"(weights + 256 * i)
                 : "a0", "a1", "a2", "a3");
    keep_busy(1);
  }
}

// Marks each workgroup's word of `out`, after so much work that a wide launch is sampled.
PROBE(mark) {
  keep_busy(10);
  out[blockIdx.x] = 1;
}

// The first wave makes `a` cold loads straight to LDS, while the second reads LDS `b` times.
PROBE(fill_and_read) {
  int word;
  if (threadIdx.x < 64) {
#pragma nounroll
    for (int i = 0; i < a; ++i)
      asm volatile("s_mov_b32 m0, 0\ns_nop 0\nglobal_load_lds_dwordx4 %0, off" ::"v"(
          in + 256 * i + 4 * threadIdx.x));
  } else {
#pragma nounroll
    for (int i = 0; i < b; ++i)
      asm volatile("ds_read_b32 %0, %1\ns_waitcnt lgkmcnt(0)" : "=v"(word) : "v"(1024));
  }
}

// Eight waves read LDS and multiply in turn, `a` times. If `b`, four of them are a phase behind.
PROBE(phases) {
  Float4 sums[4] = {};
  const Int8 operand = a;
  if (b && threadIdx.x >= 256) __builtin_amdgcn_s_barrier();
#pragma nounroll
  for (int i = 0; i < a; ++i) {
    asm volatile(
        ".rept 24\nds_read_b128 v[100:103], %0\n.endr\ns_waitcnt lgkmcnt(0)\ns_barrier" ::"v"(
            threadIdx.x % 64 * 16)
        : "v100", "v101", "v102", "v103");
    __builtin_amdgcn_sched_barrier(0);
#pragma unroll
    for (int j = 0; j < 32; ++j) {
      sums[j % 4] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(operand, operand, sums[j % 4],
                                                                     4, 4, 0, b + j % 4, 0, b);
    }
    __builtin_amdgcn_sched_barrier(0);
    __builtin_amdgcn_s_barrier();
  }
  out[thread()] = sums[0][0] + sums[1][1] + sums[2][2] + sums[3][3];
}

// Every thread adds to `a` words of its own.
PROBE(add) {
  for (int i = 0; i < a; ++i) atomicAdd(out + i * gridDim.x * blockDim.x + thread(), 1);
}

// Every lane reads 16 bytes of private memory, `a` vectors on from its neighbour's.
PROBE(scratch) {
  Int4 table[64];
  for (int i = 0; i < 64; ++i) table[i] = b + i;
  reinterpret_cast<Int4*>(out)[thread()] = table[threadIdx.x * a % 64];
}

// Workgroup `a` waits for a flag from workgroup `b`.
PROBE(spin) {
  if (blockIdx.x == b) __hip_atomic_store(in, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  if (blockIdx.x != a) return;
  while (!__hip_atomic_load(in, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)) {
  }
  out[threadIdx.x] = 1;
}
