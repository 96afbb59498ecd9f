// MFMA. Each lane's run of K is summed in fp32, which is exact for FP4; the runs are scaled and
// added to C in double precision and rounded once. The hardware's order of summation is not
// documented, so its last bits may differ.
#include "../machine/launch.hpp"
#include "vector.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace gfx950 {
namespace {

// The first five are the values of cbsz and blgp.
enum Format : u8 { kE4M3, kE5M2, kE2M3, kE3M2, kE2M1, kF16, kBF16, kF32, kI8 };

constexpr SmallFloat kSmallFloats[] = {kFp8, kBf8, kFp6, kBf6, kFp4, kFp16, kBf16};
constexpr int kBlock = 32;  // values that share a scale, and the most that a lane holds

// The sources are A, B, C and the two scales. The rest is packed into Instruction::immediate.
struct MatrixShape {
  u8 tile;
  u8 depth;  // values of K in each lane
  Format formats[2];
};

// Value i of every lane. Lane l holds row l % tile, and run l / tile of K.
using Values = f32[kBlock][kLanes];

template <Format kFormat>
void unpack_as(const u32* words, MatrixShape shape, Values& values) {
  constexpr int kWidth = kFormat == kF32  ? 32
                         : kFormat == kI8 ? 8
                                          : kSmallFloats[kFormat % 7].width();
  const int tile = shape.tile, runs = kLanes / tile;
  for (int i = 0; i < shape.depth; ++i) {
    const u32* word = words + i * kWidth / 32 * kLanes;
    const int shift = i * kWidth % 32;
    alignas(64) f32 decoded[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      u32 code = word[lane] >> shift;
      if (32 % kWidth && shift + kWidth > 32) code |= word[kLanes + lane] << (32 - shift);
      decoded[lane] = kFormat == kF32    ? bit_cast<f32>(code)
                      : kFormat == kBF16 ? from_bf16(code)
                      : kFormat == kI8   ? i8(code)
                                         : kSmallFloats[kFormat % 7].decode(code);
    }
    if (kWidth != 8 || shape.depth != kBlock) {
      std::ranges::copy(decoded, values[i]);
      continue;
    }
    for (int run = 0; run < runs; ++run) {  // here a lane holds 16 values from each half of K
      const int k = 16 * (i / 16 * runs + run) + i % 16;
      std::copy_n(decoded + run * tile, tile, values[k % kBlock] + k / kBlock * tile);
    }
  }
}

void unpack(const u32* words, Format format, MatrixShape shape, Values& values) {
  static constexpr auto kUnpackers = []<size_t... kFormats>(std::index_sequence<kFormats...>) {
    return std::array{unpack_as<Format(kFormats)>...};
  }(std::make_index_sequence<kI8 + 1>());
  kUnpackers[format](words, shape, values);
}

void read_scales(const Wave& wave, const Instruction& in, int side, f64* scales) {
  const Operand& source = in.sources[3 + side];
  if (!source.kind) return void(std::fill_n(scales, kLanes, 1.0));
  // A constant or an SGPR gives its exponent field, not a byte.
  const int shift =
      source.is_vector() ? 8 * (bits(in.op_sel, side, 1) + 2 * bits(in.op_sel_hi, side, 1)) : 23;
  u32 buffer[2 * kLanes];
  const u32* words = fetch(wave, source, buffer);
  for (int lane = 0; lane < kLanes; ++lane) scales[lane] = from_e8m0(bits(words[lane], shift, 8));
}

void read_addend(const Wave& wave, const Operand& c, std::span<u32> result) {
  if (c.is_vector())
    std::copy_n(wave.regs.v(c.reg.first), result.size(), result.begin());
  else
    std::ranges::fill(result, u32(wave.read(c)));
}

// Four consecutive rows lie in four consecutive registers of the same lanes.
template <int kTile>
constexpr int place_of_row(int row) {
  constexpr int kRuns = kLanes / kTile;
  return (row / (4 * kRuns) * 4 + row % 4) * kLanes + row / 4 % kRuns * kTile;
}

#ifdef __AVX2__
// The same sums as `multiply`, three times as fast: twice an FP4 value is a small integer.
template <int kTile>
void multiply_fp4(Wave& wave, const Instruction& in) {
  if (wave.launch->dispatch().skip_arithmetic) return;
  constexpr int kQuads = kBlock / 4, kOffset = 12;  // one factor must be unsigned
  const __m256i doubled = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12));
  const __m256i offsets = _mm256_set1_epi8(kOffset), ones = _mm256_set1_epi16(1);
  alignas(64) u32 quads[2][kQuads][kLanes];  // four values in each word
  alignas(64) f64 scales[2][kLanes];
  for (int side : {0, 1}) {
    const __m256i table = side ? doubled : _mm256_add_epi8(doubled, offsets);
    const auto* words = reinterpret_cast<const __m256i*>(wave.regs.v(in.sources[side].reg.first));
    auto* out = reinterpret_cast<__m256i*>(quads[side]);
    for (int i = 0; i < kQuads * kLanes / 8; ++i) {
      const __m256i codes = _mm256_srli_epi32(words[i % 32], i / 32 * 4);
      out[i] = _mm256_shuffle_epi8(table, _mm256_and_si256(codes, _mm256_set1_epi8(15)));
    }
    read_scales(wave, in, side, scales[side]);
  }

  using Ints = i32 __attribute__((ext_vector_type(8)));
  using Floats = f32 __attribute__((ext_vector_type(8)));
  using Doubles = f64 __attribute__((ext_vector_type(8)));
  alignas(64) u32 result[kTile * kTile];
  read_addend(wave, in.sources[2], result);
  for (int left = 0; left < kTile; left += 8) {
    Doubles totals[kTile] = {};
    for (int first = 0; first < kLanes; first += kTile) {
      __m256i columns[kQuads], excess = {};
      for (int i = 0; i < kQuads; ++i) {
        columns[i] = *reinterpret_cast<const __m256i*>(&quads[1][i][first + left]);
        excess = _mm256_sub_epi16(excess, _mm256_maddubs_epi16(offsets, columns[i]));
      }
      const Doubles factors = *reinterpret_cast<const Doubles*>(&scales[1][first + left]) / 4;
      for (int row = 0; row < kTile; ++row) {
#pragma clang fp contract(fast)  // the products are exact
        __m256i sums = excess;
        for (int i = 0; i < kQuads; ++i) {
          const __m256i quad = _mm256_set1_epi32(quads[0][i][first + row]);
          sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(quad, columns[i]));
        }
        const Doubles exact = __builtin_convertvector(Ints(_mm256_madd_epi16(sums, ones)), Doubles);
        totals[row] += exact * factors * scales[0][first + row];
      }
    }
    for (int row = 0; row < kTile; ++row) {
      auto& sum = *reinterpret_cast<Floats*>(result + place_of_row<kTile>(row) + left);
      sum = __builtin_convertvector(__builtin_convertvector(sum, Doubles) + totals[row], Floats);
    }
  }
  std::copy_n(result, kTile * kTile, wave.regs.v(in.destination.reg.first));
}
#endif

