// Modules, kernels and launches.

#include <cstdio>
#include <vector>

#include "bridge.hpp"
#include "mi355x.hpp"

namespace {

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  hipStream_t queue;
};
thread_local std::vector<Configuration> configurations;

hipError_t launch(const void* function, const Configuration& c, void** parameters, void** extra,
                  bool is_cooperative = false) {
  std::fflush(stdout);  // ahead of what the kernel prints
  return python("launch_kernel", function, c.grid.x, c.grid.y, c.grid.z, c.block.x, c.block.y,
                c.block.z, c.shared_bytes, c.queue, parameters, extra, is_cooperative);
}

hipError_t describe(const void* function, mi355x::Resources& resources) {
  return python("module_describe", function, &resources);
}

hipError_t occupancy(int* blocks, const void* function, int threads, size_t shared_bytes) {
  mi355x::Resources resources{};
  if (threads <= 0) return noted(hipErrorInvalidValue);
  if (hipError_t status = describe(function, resources)) return status;
  return answer(blocks, mi355x::resident_blocks(resources, threads, shared_bytes));
}

// All workgroups must be resident at once.
hipError_t launch_cooperatively(const void* function, const Configuration& c, void** parameters) {
  int blocks = 0;
  const int threads = c.block.x * c.block.y * c.block.z;
  if (hipError_t status = occupancy(&blocks, function, threads, c.shared_bytes)) return status;
  if (size_t{c.grid.x} * c.grid.y * c.grid.z > size_t(blocks) * mi355x::kComputeUnits)
    return noted(hipErrorCooperativeLaunchTooLarge);
  return launch(function, c, parameters, nullptr, true);
}

// The largest workgroup that keeps the most threads on a CU.
hipError_t best_block(int* grid, int* block, const void* function, size_t shared_bytes, int limit) {
  mi355x::Resources kernel{};
  if (hipError_t status = describe(function, kernel)) return status;
  const int most = limit > 0 ? std::min<int>(limit, kernel.max_threads) : kernel.max_threads;
  int best = 0, best_blocks = 0;
  for (int threads = most; threads > 0; threads = (threads - 1) / 64 * 64) {
    const int blocks = mi355x::resident_blocks(kernel, threads, shared_bytes);
    if (blocks * threads > best_blocks * best) best = threads, best_blocks = blocks;
  }
  if (hipError_t status = answer(block, best)) return status;
  return answer(grid, best_blocks * mi355x::kComputeUnits);
}

}  // namespace

extern "C" {

// What clang's host code calls.
void* __hipRegisterFatBinary(void** wrapper) {
  void* module = nullptr;
  python("module_register_binary", &module, wrapper[1]);
  return module;
}
void __hipUnregisterFatBinary(void*) {}
void __hipRegisterFunction(void* module, void* stub, char*, const char* name, unsigned, void*,
                           void*, void*, void*, int*) {
  python("module_register_name", module, stub, name);
}
void __hipRegisterVar(void* module, void* shadow, char*, const char* name, int, size_t, int, int) {
  python("module_register_name", module, shadow, name);
}
void __hipRegisterManagedVar(void* module, void** pointer, void* first, const char* name,
                             size_t size, unsigned) {
  python("module_register_managed", module, pointer, first, name, size);
}
hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t queue) {
  configurations.push_back({grid, block, shared, queue});
  return hipSuccess;
}
hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, hipStream_t* queue) {
  const Configuration c = configurations.back();
  configurations.pop_back();
  *grid = c.grid, *block = c.block, *shared = c.shared_bytes, *queue = c.queue;
  return hipSuccess;
}

