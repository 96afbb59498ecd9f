// A plain GEMM, one wave for each 16x16 tile, with faults that `fault` switches on.
#include <hip/hip_runtime.h>

#include <stdexcept>

using i32x8 = int __attribute__((ext_vector_type(8)));
using f32x4 = float __attribute__((ext_vector_type(4)));

enum Fault {
  kNone,
  kSkipsRow,
  kUsesPadding,
  kBranchesOnUndefined,
  kIgnoresUndefined,
  kCounts,
  kResets,
  kNeedsZeros,
  kMissesEdge,
  kTrustsOrder,
  kHasNoFloor,
  kClampsScale
};

struct Problem {
  const __bf16* a;
  const int* b;
  const unsigned char* scales;
  void* out;  // bf16, or one fp32 partial for each of gridDim.z splits
  unsigned* extra;
  int m, n, k, fault;
};

__device__ int quantize(const __bf16* from, i32x8& to, bool slips, int fault) {
  float largest = 0;
  for (int i = 0; i < 32; ++i) largest = __builtin_fmaxf(largest, __builtin_fabsf(from[i]));
  int scale = (__builtin_bit_cast(int, largest) + 0x200000 - slips >> 23) - 2;
  if (fault != kHasNoFloor) scale = max(scale, fault == kClampsScale ? 100 : 0);
  const float divisor = __builtin_bit_cast(float, scale << 23);
  for (int i = 0; i < 16; ++i) {
    const float x = from[2 * i], y = from[2 * i + 1];
    to[i / 4] |= (__builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, x, y, divisor, 0) & 255) << i % 4 * 8;
  }
  return scale;
}

__global__ void gemm(Problem p) {
  const int lane = threadIdx.x, blocks = p.k / 32, padded = (blocks + 7) / 8 * 8;
  const int row = 16 * blockIdx.y + lane % 16, column = 16 * blockIdx.x + lane % 16;
  f32x4 sum = {};
  for (int first = 4 * blockIdx.z; first < padded; first += 4 * gridDim.z) {
    const int block = first + lane / 16;
    const int place = column / 32 * 32 * padded + block / 8 * 256 + block % 4 * 64 +
                      column % 16 * 4 + block / 4 % 2 * 2 + column / 16 % 2;
    const int loaded = p.scales[place];  // @padding
    // One block only, so that the first call's random values do not show it.
    const bool slips = p.fault == kMissesEdge && row == 0 && block == 2;
    i32x8 a = {}, b = {};
    int a_scale = 127;
    if (block < blocks && row < p.m)
      a_scale = quantize(p.a + row * p.k + 32 * block, a, slips, p.fault);
    for (int i = 0; i < 4 && block < blocks; ++i) b[i] = p.b[(column * blocks + block) * 4 + i];
    const int b_scale = block < blocks || p.fault == kUsesPadding ? loaded : 127;
    sum = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, b, sum, 4, 4, 0, a_scale, 0, b_scale);
  }
  if (p.fault == kBranchesOnUndefined || p.fault == kIgnoresUndefined || p.fault == kNeedsZeros) {
    if ((p.extra[lane] == 0) != (p.fault == kNeedsZeros)) {  // @branch
      asm volatile("s_nop 0");
      if (p.fault != kIgnoresUndefined) return;
    }
  }
  // Takes its ticket for its place in the grid.
  if (p.fault == kTrustsOrder) {
    const unsigned groups = gridDim.x * gridDim.y, id = blockIdx.y * gridDim.x + blockIdx.x;
    if (atomicAdd(p.extra + lane, 1) % groups != id) sum = 0;
  }
  if (p.fault == kCounts || p.fault == kResets) {
    unsigned* counter = p.extra + 64 * (blockIdx.y * gridDim.x + blockIdx.x) + lane;
    if (atomicAdd(counter, 1)) return;
    if (p.fault == kResets) *counter = 0;
  }
  for (int i = 0; i < 4; ++i) {
    const int to_row = 16 * blockIdx.y + lane / 16 * 4 + i, to = to_row * p.n + column;
    if (to_row >= p.m - (p.fault == kSkipsRow)) continue;
    if (gridDim.z > 1) static_cast<float*>(p.out)[blockIdx.z * p.m * p.n + to] = sum[i];
    if (gridDim.z == 1) static_cast<__bf16*>(p.out)[to] = sum[i];
  }
}

template <int kWords>
__global__ void reverse_through_lds(unsigned* words) {
  __shared__ unsigned lds[kWords];
  lds[threadIdx.x] = words[threadIdx.x];  // @lds
  __syncthreads();
  words[threadIdx.x] = lds[63 - threadIdx.x];
}

__global__ void peek_past_lds() {
  extern __shared__ unsigned none[];
  asm volatile("" ::"v"(none[threadIdx.x]));
}

__global__ void spin(volatile unsigned* flag) {
  while (*flag) continue;  // @spin
}

extern "C" {
void run(const __bf16* a, const int* b, const unsigned char* scales, void* out, unsigned* extra,
         int m, int n, int k, int splits, int fault) {
  gemm<<<dim3(n / 16, (m + 15) / 16, splits), 64>>>({a, b, scales, out, extra, m, n, k, fault});
}
void run_reverse(unsigned* words, int threads, bool is_short) {
  const auto kernel = is_short ? reverse_through_lds<32> : reverse_through_lds<64>;
  kernel<<<1, threads>>>(words);
}
void run_peek() { peek_past_lds<<<1, 64>>>(); }
void run_spin(unsigned* flag) { spin<<<1, 64>>>(flag); }
void segfault(volatile int* null) { *null = 1; }
void raise_in_cpp() { throw std::runtime_error("thrown in C++"); }
}