template <int kTile>
void multiply(Wave& wave, const Instruction& in) {
  if (wave.launch->dispatch().skip_arithmetic) return;
  constexpr int kRows = 4, kColumns = 16;
  using Floats = f32 __attribute__((ext_vector_type(kColumns), aligned(4)));
  using Doubles = f64 __attribute__((ext_vector_type(kColumns), aligned(8)));
  const auto shape = bit_cast<MatrixShape>(in.immediate);
  const bool is_integer = shape.formats[0] == kI8;

  alignas(64) Values a, b;
  alignas(64) f64 a_scales[kLanes], b_scales[kLanes];
  unpack(wave.regs.v(in.sources[0].reg.first), shape.formats[0], shape, a);
  unpack(wave.regs.v(in.sources[1].reg.first), shape.formats[1], shape, b);
  read_scales(wave, in, 0, a_scales);
  read_scales(wave, in, 1, b_scales);

  alignas(64) u32 result[kTile * kTile];
  read_addend(wave, in.sources[2], result);

  for (int top = 0; top < kTile; top += kRows) {
    for (int left = 0; left < kTile; left += kColumns) {
      Doubles totals[kRows] = {};
      for (int first = 0; first < kLanes; first += kTile) {
        Floats sums[kRows] = {};
        for (int i = 0; i < shape.depth; ++i) {
          const Floats columns = *reinterpret_cast<const Floats*>(&b[i][first + left]);
          for (int row = 0; row < kRows; ++row) {
#pragma clang fp contract(fast)
            sums[row] += a[i][first + top + row] * columns;
          }
        }
        const Doubles scales = *reinterpret_cast<const Doubles*>(&b_scales[first + left]);
        for (int row = 0; row < kRows; ++row) {
          totals[row] +=
              __builtin_convertvector(sums[row], Doubles) * scales * a_scales[first + top + row];
        }
      }
      u32* out = result + place_of_row<kTile>(top) + left;
      for (int row = 0; row < kRows; ++row, out += kLanes) {
        if (is_integer) {
          for (int column = 0; column < kColumns; ++column) out[column] += i32(totals[row][column]);
        } else {
          Floats sum;
          std::memcpy(&sum, out, sizeof sum);
          sum =
              __builtin_convertvector(__builtin_convertvector(sum, Doubles) + totals[row], Floats);
          std::memcpy(out, &sum, sizeof sum);
        }
      }
    }
  }
  std::copy_n(result, kTile * kTile, wave.regs.v(in.destination.reg.first));
}

