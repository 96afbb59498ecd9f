#include <hip/hip_runtime.h>

#include "factor.h"

__global__ void scale_kernel(int* values) {
  values[threadIdx.x] *= kFactor;  // the store
}

void scale(int* values, int count, hipStream_t stream) {
  scale_kernel<<<1, count, 0, stream>>>(values);  // the launch
}
