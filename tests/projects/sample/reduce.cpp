#include <hip/hip_runtime.h>

#include <cstdio>
#include <rocprim/block/block_reduce.hpp>

__global__ void sum(int* out) {
  using Reduce = rocprim::block_reduce<int, 128>;
  __shared__ Reduce::storage_type storage;
  int first, second;
  Reduce().reduce(threadIdx.x, first, storage);
  if (blockIdx.x == 0) __syncthreads();
  Reduce().reduce(2, second, storage);  // the reuse
  if (threadIdx.x == 0) out[blockIdx.x] = first + second;
}

int main(int count, char**) {
  int *out, host;
  (void)hipMalloc(&out, 8);
  sum<<<count, 128>>>(out);
  (void)hipMemcpy(&host, out, 4, hipMemcpyDeviceToHost);
  printf("sum: %d\n", host);
}