// The general case, for the rare forms: several independent blocks, and broadcasts between lanes.
void multiply_blocks(Wave& wave, const Instruction& in) {
  if (wave.launch->dispatch().skip_arithmetic) return;
  const auto shape = bit_cast<MatrixShape>(in.immediate);
  const int tile = shape.tile, words = in.destination.reg.count * kLanes;
  const int blocks = words / (tile * tile), groups = kLanes / tile;
  Values a, b;
  unpack(wave.regs.v(in.sources[0].reg.first), shape.formats[0], shape, a);
  unpack(wave.regs.v(in.sources[1].reg.first), shape.formats[1], shape, b);
  const i8 *a_lanes = in.source_lane.data(), *b_lanes = a_lanes + kLanes;

  std::vector<u32> result(words);
  for (int at = 0; at < words; ++at) {
    // Rows count on through the blocks, four to a group of lanes.
    const int reg = at / kLanes, lane = at % kLanes;
    const int row = (reg / 4 * groups + lane / tile) * 4 + reg % 4;
    f64 sum = 0;
    for (int first = row / tile * tile; first < kLanes; first += blocks * tile) {
      for (int i = 0; i < shape.depth; ++i)
        sum += f64{a[i][a_lanes[first + row % tile]]} * b[i][b_lanes[first + lane % tile]];
    }
    const Operand& c = in.sources[2];
    const u32 old = c.is_vector() ? wave.regs.v(c.reg.first)[at] : wave.read(c);
    result[at] =
        shape.formats[0] == kI8 ? old + i32(sum) : bit_cast<u32>(f32(bit_cast<f32>(old) + sum));
  }
  std::ranges::copy(result, wave.regs.v(in.destination.reg.first));
}

// Lists whom each lane reads for A, and then for B. False if every lane reads itself.
bool decode_broadcast(Syntax& text, Instruction& in, int blocks) {
  const int cbsz = text.number("cbsz"), abid = text.number("abid"), blgp = text.number("blgp");
  if (1 << cbsz > blocks || abid >> cbsz) unsupported("this cbsz and abid on " + text.mnemonic());
  const int size = kLanes >> cbsz;
  for (int lane = 0; lane < kLanes; ++lane) in.source_lane.push_back(lane % size + size * abid);
  for (int lane = 0; lane < kLanes; ++lane) {
    in.source_lane.push_back(blgp == 0   ? lane
                             : blgp < 3  ? lane % 32 + 32 * (blgp - 1)
                             : blgp == 3 ? (lane + 16) % kLanes
                                         : lane % 16 + 16 * (blgp - 4));
  }
  return cbsz || blgp;
}

