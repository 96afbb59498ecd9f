// Each line that it prints comes of one part of the runtime.
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include <cfenv>
#include <cstdio>

extern __device__ int square(int x);
__managed__ int total = 100;

__global__ void sum_of_squares(int* parts) {
  if (threadIdx.x == 0) parts[blockIdx.x] = square(__half2int_rn(__int2half_rn(blockIdx.x)));
  cooperative_groups::this_grid().sync();
  if (blockIdx.x + threadIdx.x == 0) total += parts[1] + parts[2] + parts[3];
}

__global__ void third(float x) { total = __float_as_int(1 / x); }

__global__ void allocates(int** out) { *out = new int(3); }

int main(int count, char**) {
  int *parts, grid, block;
  (void)hipMalloc(&parts, 16);
  if (count > 1) return allocates<<<1, 1>>>((int**)parts), 0;
  void* arguments[] = {&parts};
  (void)hipLaunchCooperativeKernel(sum_of_squares, dim3(4), dim3(64), arguments, 0, nullptr);
  const auto callback = [](hipStream_t, hipError_t, void*) { printf("total %d\n", total); };
  (void)hipStreamAddCallback(nullptr, callback, nullptr, 0);
  (void)hipDeviceSynchronize();
  const hipError_t status =
      hipLaunchCooperativeKernel(sum_of_squares, dim3(1 << 20), dim3(64), arguments, 0, nullptr);
  printf("%s\n", hipGetErrorName(status));
  (void)hipOccupancyMaxPotentialBlockSize(&grid, &block, sum_of_squares);
  printf("%d of %d\n", grid, block);
  std::fesetround(FE_TOWARDZERO);
  third<<<1, 1>>>(3);
  (void)hipDeviceSynchronize();
  printf("%x\n", total);
  hipPointerAttribute_t attributes;
  (void)hipPointerGetAttributes(&attributes, parts + 1);
  printf("on the device: %d\n", attributes.type == hipMemoryTypeDevice);
}
