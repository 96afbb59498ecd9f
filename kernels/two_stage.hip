// For large M: quantize A once, then multiply. The GEMM takes K in chunks of 256. A chunk of A
// passes through one of two LDS buffers; B and both kinds of scale go straight to registers.
#include "blocks/store.hpp"
#include "blocks/tiling.hpp"
#include "quantize_a.hip"

namespace mxfp4::two_stage {

using Op = Mfma<16>;
constexpr u32 kChunkBlocks = 8, kChunkSteps = kChunkBlocks / Op::kBlocks;

template <class T>
struct Chunk {
  static constexpr u32 kPieces = T::kRows * kChunkBlocks / T::kThreads;  // of A, for each thread
  Words4 a[kPieces];
  Words4 b[kChunkSteps][T::kMfmasN];
  // Four scales to a register: two steps of two tiles.
  u32 a_scales[T::kMfmasM / 2], b_scales[T::kMfmasN / 2];
};

// The XOR spreads 16 rows' reads of one block over all the banks.
MXFP4_BLOCK u32 swizzled(u32 row, u32 block) {
  return row * kChunkBlocks + (block ^ row / 2 % kChunkBlocks);
}

template <class T>
class Loader {
  static constexpr u32 K = T::K, kBlocks = K / kBlock;

 public:
  MXFP4_BLOCK Loader(const Problem& problem, const typename T::Place& place, u32 m)
      : a_(problem.workspace, m * (K / 2)),
        a_scales_(static_cast<uint8_t*>(problem.workspace) + quantize_a::scales_start(m, K),
                  quantize_a::scale_bytes(m, K)),
        b_(problem.b, T::N * (K / 2)),
        b_scales_(problem.b_scale, T::N * scale_columns(K)),
        place_(place) {}

  MXFP4_BLOCK Chunk<T> load(u32 index) const {
    Chunk<T> chunk;
    const u32 first = index * kChunkBlocks, block = first + thread_id() % kChunkBlocks;
    unroll<Chunk<T>::kPieces>([&](auto i) {
      const u32 row = place_.row + (i * T::kThreads + thread_id()) / kChunkBlocks;
      chunk.a[i] = a_.load<Words4>(exists(block) ? row * (K / 2) + 16 * block : kNowhere);
    });
    const auto scales_at = [&](u32 row) {
      return row * scale_columns(K) + 256 * index + 4 * lane_id();
    };
    unroll<T::kMfmasM / 2>(
        [&](auto i) { chunk.a_scales[i] = a_scales_.load<u32>(scales_at(place_.row + 32 * i)); });
    unroll<T::kMfmasN / 2>([&](auto i) {
      chunk.b_scales[i] = b_scales_.load<u32>(scales_at(place_.column + 32 * i));
    });
    unroll<kChunkSteps * T::kMfmasN>([&](auto i) {
      constexpr u32 kStep = i / T::kMfmasN, kTile = i % T::kMfmasN;
      const u32 start = place_.column * (K / 2) + 256 * first + 16 * lane_id();
      chunk.b[kStep][kTile] =
          b_.load<Words4>(start + weight_offset(16 * kTile, kStep * Op::kBlocks, K));
    });
    return chunk;
  }

  // Past the end of K, A is zero, but B's scales are padding and may be NaN.
  static MXFP4_BLOCK void clear_padding(Chunk<T>& last) {
    const u32 block = (kBlocks - 1) / kChunkBlocks * kChunkBlocks + Op::lane_block();
    const u32 real = (exists(block) ? 0xffff : 0) | (exists(block + Op::kBlocks) ? 0xffff0000 : 0);
    unroll<T::kMfmasN / 2>([&](auto i) { last.b_scales[i] &= real; });
  }

 private:
  static MXFP4_BLOCK bool exists(u32 block) {
    return kBlocks % kChunkBlocks == 0 || block < kBlocks;
  }

