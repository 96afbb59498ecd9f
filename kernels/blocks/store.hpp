// The end of a GEMM: sums across a workgroup's waves, and stores of bf16.
#pragma once

#include "blocks/buffer.hpp"

namespace mxfp4 {

MXFP4_WRAPPER Words2 to_bf16(Floats4 values) {
  return __builtin_bit_cast(Words2, __builtin_convertvector(values, Vector<__bf16, 4>));
}

// Adds the bias to four results, and stores them as C's type. Only a library has a bias, or any
// type but bf16.
class Epilogue {
 public:
#ifdef MXFP4_QUEUE
  MXFP4_BLOCK explicit Epilogue(const Problem& problem) : problem_(problem) {}

  MXFP4_BLOCK bool is_plain() const {
    return !problem_.bias && !problem_.float_bias && !problem_.is_half && !problem_.is_float;
  }

  // `offset` is where they would lie as bf16.
  template <Scope Cache>
  MXFP4_BLOCK void store(u32 offset, u32 column, Floats4 sums) const {
    // A bias that is absent is an empty buffer, which reads as zeros.
    const u32 n = problem_.n, elements = problem_.m * n;
    const Words2 bias = Buffer(problem_.bias, problem_.bias ? 2 * n : 0).load<Words2>(2 * column);
    sums += problem_.is_half ? widen<_Float16>(bias) : widen<__bf16>(bias);
    sums += Buffer(problem_.float_bias, problem_.float_bias ? 4 * n : 0).load<Floats4>(4 * column);
    if (problem_.is_float)
      return Buffer(problem_.c, 4 * elements).store<Cache>(2 * offset | (offset & kNowhere), sums);
    const auto halves = __builtin_convertvector(sums, Vector<_Float16, 4>);
    Buffer(problem_.c, 2 * elements)
        .store<Cache>(offset,
                      problem_.is_half ? __builtin_bit_cast(Words2, halves) : to_bf16(sums));
  }

 private:
  template <class Narrow>
  static MXFP4_WRAPPER Floats4 widen(Words2 words) {
    return __builtin_convertvector(__builtin_bit_cast(Vector<Narrow, 4>, words), Floats4);
  }

  const Problem& problem_;
#else
  MXFP4_BLOCK explicit Epilogue(const Problem&) {}
  MXFP4_BLOCK bool is_plain() const { return true; }
  template <Scope Cache>
  MXFP4_BLOCK void store(u32, u32, Floats4) const {}
#endif
};

// A quad is a lane's run of four results. A wave's quads are numbered across, then down.
template <class T>
MXFP4_BLOCK Floats4 quad_of(const typename T::Sums& acc, int quad) {
  const int tile = quad / T::Op::kQuads;
  return T::Op::quad(acc[tile / T::kMfmasN][tile % T::kMfmasN], quad % T::Op::kQuads);
}

template <class T>
MXFP4_BLOCK u32 quad_column(const typename T::TileCoord& coord, u32 quad) {
  using Op = typename T::Op;
  return coord.column + quad / Op::kQuads % T::kMfmasN * Op::kSize +
         Op::quad_column(quad % Op::kQuads);
}

// Where a quad goes in C. Rows past the last lie past the buffer's end already.
template <class T>
MXFP4_BLOCK u32 quad_offset(const typename T::TileCoord& coord, u32 quad, u32 n) {
  using Op = typename T::Op;
  const u32 tile = quad / Op::kQuads;
  const u32 row = tile / T::kMfmasN * Op::kSize + Op::lane_row();
  const u32 column = quad_column<T>(coord, quad);
  const bool is_past_tile = T::kTilesDown > 1 && T::kBlockM % Op::kSize && row >= T::kBlockM;
  const bool is_past_n = T::N % T::kBlockN && column >= n;
  return 2 * ((coord.row + row) * n + column) | (is_past_tile || is_past_n ? kNowhere : 0);
}

// Once the waves that share K have added up, wave w holds quads w, w + kWavesK, and so on.
// A wave with none has ended.
template <class T>
struct Share {
  static constexpr int kCount = ceil_div(T::kQuads, T::kWavesK);
  Floats4 quads[kCount];

