#!POPCORN leaderboard histogram_v2
"""For pmpp_v2/histogram_py."""

import ctypes

from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <hip/hip_runtime.h>

__global__ void histogram(const unsigned char* values, unsigned long long* out, int count) {
  __shared__ unsigned bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + threadIdx.x; i < count; i += gridDim.x * 256)
    atomicAdd(bins + values[i], 1);
  __syncthreads();
  atomicAdd(out + threadIdx.x, bins[threadIdx.x]);
}

extern "C" void launch(const unsigned char* values, unsigned long long* out, int count) {
  (void)hipMemsetAsync(out, 0, 256 * sizeof *out);
  histogram<<<32, 256>>>(values, out, count);
}
"""
path = load_inline("histogram", "", SOURCE, is_python_module=False, no_implicit_headers=True)
launch = ctypes.CDLL(path).launch
launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]


def custom_kernel(data):
    values, out = data
    launch(values.data_ptr(), out.data_ptr(), values.numel())
    return out
