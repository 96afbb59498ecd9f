#include <hip/hip_runtime.h>

__device__ int square(int x) { return x * x; }