void decode(Syntax& text, Instruction& in, MatrixShape shape, int passes) {
  in.unit = Unit::kMatrix;
  in.traits = shape.formats[0] == kF32 ? kF32Matrix : 0;
  in.passes = passes;
  in.immediate = bit_cast<u32>(shape);
  in.execute = shape.tile == 16 ? multiply<16> : multiply<32>;
  in.destination = text.operand();
  for (int i = 0; i < 3; ++i) in.sources[i] = text.operand();
}

std::string dimensions(int tile, int depth) {
  return std::to_string(tile) + "x" + std::to_string(tile) + "x" +
         std::to_string(depth * kLanes / tile);
}

// `passes` is that of the 16 x 16 tile; the 32 x 32 tile takes twice as long.
void define_dense(const std::string& result, const std::string& inputs, u8 depth, Format a,
                  Format b, int passes) {
  for (u8 tile : {16, 32}) {
    define("v_mfma_" + result + "_" + dimensions(tile, depth) + "_" + inputs,
           [=](Syntax& text, Instruction& in) {
             decode(text, in, {tile, depth, {a, b}}, passes * tile / 16);
             if (decode_broadcast(text, in, 1)) in.execute = multiply_blocks;
           });
  }
}

// One block for each group of `tile` lanes.
void define_blocks(const std::string& result, const std::string& inputs, u8 depth, Format format) {
  for (u8 tile : {4, 16, 32}) {
    const std::string size = std::to_string(tile) + "x";
    define("v_mfma_" + result + "_" + size + size + std::to_string(depth) + "_" +
               std::to_string(kLanes / tile) + "b_" + inputs,
           [=](Syntax& text, Instruction& in) {
             decode(text, in, {tile, depth, {format, format}}, tile / 2);
             decode_broadcast(text, in, kLanes / tile);
             in.execute = multiply_blocks;
           });
  }
}

void define_mixed(u8 tile, bool scaled) {
  const std::string name =
      (scaled ? "v_mfma_scale_f32_" : "v_mfma_f32_") + dimensions(tile, kBlock) + "_f8f6f4";
  define(name, [=](Syntax& text, Instruction& in) {
    const auto a = Format(text.number("cbsz")), b = Format(text.number("blgp"));
    if (a > kE2M1 || b > kE2M1) unsupported("this matrix format");
    decode(text, in, {tile, kBlock, {a, b}}, (std::min(a, b) <= kE5M2 ? 8 : 4) * tile / 16);
#ifdef __AVX2__
    if (a == kE2M1 && b == kE2M1) in.execute = tile == 16 ? multiply_fp4<16> : multiply_fp4<32>;
#endif
    if (!scaled) return;
    in.sources[3] = text.operand();
    in.sources[4] = text.operand();
    in.op_sel = text.list("op_sel");
    in.op_sel_hi = text.list("op_sel_hi");
  });
}

}  // namespace

void define_matrix() {
  for (u8 tile : {16, 32}) {
    define_mixed(tile, false);
    define_mixed(tile, true);
  }
  define_dense("f32", "f32", 1, kF32, kF32, 8);
  for (u8 depth : {4, 8}) {
    define_dense("f32", "f16", depth, kF16, kF16, 4);
    define_dense("f32", "bf16", depth, kBF16, kBF16, 4);
    define_dense("i32", "i8", 2 * depth, kI8, kI8, 4);
  }
  define_dense("f32", "fp8_fp8", 8, kE4M3, kE4M3, 4);
  define_dense("f32", "fp8_bf8", 8, kE4M3, kE5M2, 4);
  define_dense("f32", "bf8_fp8", 8, kE5M2, kE4M3, 4);
  define_dense("f32", "bf8_bf8", 8, kE5M2, kE5M2, 4);
  define_blocks("f32", "f32", 1, kF32);
  define_blocks("f32", "f16", 4, kF16);
  define_blocks("f32", "bf16", 4, kBF16);
  define_blocks("i32", "i8", 4, kI8);
}

}  // namespace gfx950