  template <class Visit>
  static MXFP4_BLOCK void for_each(const typename T::TileCoord& coord, Visit visit) {
    unroll<kCount>([&](auto i) {
      const u32 quad = i * T::kWavesK + coord.wave_k;
      if (i == 0 || (i + 1) * T::kWavesK <= T::kQuads || quad < T::kQuads) visit(i, quad);
    });
  }
};

// The LDS through which they add up.
template <class T>
using WaveSums =
    std::conditional_t<(T::kWavesK > 1), Floats4[T::kWavesN][T::kQuads][T::kWavesK][kLanes], char>;

template <class T>
MXFP4_BLOCK Share<T> sum_waves(const typename T::Sums& acc, const typename T::TileCoord& coord,
                               WaveSums<T>& parts) {
  Share<T> share;
  if constexpr (T::kWavesK == 1) {
    unroll<T::kQuads>([&](auto quad) { share.quads[quad] = quad_of<T>(acc, quad); });
  } else {
    auto& ours = parts[coord.wave_n];
    unroll<T::kQuads>(
        [&](auto quad) { ours[quad][coord.wave_k][lane_id()] = quad_of<T>(acc, quad); });
    lds_barrier();
    if (T::kQuads < T::kWavesK && coord.wave_k >= T::kQuads) __builtin_amdgcn_endpgm();
    Share<T>::for_each(coord, [&](auto i, u32 quad) {
      share.quads[i] = ours[quad][0][lane_id()];
      unroll<T::kWavesK, 1>([&](auto wave) { share.quads[i] += ours[quad][wave][lane_id()]; });
    });
  }
  return share;
}

template <class T>
MXFP4_BLOCK Share<T> sum_waves(const typename T::Sums& acc, const typename T::TileCoord& coord) {
  __shared__ WaveSums<T> parts;
  return sum_waves<T>(acc, coord, parts);
}

// A lane has four columns of each of two 16x16 results side by side. Swapping with the lanes 16
// away leaves it eight in a row, from `wide_column()` on, which is one store in place of two.
MXFP4_BLOCK Words4 to_wide_bf16(Floats4 left, Floats4 right) {
  const Words2 a = to_bf16(left), b = to_bf16(right);
  const auto low = __builtin_amdgcn_permlane16_swap(a[0], b[0], false, false);
  const auto high = __builtin_amdgcn_permlane16_swap(a[1], b[1], false, false);
  return {low[0], high[0], low[1], high[1]};
}
MXFP4_BLOCK u32 wide_column() { return lane_id() / 16 % 2 * 16 + lane_id() / 32 * 8; }

// C, and where in it a wave's share goes.
template <class T>
class Output {
 public:
  MXFP4_BLOCK Output(const Problem& problem, const typename T::TileCoord& coord, u32 m, u32 n)
      : c(problem.c, 2 * m * n), epilogue(problem), coord_(coord) {
    unroll<Share<T>::kCount>(
        [&](auto i) { offsets_[i] = quad_offset<T>(coord, i * T::kWavesK + coord.wave_k, n); });
  }

  MXFP4_BLOCK Output(const Problem& problem, const typename T::TileCoord& coord)
      : Output(problem, coord, rows_of<typename T::Dims>(problem), T::N) {}

  // Call it while loads are in flight, and the stores can follow the last MFMA at once.
  MXFP4_BLOCK void prepare() {
    unroll<smaller(Share<T>::kCount, 4)>([&](auto i) { compute_now(offsets_[i]); });
    pin_schedule();
  }

  template <Scope Cache = kCached>
  MXFP4_BLOCK void store(const Share<T>& share) const {
    if (epilogue.is_plain()) {
      Share<T>::for_each(
          coord_, [&](auto i, u32) { c.store<Cache>(offsets_[i], to_bf16(share.quads[i])); });
    } else {
      Share<T>::for_each(coord_, [&](auto i, u32 quad) {
        epilogue.store<Cache>(offsets_[i], quad_column<T>(coord_, quad), share.quads[i]);
      });
    }
  }

  // For a plain epilogue, in waves that each take all of K.
  template <Scope Cache>
  MXFP4_BLOCK void store_wide(const typename T::Sums& acc) const {
    unroll<T::kMfmasM * T::kMfmasN / 2>([&](auto i) {
      constexpr u32 m = 2 * i / T::kMfmasN, n = 2 * i % T::kMfmasN;
      const u32 quad = offsets_[2 * i] - 2 * T::Op::quad_column(0);
      c.store<Cache>(quad + 2 * wide_column(), to_wide_bf16(acc[m][n], acc[m][n + 1]));
    });
  }

  const Buffer c;
  const Epilogue epilogue;

 private:
  const typename T::TileCoord& coord_;
  u32 offsets_[Share<T>::kCount];
};

}  // namespace mxfp4
