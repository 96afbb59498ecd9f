// Faults within one workgroup. Each runs as 2 workgroups of 2 waves.
#include <cassert>

#include "twins.hpp"

#define OUT out[128 * g + t]

// out-of-bounds

TWINS(read_past) {
  OUT = in[768 + 128 * g + t + faulty * 3];  // @read_past
}
TWINS(read_before) {
  OUT = (in - faulty)[128 * g + t];  // @read_before
}
TWINS(write_past) {
  work[768 + 128 * g + t + faulty] = t;  // @write_past
}
TWINS(write_past_lds) {
  __shared__ u32 lds[faulty ? 100 : 128];
  lds[t] = t;  // @write_past_lds
  __syncthreads();
  OUT = lds[t % 64 ^ 1];
}
TWINS(read_past_lds) {
  __shared__ u32 lds[128];
  lds[t] = t;
  __syncthreads();
  OUT = lds[faulty ? t + 1 : t ^ 1];  // @read_past_lds
}
// One of the two arrays comes first, and each is overrun towards the other.
TWINS(into_next_array) {
  __shared__ u32 first[128], second[128];
  first[t] = second[t] = 0;
  __syncthreads();
  if (t > 64) first[t + in[faulty]] = 1;  // @into_next_array
  __syncthreads();
  OUT = first[t ^ 1] + second[t ^ 1];
}
TWINS(into_last_array) {
  __shared__ u32 first[128], second[128];
  first[t] = second[t] = 0;
  __syncthreads();
  if (t < 64) second[t - in[faulty]] = 1;  // @into_last_array
  __syncthreads();
  OUT = (t & in[1] ? first : second)[t ^ 1] + first[t];
}
TWINS(loose_descriptor) {
  const auto buffer = RSRC(in, faulty ? 8192 : 4096);
  OUT = __builtin_amdgcn_raw_buffer_load_b32(buffer, 4 * (900 + t), 0, 0);  // @loose_descriptor
}

// uninitialized

TWINS(undefined_workspace) {
  if (!faulty || t != 70) work[128 * g + t] = t;
  KEEP_ORDER();
  OUT = work[128 * g + t] + 1;  // @undefined_workspace
}
TWINS(undefined_lds) {
  __shared__ u32 lds[128];
  if (!faulty || t < 120) lds[t] = t;
  __syncthreads();
  OUT = lds[127 - t];  // @undefined_lds
}
// The fill byte is a NaN, which a maximum ignores: the values come out right.
TWINS(undefined_maximum) {
  const float x = __builtin_bit_cast(float, (faulty ? work : zeros)[t]);  // @undefined_maximum
  OUT = __builtin_fmaxf(x, t);
}
TWINS(undefined_address) {
  const u32 index = (faulty ? work : zeros)[t] & 15;
  OUT = in[index];  // @undefined_address
}
TWINS(undefined_sum) {
  atomicAdd((faulty ? work : zeros) + 128 * g + t, 1);  // @undefined_sum
  __threadfence();
  OUT = (faulty ? work : zeros)[128 * g + t];
}
TWINS(undefined_mask) {
  const u32 x = work[t];  // @undefined_mask
  OUT = x & in[faulty];
}
TWINS(undefined_select) {
  u32 x = work[t];  // @undefined_select
  asm volatile("" : "+v"(x));
  OUT = t < in[faulty] ? x : 7;
}
// Rows 4 to 15 of A are undefined. The first 16 lanes hold the results of rows 0 to 3.
TWINS(undefined_row) {
  const int x = (t % 16 < 4 ? in : work)[t];  // @undefined_row
  const f32x4 c = MFMA(i32x8(x), i32x8(0x22222222), f32x4(0), 127 + in[t] / 512);
  if (t % 64 < (faulty ? 32 : 16)) OUT = c[0] + c[3];
}
// Zeros do not cancel an undefined scale, because it may be a NaN.
TWINS(undefined_scale) {
  const int scale = (faulty ? work : in)[t];  // @undefined_scale
  OUT = __builtin_bit_cast(u32, MFMA(i32x8(in[0]), i32x8(in[0]), f32x4(0), scale)[0]);
}
// The compiler gives a variable with no value any register, so this one is named.
TWINS(unset_register) {
  u32 x;
  if (!faulty) asm volatile("v_mov_b32 v40, 0" ::: "v40");
  asm volatile("v_add_u32 %0, v40, %1" : "=v"(x) : "v"(t) : "v40");  // @unset_register
  OUT = x;
}
// No fill byte is equal to 3.
TWINS(undefined_ticket) {
  const u32 x = (faulty ? work : zeros)[t];  // @undefined_ticket
  OUT = x == in[3];
}

