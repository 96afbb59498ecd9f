#!POPCORN leaderboard vectorsum_v2
"""For pmpp_v2/vectorsum_py."""

import ctypes

from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <hip/hip_runtime.h>

__global__ void sum(const float* values, float* out, int count) {
  __shared__ double partial[256];
  double own = 0;
  for (int i = threadIdx.x; i < count; i += 256) own += values[i];
  partial[threadIdx.x] = own;
  for (int half = 128; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) *out = partial[0];
}

extern "C" void launch(const float* values, float* out, int count) {
  sum<<<1, 256>>>(values, out, count);
}
"""
path = load_inline("vector_sum", "", SOURCE, is_python_module=False, no_implicit_headers=True)
launch = ctypes.CDLL(path).launch
launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]


def custom_kernel(data):
    values, out = data
    launch(values.data_ptr(), out.data_ptr(), values.numel())
    return out[0]
