// What the runtime says about the device.
#pragma once

#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace mi355x {

constexpr size_t kMemoryBytes = size_t{288} << 30;
constexpr int kComputeUnits = 256;
constexpr size_t kLdsBytes = 160 << 10;

// A kernel's needs, as modules.py writes them.
struct Resources {
  uint64_t lds_bytes, scratch_bytes, vgprs, max_threads;
};

inline int resident_blocks(const Resources& kernel, int threads, size_t dynamic_lds) {
  const auto rounded = [](size_t value, size_t step) {
    return (std::max<size_t>(value, 1) + step - 1) / step * step;
  };
  const size_t waves = 4 * std::min<size_t>(8, 512 / rounded(kernel.vgprs, 8));
  return std::min(waves * 64 / rounded(threads, 64),
                  kLdsBytes / rounded(kernel.lds_bytes + dynamic_lds, 1280));
}

inline hipDeviceProp_t properties() {
  hipDeviceProp_t p{};
  std::strcpy(p.name, "AMD Instinct MI355X");
  std::strcpy(p.gcnArchName, "gfx950:sramecc+:xnack-");
  p.major = 9;
  p.minor = 5;
  p.multiProcessorCount = kComputeUnits;
  p.warpSize = 64;
  p.clockRate = 2'400'000;
  p.memoryClockRate = 2'000'000;
  p.memoryBusWidth = 8192;
  p.totalGlobalMem = kMemoryBytes;
  p.l2CacheSize = 4 << 20;
  p.sharedMemPerBlock = p.sharedMemPerBlockOptin = kLdsBytes;
  p.sharedMemPerMultiprocessor = p.maxSharedMemoryPerMultiProcessor = kLdsBytes;
  p.regsPerBlock = p.regsPerMultiprocessor = 4 * 512 * 64;
  p.maxThreadsPerBlock = 1024;
  p.maxThreadsPerMultiProcessor = 2048;
  std::fill_n(p.maxThreadsDim, 3, 1024);
  std::fill_n(p.maxGridSize, 3, 65536);
  p.maxGridSize[0] = INT32_MAX;
  p.concurrentKernels = p.cooperativeLaunch = p.unifiedAddressing = p.canMapHostMemory = 1;
  p.managedMemory = p.concurrentManagedAccess = p.memoryPoolsSupported = p.isLargeBar = 1;
  p.totalConstMem = p.memPitch = INT32_MAX;
  p.arch = {.hasGlobalInt32Atomics = 1,
            .hasGlobalFloatAtomicExch = 1,
            .hasSharedInt32Atomics = 1,
            .hasSharedFloatAtomicExch = 1,
            .hasFloatAtomicAdd = 1,
            .hasGlobalInt64Atomics = 1,
            .hasSharedInt64Atomics = 1,
            .hasDoubles = 1,
            .hasWarpVote = 1,
            .hasWarpBallot = 1,
            .hasWarpShuffle = 1,
            .hasThreadFenceSystem = 1,
            .has3dGrid = 1};
  return p;
}

inline std::optional<int> attribute(hipDeviceAttribute_t which) {
  const hipDeviceProp_t p = properties();
#define ATTRIBUTE(name, value)   \
  case hipDeviceAttribute##name: \
    return value
  switch (which) {
    ATTRIBUTE(ComputeCapabilityMajor, p.major);
    ATTRIBUTE(ComputeCapabilityMinor, p.minor);
    ATTRIBUTE(MultiprocessorCount, p.multiProcessorCount);
    ATTRIBUTE(PhysicalMultiProcessorCount, p.multiProcessorCount);
    ATTRIBUTE(NumberOfXccs, 8);
    ATTRIBUTE(WarpSize, p.warpSize);
    ATTRIBUTE(ClockRate, p.clockRate);
    ATTRIBUTE(WallClockRate, 100'000);
    ATTRIBUTE(MemoryClockRate, p.memoryClockRate);
    ATTRIBUTE(MemoryBusWidth, p.memoryBusWidth);
    ATTRIBUTE(L2CacheSize, p.l2CacheSize);
    ATTRIBUTE(MaxSharedMemoryPerBlock, kLdsBytes);
    ATTRIBUTE(SharedMemPerBlockOptin, kLdsBytes);
    ATTRIBUTE(SharedMemPerMultiprocessor, kLdsBytes);
    ATTRIBUTE(MaxSharedMemoryPerMultiprocessor, kLdsBytes);
    ATTRIBUTE(MaxRegistersPerBlock, p.regsPerBlock);
    ATTRIBUTE(MaxRegistersPerMultiprocessor, p.regsPerMultiprocessor);
    ATTRIBUTE(MaxThreadsPerBlock, p.maxThreadsPerBlock);
    ATTRIBUTE(MaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor);
    ATTRIBUTE(MaxBlockDimX, p.maxThreadsDim[0]);
    ATTRIBUTE(MaxBlockDimY, p.maxThreadsDim[1]);
    ATTRIBUTE(MaxBlockDimZ, p.maxThreadsDim[2]);
    ATTRIBUTE(MaxGridDimX, p.maxGridSize[0]);
    ATTRIBUTE(MaxGridDimY, p.maxGridSize[1]);
    ATTRIBUTE(MaxGridDimZ, p.maxGridSize[2]);
    ATTRIBUTE(ConcurrentKernels, p.concurrentKernels);
    ATTRIBUTE(CooperativeLaunch, p.cooperativeLaunch);
    ATTRIBUTE(CooperativeMultiDeviceLaunch, p.cooperativeMultiDeviceLaunch);
    ATTRIBUTE(ManagedMemory, p.managedMemory);
    ATTRIBUTE(ConcurrentManagedAccess, p.concurrentManagedAccess);
    ATTRIBUTE(PageableMemoryAccess, p.pageableMemoryAccess);
    ATTRIBUTE(MemoryPoolsSupported, p.memoryPoolsSupported);
    ATTRIBUTE(CanMapHostMemory, p.canMapHostMemory);
    ATTRIBUTE(UnifiedAddressing, p.unifiedAddressing);
    ATTRIBUTE(Integrated, p.integrated);
    ATTRIBUTE(IsMultiGpuBoard, p.isMultiGpuBoard);
    ATTRIBUTE(ComputeMode, p.computeMode);
    ATTRIBUTE(TotalConstantMemory, p.totalConstMem);
    ATTRIBUTE(PciBusId, p.pciBusID);
    ATTRIBUTE(PciDeviceId, p.pciDeviceID);
    default:
      return std::nullopt;
  }
#undef ATTRIBUTE
}

}  // namespace mi355x