// global-race, between waves

TWINS(global_scratch) {
  if (t < 64) work[64 * g + t] = t;
  if (!faulty) __syncthreads();
  KEEP_ORDER();
  if (t >= 64) OUT = work[64 * g + t - 64];  // @global_scratch
}
// Only the first half of each word is read, and the second is written last.
TWINS(global_halves) {
  auto* halves = reinterpret_cast<unsigned short*>(work + 64 * g);
  if (t < 64) halves[t] = t;
  if (!faulty) __syncthreads();
  KEEP_ORDER();
  if (t >= 64) OUT = halves[t - 64 & ~1];  // @global_halves
}
// A signal does for a barrier, with no fence, since the waves share an L1.
TWINS(global_flag) {
  if (t < 64) work[64 * g + t] = t;
  WAIT_VM();
  if (t == 0) STORE_SC1(zeros + g, 1u);
  while (!faulty && t >= 64 && !LOAD_SC1(zeros + g)) continue;
  KEEP_ORDER();
  if (t >= 64) OUT = work[64 * g + t - 64];  // @global_flag
}
// Both waves load, as Triton's do when a tile is smaller than the workgroup.
TWINS(spare_wave) {
  u32 x = zeros[64 * g + t % 64];  // @spare_wave
  asm volatile("" : "+v"(x)::"memory");
  if (t < 64) zeros[64 * g + t] = x + 1;
  if (faulty || t < 64) OUT = x;
}
// Wave 0 has read before wave 1 overwrites, but only in this schedule.
TWINS(global_reuse) {
  if (t < 64) OUT = zeros[64 * g + t];
  if (!faulty) __syncthreads();
  KEEP_ORDER();
  if (t >= 64) zeros[64 * g + t - 64] = t;  // @global_reuse
}
// Each wave writes the same table, and reads it once the others have had their turns.
KERNEL(same_table) {
  const u32 t = threadIdx.x;
  work[t % 64] = t % 64;
  for (u32 i = 0; i < 5000; ++i) asm volatile("s_nop 0" ::: "memory");
  out[t] = work[t % 64 ^ 1];
}
KERNEL(many_barriers) {
  const u32 t = threadIdx.x;
  work[t] = t;
  for (u32 i = 0; i < 1 << 13; ++i) __syncthreads();
  out[t] = work[t ^ 64];
}

// lds-race

// Wave 0 runs first here, so wave 1 happens to read the right values.
TWINS(read_after_write) {
  __shared__ u32 lds[64];
  if (t < 64) lds[t] = t;
  if (!faulty) __syncthreads();
  KEEP_ORDER();
  if (t >= 64) OUT = lds[t - 64];  // @read_after_write
}
TWINS(write_after_read) {
  __shared__ u32 lds[64];
  if (t < 64) lds[t] = t;
  __syncthreads();
  if (t < 64) OUT = lds[t ^ 1];
  if (!faulty) __syncthreads();
  KEEP_ORDER();
  if (t >= 64) lds[t - 64] = t;  // @write_after_read
  __syncthreads();
  work[128 * g + t] = lds[t % 64];
}
TWINS(write_after_write) {
  __shared__ u32 lds[64];
  lds[t % 64] = faulty ? t : t % 64;  // @write_after_write
  __syncthreads();
  OUT = lds[t / 2];
}
TWINS(lds_sum) {
  __shared__ u32 sum;
  if (t == 0) sum = 0;
  if (!faulty) __syncthreads();
  KEEP_ORDER();
  if (t == 64 || (!faulty && t == 0)) atomicAdd(&sum, in[t]);  // @lds_sum
  __syncthreads();
  OUT = sum;
}
TWINS(neighbouring_bytes) {
  __shared__ unsigned char lds[128];
  lds[t % 64 * 2 + (faulty ? 0 : t / 64)] = t;  // @neighbouring_bytes
  __syncthreads();
  OUT = lds[t & ~1];
}

// missing-wait and hazard

