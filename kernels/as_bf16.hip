// A library's first launch, when its input is not what the GEMMs take. It writes contiguous bf16
// values that quantize to what the input is, or to what it would, and pads each row with zeros.
#include "blocks/buffer.hpp"

namespace mxfp4::as_bf16 {

enum Form { kBf16, kHalf, kQuantized };
constexpr u32 kThreads = 256, kValues = 8;  // for each thread

struct Matrix {
  const uint8_t* data;
  int64_t row_bytes, column_bytes;

  template <class T>
  MXFP4_BLOCK T at(u32 row, u32 column) const {
    return *reinterpret_cast<const T*>(data + row * row_bytes + column * column_bytes);
  }
};

MXFP4_BLOCK uint16_t value(Form form, Matrix a, Matrix scales, u32 row, u32 column) {
  if (form == kBf16) return a.at<uint16_t>(row, column);
  if (form == kHalf) {
    // Rounding to odd, unlike rounding to nearest, moves no value onto or across a tie.
    const u32 bits = __builtin_bit_cast(u32, float(a.at<_Float16>(row, column)));
    return bits >> 16 | (bits & 0xffff) != 0;
  }
  const u32 code = a.at<uint8_t>(row, column / 2) >> 4 * (column % 2);
  const int scale = scales.at<uint8_t>(row, column / kBlock);
  const float halves = 0xc8643210u >> 4 * (code % 8) & 15;
  const u32 size = __builtin_bit_cast(u32, __builtin_ldexpf(halves, scale - 128));
  return scale == 0xff ? 0x7fc0 : size >> 16 | (code & 8) << 12;
}

__global__ __launch_bounds__(kThreads) void convert(Form form, Matrix a, Matrix scales,
                                                    Vector<uint16_t, kValues>* out, u32 k,
                                                    u32 padded_k) {
  const u32 row = __builtin_amdgcn_workgroup_id_x();
  const u32 first = (__builtin_amdgcn_workgroup_id_y() * kThreads + thread_id()) * kValues;
  Vector<uint16_t, kValues> values = {};
  if (first < k)
    unroll<kValues>([&](int i) { values[i] = value(form, a, scales, row, first + i); });
  if (first < padded_k) out[(uint64_t(row) * padded_k + first) / kValues] = values;
}

// Each matrix comes as its address, and the bytes from one row and from one column to the next.
extern "C" int mxfp4_as_bf16(const int64_t* matrices, void* out, int form, int m, int k,
                             int padded_k, Queue queue) {
  const Matrix a{reinterpret_cast<const uint8_t*>(matrices[0]), matrices[1], matrices[2]};
  const Matrix scales{reinterpret_cast<const uint8_t*>(matrices[3]), matrices[4], matrices[5]};
  const dim3 grid(m, ceil_div(padded_k, kThreads * kValues));
  (void)hipGetLastError();  // what an earlier call left there is no error of ours
  hipLaunchKernelGGL(convert, grid, dim3(kThreads), 0, queue, Form(form), a, scales,
                     static_cast<Vector<uint16_t, kValues>*>(out), k, padded_k);
  return hipGetLastError();
}

}  // namespace mxfp4::as_bf16