// Launches
hipError_t hipLaunchKernel(const void* f, dim3 grid, dim3 block, void** parameters, size_t shared,
                           hipStream_t queue) {
  return launch(f, {grid, block, shared, queue}, parameters, nullptr);
}
hipError_t hipExtLaunchKernel(const void* f, dim3 grid, dim3 block, void** parameters,
                              size_t shared, hipStream_t queue, hipEvent_t start, hipEvent_t stop,
                              int) {
  if (start) hipEventRecord(start, queue);
  const hipError_t status = hipLaunchKernel(f, grid, block, parameters, shared, queue);
  if (stop) hipEventRecord(stop, queue);
  return status;
}
hipError_t hipLaunchCooperativeKernel(const void* f, dim3 grid, dim3 block, void** parameters,
                                      unsigned shared, hipStream_t queue) {
  return launch_cooperatively(f, {grid, block, shared, queue}, parameters);
}
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t f, unsigned gx, unsigned gy, unsigned gz,
                                            unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                            hipStream_t queue, void** parameters) {
  return launch_cooperatively(f, {{gx, gy, gz}, {bx, by, bz}, shared, queue}, parameters);
}
hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gx, unsigned gy, unsigned gz,
                                 unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                 hipStream_t queue, void** parameters, void** extra) {
  return launch(f, {{gx, gy, gz}, {bx, by, bz}, shared, queue}, parameters, extra);
}
// This form counts the grid in threads.
hipError_t hipExtModuleLaunchKernel(hipFunction_t f, unsigned x, unsigned y, unsigned z,
                                    unsigned bx, unsigned by, unsigned bz, size_t shared,
                                    hipStream_t queue, void** parameters, void** extra, hipEvent_t,
                                    hipEvent_t, unsigned) {
  if (!bx || !by || !bz) return noted(hipErrorInvalidConfiguration);
  if (x % bx || y % by || z % bz) return python("unmodelled", "a launch with partial workgroups");
  return launch(f, {{x / bx, y / by, z / bz}, {bx, by, bz}, shared, queue}, parameters, extra);
}

// Modules and kernels
hipError_t hipModuleLoad(hipModule_t* out, const char* path) {
  return python("module_load_file", out, path);
}
hipError_t hipModuleLoadData(hipModule_t* out, const void* image) {
  return python("module_load_data", out, image);
}
hipError_t hipModuleLoadDataEx(hipModule_t* out, const void* image, unsigned, hipJitOption*,
                               void**) {
  return hipModuleLoadData(out, image);
}
hipError_t hipModuleUnload(hipModule_t) { return hipSuccess; }
hipError_t hipModuleGetFunction(hipFunction_t* out, hipModule_t module, const char* name) {
  return python("module_function", out, module, name);
}
hipError_t hipModuleGetGlobal(hipDeviceptr_t* out, size_t* size, hipModule_t module,
                              const char* name) {
  return python("module_variable_by_name", module, name, out, size);
}
hipError_t hipGetFuncBySymbol(hipFunction_t* out, const void* stub) { return answer(out, stub); }
hipError_t hipFuncSetAttribute(const void*, hipFuncAttribute attribute, int value) {
  const bool is_lds = attribute == hipFuncAttributeMaxDynamicSharedMemorySize;
  return is_lds && unsigned(value) > mi355x::kLdsBytes ? noted(hipErrorInvalidValue) : hipSuccess;
}
hipError_t hipFuncSetCacheConfig(const void*, hipFuncCache_t) { return hipSuccess; }
hipError_t hipFuncSetSharedMemConfig(const void*, hipSharedMemConfig) { return hipSuccess; }
hipError_t hipFuncGetAttributes(hipFuncAttributes* out, const void* f) {
  mi355x::Resources r{};
  if (hipError_t status = describe(f, r)) return status;
  return answer(out,
                hipFuncAttributes{.localSizeBytes = r.scratch_bytes,
                                  .maxDynamicSharedSizeBytes = int(mi355x::kLdsBytes - r.lds_bytes),
                                  .maxThreadsPerBlock = int(r.max_threads),
                                  .numRegs = int(r.vgprs),
                                  .sharedSizeBytes = r.lds_bytes});
}
hipError_t hipFuncGetAttribute(int* out, hipFunction_attribute attribute, hipFunction_t f) {
  hipFuncAttributes all;
  if (hipError_t status = hipFuncGetAttributes(&all, f)) return status;
  switch (attribute) {
    case HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return answer(out, all.maxThreadsPerBlock);
    case HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return answer(out, all.sharedSizeBytes);
    case HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return answer(out, all.localSizeBytes);
    case HIP_FUNC_ATTRIBUTE_NUM_REGS:
      return answer(out, all.numRegs);
    default:
      return python("unmodelled", "this attribute of hipFuncGetAttribute");
  }
}
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* out, const void* f, int threads,
                                                        size_t shared) {
  return occupancy(out, f, threads, shared);
}
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* out, const void* f,
                                                                 int threads, size_t shared,
                                                                 unsigned) {
  return occupancy(out, f, threads, shared);
}
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* out, hipFunction_t f,
                                                              int threads, size_t shared) {
  return occupancy(out, f, threads, shared);
}
hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* f, size_t shared,
                                             int limit) {
  return best_block(grid, block, f, shared, limit);
}
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int* grid, int* block, hipFunction_t f,
                                                   size_t shared, int limit) {
  return best_block(grid, block, f, shared, limit);
}

}  // extern "C"