TWINS(register_wait) {
  u32 x, y;
  asm volatile("global_load_dword %0, %1, off" : "=&v"(y) : "v"(in + t));
  asm volatile("global_load_dword %0, %1, off" : "=&v"(x) : "v"(in + t));
  asm volatile("s_waitcnt vmcnt(%0)" ::"n"(faulty));
  asm volatile("v_add_u32 %0, %0, %1" : "+v"(x) : "v"(y));  // @register_wait
  WAIT_VM();
  OUT = x;
}
TWINS(scalar_wait) {
  u32 x, y;
  asm volatile("s_load_dword %0, %1, 4" : "=&s"(x) : "s"(in));
  asm volatile("s_load_dword %0, %1, 8" : "=&s"(y) : "s"(in));
  asm volatile("s_waitcnt lgkmcnt(%0)" ::"n"(faulty));
  asm volatile("s_mov_b32 %0, %0" : "+s"(x));  // @scalar_wait
  asm volatile("s_waitcnt lgkmcnt(0)" : "+s"(y));
  OUT = x + y;
}
TWINS(own_load_to_lds) {
  __shared__ u32 lds[128];
  u32 x;
  LOAD_TO_LDS(in + t, lds + __builtin_amdgcn_readfirstlane(t));
  if (!faulty) WAIT_VM();
  asm volatile("ds_read_b32 %0, %1" : "=v"(x) : "v"(LDS(lds + t)) : "memory");  // @own_load_to_lds
  asm volatile("s_waitcnt lgkmcnt(0)" : "+v"(x));
  OUT = x;
}
// Waiting after the barrier covers only a wave's own loads.
TWINS(others_load_to_lds) {
  __shared__ u32 lds[128];
  LOAD_TO_LDS(in + t, lds + __builtin_amdgcn_readfirstlane(t));
  if (!faulty) WAIT_VM();
  BARE_BARRIER();
  WAIT_VM();
  OUT = lds[t ^ 64];  // @others_load_to_lds
}
// A convert into a high byte, read at once (llvm 117844).
#define CONVERT "v_cvt_scalef32_pk_fp4_f32 %0, %1, %1, 1.0 op_sel:[0,0,1,1]\n s_nop %2\n"
#define HASTY_CONVERT "v_cvt_scalef32_pk_fp4_f32 %0, %1, %1, 1.0 op_sel:[0,0,1,1]\n"
TWINS(hasty_read) {
  u32 x = in[0];
  if (faulty) asm(HASTY_CONVERT "v_not_b32 %0, %0" : "+v"(x) : "v"(1.0f * t));  // @hasty_read
  if (!faulty) asm(CONVERT "v_not_b32 %0, %0" : "+v"(x) : "v"(1.0f * t), "n"(0));
  OUT = x;
}

// input-modified, crash and unsupported

TWINS(write_input) {
  (faulty ? in : work)[128 * g + t] = 0;  // @write_input
}
TWINS(trap) {
  if (in[t] == (faulty ? 65 : 500)) __builtin_trap();  // @trap
}
TWINS(asserts) {
  assert(in[t] != (faulty ? 65 : 500));  // @asserts
}
TWINS(unmodelled) {
  if (faulty) asm volatile("s_getreg_b32 s0, hwreg(HW_REG_TRAPSTS)" ::: "s0");  // @unmodelled
}

// hang

KERNEL(endless_count) {
  for (u32 x = 0; x != 1; x += 2) asm volatile("" : "+v"(x));  // @endless_count
}
KERNEL(endless_mfma) {
  f32x16 c = {};
  const i32x8 a = work[threadIdx.x];
  for (u32 x = 0; x != 1; x += 2) {
    asm volatile("" : "+s"(x));
    c = __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(a, a, c, 4, 4, 0, a[0], 0, a[0]);
  }
  out[0] = c[0];
}
KERNEL(endless_store) {
  for (u32 x = 0;; ++x) STORE_SC1(work + threadIdx.x, x);
}
KERNEL(endless_atomic) {
  for (;;) atomicAdd(zeros + threadIdx.x, 1);
}
KERNEL(deadlock) {
  while (!LOAD_SC1(zeros + (blockIdx.x + 1) % gridDim.x)) __builtin_amdgcn_s_sleep(1);
  STORE_SC1(zeros + blockIdx.x, 1u);
}

// Warnings

TWINS(refill_under_read) {
  __shared__ u32 lds[128];
  lds[t] = ~t;  // storing the value that is there would be no fault
  __syncthreads();
  u32 value;
  asm volatile("ds_read_b32 %0, %1" : "=v"(value) : "v"(LDS(lds + t)) : "memory");
  if (!faulty) asm volatile("s_waitcnt lgkmcnt(0)" ::: "memory");
  LOAD_TO_LDS(in + t, lds + __builtin_amdgcn_readfirstlane(t));  // @refill_under_read
  asm volatile("s_waitcnt vmcnt(0) lgkmcnt(0)" : "+v"(value)::"memory");
  OUT = value;
}