  const Buffer a_, a_scales_, b_, b_scales_;
  const typename T::Place& place_;
};

template <class T>
MXFP4_BLOCK void multiply(typename T::Sums& sums, const Chunk<T>& chunk, const Words4* a) {
  unroll<kChunkSteps>([&](auto step) {
    unroll<T::kMfmasM>([&](auto down) {
      const Words4 rows = a[swizzled(Op::lane_row(), step * Op::kBlocks + Op::lane_block()) +
                            down * 16 * kChunkBlocks];
      unroll<T::kMfmasN>([&](auto across) {
        constexpr int kStep = decltype(step)::value, kMfma = decltype(down)::value;
        Op::accumulate<2 * kStep + kMfma % 2, 2 * kStep + across % 2>(
            sums[down][across], rows, chunk.a_scales[down / 2], chunk.b[step][across],
            chunk.b_scales[across / 2]);
      });
    });
  });
}

// Each wave turns 16 rows at a time through LDS, so that a lane stores 16 bytes and adjacent lanes
// fill whole cache lines.
template <class T>
MXFP4_BLOCK void store_through_lds(const typename T::Sums& sums, const typename T::Place& place,
                                   const Buffer& c) {
  constexpr u32 kRowPieces = 2 * T::kMfmasN;
  __shared__ Words4 staging[T::kWaves][16][kRowPieces + 1];
  auto& ours = staging[place.wave_n];
  unroll<T::kMfmasM>([&](auto down) {
    unroll<T::kMfmasN>([&](auto across) {
      const Words2 quad = to_bf16(sums[down][across]);
      __builtin_memcpy(
          reinterpret_cast<Words2*>(ours[Op::lane_row()]) + 4 * across + Op::lane_block(), &quad,
          sizeof quad);
    });
    __builtin_amdgcn_wave_barrier();
    unroll<16 * kRowPieces / kLanes>([&](auto i) {
      const u32 row = (i * kLanes + lane_id()) / kRowPieces,
                piece = (i * kLanes + lane_id()) % kRowPieces;
      const u32 column = place.column + 8 * piece,
                offset = 2 * ((place.row + 16 * down + row) * T::N + column);
      c.store(T::N % T::kColumns && column >= T::N ? kNowhere : offset, ours[row][piece]);
    });
    __builtin_amdgcn_wave_barrier();
  });
}

template <class T, bool StoreThroughLds>
__global__ __launch_bounds__(T::kThreads) void gemm(Problem problem) {
  static_assert(T::kWavesK == 1 && T::kSplitK == 1, "every wave takes all of K");
  static_assert(T::Op::kSize == 16, "the operands are laid out for the 16x16x128 MFMA");
  static_assert(T::kMfmasM % 2 == 0 && T::kMfmasN % 2 == 0 && T::kRows % 32 == 0,
                "a wave's rows and columns must be multiples of 32, as the scales' are");
  static_assert(T::kRows * kChunkBlocks % T::kThreads == 0,
                "each thread must get whole pieces of A: more rows, or fewer waves");
  constexpr u32 kChunks = ceil_div(T::K / kBlock, kChunkBlocks);
  __shared__ Words4 buffers[2][T::kRows * kChunkBlocks];
  const auto place = T::place(problem);
  const Loader<T> loader(problem, place, rows_of<typename T::Dims>(problem));

  // One barrier for each chunk is enough: a buffer is written again only after the barrier that
  // follows its reads.
  const auto share = [&](const Chunk<T>& chunk, u32 index) {
    unroll<Chunk<T>::kPieces>([&](auto i) {
      const u32 piece = i * T::kThreads + thread_id();
      buffers[index % 2][swizzled(piece / kChunkBlocks, piece % kChunkBlocks)] = chunk.a[i];
    });
    lds_barrier();
  };

  typename T::Sums sums = {};
  Chunk<T> chunk = loader.load(0);
#pragma nounroll
  for (u32 index = 0; index + 1 < kChunks; ++index) {
    const Chunk<T> next = loader.load(index + 1);
    pin_schedule();
    share(chunk, index);
    multiply<T>(sums, chunk, buffers[index % 2]);
    chunk = next;
  }
  share(chunk, kChunks - 1);
  Loader<T>::clear_padding(chunk);
  multiply<T>(sums, chunk, buffers[(kChunks - 1) % 2]);

  const Output<T> output(problem, place);
  if constexpr (StoreThroughLds) {
    if (output.epilogue.is_plain()) return store_through_lds<T>(sums, place, output.c);
  }
  output.store(sum_waves<T>(sums, place));
}

template <class T, bool StoreThroughLds, class Call>
void launch(const Call& problem) {
  require_room<quantize_a::workspace_bytes(T::M, T::K), 0>(problem);
  quantize_a::launch<typename T::Dims>(problem);
  hipLaunchKernelGGL((gemm<T, StoreThroughLds>), dim3(T::workgroups(problem.m)), dim3(T::kThreads),
                     0, problem.queue, problem);
}

}  // namespace mxfp4::two_stage
