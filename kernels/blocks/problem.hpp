// What the dispatcher hands to a variant: the tensors of one call, and its shape as a type.
#pragma once

#include <hip/hip_runtime.h>
#include <stdint.h>

#include <type_traits>
#include <utility>

namespace mxfp4 {

// A submission launches on queue 0, where the leaderboard's timer runs. Only the library target
// defines MXFP4_QUEUE, to launch on the caller's queue.
#ifdef MXFP4_QUEUE
using Queue = MXFP4_QUEUE;
constexpr bool kIsLibrary = true;
#else
using Queue = decltype(nullptr);
constexpr bool kIsLibrary = false;
#endif

// In a library, an infinity or a NaN in a row of A makes that row of C NaN. The leaderboard has
// neither, so a submission saves the few instructions.
constexpr bool kKeepsNonFinite = kIsLibrary;

// With RuntimeRows, M is an upper bound and Problem::m holds the number of rows.
template <int M_, int N_, int K_, bool RuntimeRows = false>
struct Dims {
  static constexpr int M = M_, N = N_, K = K_;
  static constexpr bool kRuntimeRows = RuntimeRows;
};

// C[m, n] = quantize(A[m, k]) times B[n, k] transposed. `build` reads the fields from here, and a
// bundle's Python sets them by name.
struct Problem {
  const uint16_t* a;       // bf16, row-major
  const uint8_t* b;        // FP4 pairs, preshuffled
  const uint8_t* b_scale;  // E8M0, shuffled; the padding is uninitialized
  uint16_t* c;             // bf16, row-major
  void* workspace;         // uninitialized on every call
  uint32_t* counters;      // zero on entry; the kernel must leave them zero
  int m, n, k;
  Queue queue;
#ifdef MXFP4_QUEUE
  // For a variant that says `epilogue: true`, as one that stores through `Output` can.
  const uint16_t* bias;  // one for each column, of C's type; or null
  bool is_half;          // C and the bias are fp16, and not bf16
  // Only a variant that says `epilogue: fp32` gets these.
  const float* float_bias;  // in place of `bias`; or null
  bool is_float;            // C is fp32
  // Only a variant that says `any_a: true` gets these. They are zero for contiguous bf16.
  bool a_is_half;          // A is fp16
  const uint8_t* a_scale;  // if not null, A is FP4 pairs with these scales, which are not shuffled
  uint32_t a_row_bytes, a_scale_row_bytes, a_scale_block_bytes;  // strides
#endif
};

// A call for which the Python side allocates this much, as its table of plans says.
template <uint32_t WorkspaceBytes, uint32_t Counters, class Base = Problem>
struct WithRoom : Base {};

// Stops the build if a kernel needs more than that.
template <uint32_t NeededBytes, uint32_t NeededCounters, uint32_t WorkspaceBytes, uint32_t Counters,
          class Base>
void require_room(const WithRoom<WorkspaceBytes, Counters, Base>&) {
  static_assert(NeededBytes <= WorkspaceBytes,
                "the kernel outgrows its workspace: raise it in this case and in PLANS");
  static_assert(NeededCounters <= Counters,
                "the kernel needs more counters: raise them in this case and in PLANS");
}

}  // namespace mxfp4
