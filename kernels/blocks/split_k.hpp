// Finishing a GEMM whose K may be split across workgroups. Each writes fp32 partial sums; then
// either a second kernel adds them up, or the last workgroup to arrive does.
#pragma once

#include "blocks/store.hpp"

namespace mxfp4 {

// The workspace and the counters that `finish` needs.
template <class T>
constexpr u32 partials_bytes() {
  return T::kSplitK > 1 ? T::kSplitK * T::kTiles * T::kWavesN * T::kQuads * 16 * kLanes : 0;
}
template <class T>
constexpr u32 counters_needed() {
  return T::kSplitK > 1 ? T::kTiles * T::kWaves : 0;
}

// The workspace, in the order of the lanes, so that each access is one contiguous kilobyte.
template <class T, Scope S>
class Partials {
  static constexpr u32 kQuadBytes = 16 * kLanes;
  static constexpr u32 kSplitBytes = T::kTiles * T::kWavesN * T::kQuads * kQuadBytes;

 public:
  MXFP4_BLOCK Partials(const Problem& problem, const typename T::TileCoord& coord)
      : buffer_(problem.workspace, T::kSplitK * kSplitBytes),
        coord_(coord),
        first_((coord.tile * T::kWavesN + coord.wave_n) * T::kQuads * kQuadBytes + 16 * lane_id()) {
  }

  MXFP4_BLOCK void write(const Share<T>& share) const {
    Share<T>::for_each(coord_, [&](auto i, u32 quad) {
      buffer_.store<S>(first_ + quad * kQuadBytes + coord_.split * kSplitBytes, share.quads[i]);
    });
  }

  // Always in the same order, so the result does not depend on who arrived last.
  MXFP4_BLOCK Share<T> sum() const {
    Share<T> share;
    Share<T>::for_each(coord_, [&](auto i, u32 quad) {
      Floats4 parts[T::kSplitK];
      unroll<T::kSplitK>([&](auto split) {
        parts[split] = buffer_.load<Floats4, S>(first_ + quad * kQuadBytes + split * kSplitBytes);
      });
      share.quads[i] = parts[0];
      unroll<T::kSplitK, 1>([&](auto split) { share.quads[i] += parts[split]; });
    });
    return share;
  }

 private:
  const Buffer buffer_;
  const typename T::TileCoord& coord_;
  const u32 first_;
};

// True in the last of `Count` waves to call it. The counter wraps to zero, ready for the next call.
template <u32 Count>
MXFP4_BLOCK bool arrives_last(u32* counter) {
  // The partial sums must have left this XCD before the counter says so.
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  u32 earlier = 0;
  if (lane_id() == 0)
    earlier = __builtin_amdgcn_atomic_inc32(counter, Count - 1, __ATOMIC_RELAXED, "agent");
  const bool is_last = __builtin_amdgcn_readfirstlane(earlier) == Count - 1;
  asm volatile("" ::: "memory");
  return is_last;
}

template <class T, bool SingleLaunch = false, Scope Cache = kCached>
MXFP4_BLOCK void finish(const Share<T>& share, const typename T::TileCoord& coord,
                        const Problem& problem, const Output<T>& output) {
  if constexpr (T::kSplitK == 1) {
    output.template store<Cache>(share);
  } else if constexpr (!SingleLaunch) {
    Partials<T, kCached>(problem, coord).write(share);
  } else {
    // Each wave has a counter of its own, so no barrier is needed. Both sides have the cache bits
    // of hipBLASLt's hand-off between XCDs, which needs no fence (docs/variants.md).
    const Partials<T, kSystem> partials(problem, coord);
    partials.write(share);
    const u32 wave = (coord.tile * T::kWavesK + coord.wave_k) * T::kWavesN + coord.wave_n;
    if (arrives_last<T::kSplitK>(problem.counters + wave))
      output.template store<Cache>(partials.sum());
  }
}

template <class T>
__global__ __launch_bounds__(T::kThreads) void reduce_splits(Problem problem) {
  const auto coord = T::coord_of(0, __builtin_amdgcn_workgroup_id_x(), wave_id<T::kWaves>(),
                                 T::tiles_down(problem.m));
  Output<T>(problem, coord).store(Partials<T, kCached>(problem, coord).sum());
}

// Launches a kernel that ends in `finish`, and the reduce kernel if it needs one.
template <class T, bool SingleLaunch = false, class Call>
void launch_tiled(void (*kernel)(Problem), const Call& call) {
  require_room<partials_bytes<T>(), SingleLaunch ? counters_needed<T>() : 0>(call);
  const Problem& problem = call;
  const u32 workgroups = T::workgroups(problem.m);
  hipLaunchKernelGGL(kernel, dim3(workgroups), dim3(T::kThreads), 0, problem.queue, problem);
  if constexpr (T::kSplitK > 1 && !SingleLaunch) {
    constexpr u32 kWavesWithQuads = T::kWavesN * smaller(T::kQuads, T::kWavesK);
    hipLaunchKernelGGL(reduce_splits<T>, dim3(workgroups / T::kSplitK),
                       dim3(kWavesWithQuads * kLanes), 0, problem.queue, problem);
  }
}

}  // namespace mxfp4
