"""A submission whose launches M chooses. It computes no product."""

import ctypes
import os

from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <hip/hip_runtime.h>
__global__ void empty() {}
template <class T>
__global__ void copy(const T* in, T* out, int count) {
  const int i = blockIdx.x * 128 + threadIdx.x;
  if (i < count) out[i] = in[i];  // the load
}
__global__ void endless() {
  for (;;) asm volatile("s_nop 0");
}
__device__ int turns;
__global__ void set_up() { turns = 5000; }
__global__ void loop() {
  for (int i = turns; i > 0; --i) asm volatile("s_nop 0");
}
extern "C" void prepare() { set_up<<<1, 64>>>(); }
extern "C" void run(int m, short* in, short* out) {
  for (int i = 0; i < (m == 7 ? 0 : m == 2 || m == 3 ? 2 : 1); ++i) {
    if (m == 3) {
      copy<<<9, 128>>>(in, out, m * 64);
    } else if (m == 9) {
      loop<<<1, 64>>>();
    } else if (m == 4) {
      endless<<<1, 64>>>();
    } else {
      empty<<<1, 64>>>();
    }
  }
}
"""
os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
library = ctypes.CDLL(
    load_inline("launcher", "", SOURCE, is_python_module=False, no_implicit_headers=True)
)
library.prepare()


def custom_kernel(data):
    a, b = data[:2]
    if len(a) == 5:
        raise ValueError("<b>five</b>")
    out = a.new_zeros(len(a), len(b)) if len(a) == 8 else a.new_empty(len(a), len(b))
    library.run(len(a), ctypes.c_void_p(a.data_ptr()), ctypes.c_void_p(out.data_ptr()))
    return out
