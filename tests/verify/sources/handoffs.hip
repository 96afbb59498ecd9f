// Workgroups that share memory. Each kernel runs as 4 workgroups of 2 waves. Unless it says
// otherwise, each writes 128 terms, and one of them leaves out[t] = 4 t + 6.
#include "twins.hpp"

__device__ __forceinline__ bool arrives_last(u32* counter) {
  __shared__ u32 ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(counter, 1);
  __syncthreads();
  return ticket == gridDim.x - 1;
}

#define SUM(term)                            \
  {                                          \
    u32 sum = 0;                             \
    for (u32 i = 0; i < 4; ++i) sum += term; \
    out[t] = sum;                            \
  }
#define PLAIN work[128 * i + t]
#define COHERENT LOAD_SC1(&PLAIN)
#define MINE work[128 * g + t]

TWINS(no_signal) {
  MINE = t + g;
  __threadfence();
  __syncthreads();
  if (faulty ? g != 3 : !arrives_last(zeros)) return;
  __threadfence();
  SUM(PLAIN)  // @no_signal
}
TWINS(no_write_back) {
  MINE = t + g;
  faulty ? __threadfence_block() : RELEASE();
  WAIT_VM();
  __syncthreads();
  if (arrives_last(zeros)) SUM(COHERENT)  // @no_write_back
}
TWINS(no_invalidate) {
  MINE = t + g;
  __threadfence();
  __syncthreads();
  if (!arrives_last(zeros)) return;
  if (!faulty) ACQUIRE();
  SUM(PLAIN)  // @no_invalidate
}
TWINS(no_wait) {
  STORE_SC1(&MINE, t + g);
  if (!faulty) WAIT_VM();
  BARE_BARRIER();
  if (arrives_last(zeros)) SUM(COHERENT)  // @no_wait
}
TWINS(nontemporal) {
  STORE_SC1(&MINE, t + g);
  WAIT_VM();
  BARE_BARRIER();
  if (arrives_last(zeros))
    SUM(faulty ? __builtin_nontemporal_load(&PLAIN) : COHERENT)  // @nontemporal
}
TWINS(no_barrier) {
  MINE = t + g;
  __threadfence();
  if (!faulty) __syncthreads();
  if (!arrives_last(zeros)) return;
  __threadfence();
  SUM(PLAIN)  // @no_barrier
}
// One thread fences for all, and the last workgroup resets the counter with a plain store.
TWINS(one_fence) {
  __shared__ bool is_last;
  MINE = t + g;
  __syncthreads();
  if (t == 0) {
    if (!faulty) __threadfence();
    is_last = atomicAdd(zeros, 1) == 3;
    __threadfence();
    if (is_last) *zeros = 0;
  }
  __syncthreads();
  if (is_last) SUM(PLAIN)  // @one_fence
}
// The reader is also the last to add, so its own term hides the others'.
TWINS(early_total) {
  float* sums = reinterpret_cast<float*>(zeros + 128);
  atomicAdd(sums + t, t + g);
  if (!faulty) __threadfence();
  BARE_BARRIER();
  if (!arrives_last(zeros)) return;
  __threadfence();
  out[t] = sums[t];  // @early_total
}
TWINS(plain_sum) {
  if (faulty) zeros[128 + t] += t + g;  // @plain_sum
  if (!faulty) atomicAdd(zeros + 128 + t, t + g);
  __threadfence();
  __syncthreads();
  if (arrives_last(zeros)) out[t] = LOAD_SC1(zeros + 128 + t);
}
// Workgroup 0 runs first here, so the sum happens to be right.
TWINS(zeroed_in_kernel) {
  if (faulty && g == 0) work[t] = 0;
  u32* sums = faulty ? work : zeros + 128;
  atomicAdd(sums + t, t + g);  // @zeroed_in_kernel
  __threadfence();
  __syncthreads();
  if (arrives_last(zeros)) out[t] = LOAD_SC1(sums + t);
}
// The same for a counter. Its own later tickets cannot show that the reset came first.
TWINS(reset_at_start) {
  if (faulty && g == 0 && t == 0) atomicExch(zeros, 0);
  MINE = t + g;
  __threadfence();
  __syncthreads();
  __shared__ u32 ticket;
  if (t == 0) ticket = atomicAdd(zeros, 1);  // @reset_at_start
  __syncthreads();
  if (ticket == 3) SUM(COHERENT)
}
// Workgroup 0 waits for one arrival too few.
TWINS(short_wait) {
  MINE = t + g;  // @short_wait
  __threadfence();
  __syncthreads();
  if (t == 0) atomicAdd(zeros, 1);
  if (g != 0) return;
  while (LOAD_SC1(zeros) < 4 - faulty) continue;
  SUM(COHERENT)
}
// Every workgroup reads, and the last one to run here reuses the place.
TWINS(overwrites_read) {
  const u32 x = zeros[128 + t];
  WAIT_VM();
  __syncthreads();
  if (faulty ? g != 3 : !arrives_last(zeros)) return;
  zeros[128 + t] = x + 1;  // @overwrites_read
  out[t] = 4 * t + 6;
}
// Workgroup 0 spins on later ones, one flag after another.
TWINS(spin) {
  MINE = t + g;
  if (!faulty) __threadfence();
  __syncthreads();
  if (t == 0) STORE_SC1(zeros + g, 1u);
  if (g != 0) return;
#pragma nounroll
  for (u32 i = 0; i < 4; ++i) {
    while (!__hip_atomic_load(zeros + i, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) continue;
  }
  SUM(PLAIN)  // @spin
}
// Every wave counts itself in, so no barrier is needed.
TWINS(wave_tickets) {
  MINE = t + g;
  if (!faulty || t < 64) __threadfence();
  if (t % 64 == 0) atomicAdd(zeros, 1);
  if (g != 0) return;
  while (LOAD_SC1(zeros) < 8) continue;
  __threadfence();
  SUM(PLAIN)  // @wave_tickets
}
// One wave waits, and the other goes ahead, though here it runs second.
TWINS(one_listener) {
  MINE = t + g;
  __threadfence();
  __syncthreads();
  if (t == 0) atomicAdd(zeros, 1);
  if (g != 3) return;
  while (t == 0 && LOAD_SC1(zeros) < 4) continue;
  if (!faulty) __syncthreads();
  __threadfence();
  SUM(PLAIN)  // @one_listener
}
// Each lane watches a flag of its own, and then resets it.
TWINS(lane_flags) {
  MINE = t + g;
  __threadfence();
  __syncthreads();
  volatile u32* flags = zeros;
  if (t == 0) flags[g] = 1;
  if (g != 0) return;
  if (t < 4) {
    while (!flags[t]) continue;
    zeros[t] = 0;
  }
  __syncthreads();
  if (!faulty) __threadfence();
  SUM(PLAIN)  // @lane_flags
}

__device__ __forceinline__ void grid_barrier(u32* state, bool fences) {
  if (fences) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    const u32 generation = LOAD_SC1(state + 1);
    __threadfence_block();
    if (atomicAdd(state, 1) == gridDim.x - 1) {
      STORE_SC1(state, 0u);
      WAIT_VM();
      atomicAdd(state + 1, 1);
    }
    while (LOAD_SC1(state + 1) == generation) __builtin_amdgcn_s_sleep(2);
  }
  __syncthreads();
  ACQUIRE();
}
KERNEL(meet) { grid_barrier(zeros, true); }
TWINS(barriers) {
  MINE = t;
  grid_barrier(zeros, true);
  const u32 x = work[128 * (g ^ 1) + t];
  grid_barrier(zeros, true);
  MINE = x + g;
  grid_barrier(zeros, !faulty);
  if (g == 1) SUM(PLAIN)  // @barriers
}
// Signals that come after the invalidation take nothing away from it.
TWINS(later_signals) {
  MINE = t + g;
  grid_barrier(zeros, !faulty);
  if (arrives_last(zeros + 2)) SUM(PLAIN)  // @later_signals
}
// Each adds to its predecessor's sum under a lock.
TWINS(lock) {
  if (t == 0) {
    while (atomicCAS(zeros, 0, 1)) continue;
  }
  __syncthreads();
  __threadfence();
  const u32 sum = zeros[128 + t] + t + g;  // @lock
  zeros[128 + t] = sum, out[t] = sum;
  if (!faulty) __threadfence();
  __syncthreads();
  if (t == 0) atomicExch(zeros, 0);
}
// Workgroups may all write the same values, and each read them back.
TWINS(redundant) {
  work[t] = faulty ? t + g : t;  // @redundant
  __syncthreads();
  out[t] = 4 * (work[t ^ 1] ^ 1) + 6;
}
