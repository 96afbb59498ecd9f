// Allocations, fills, copies and __device__ variables.

#include "bridge.hpp"
#include "mi355x.hpp"

namespace {

hipError_t symbol_range(const void* symbol, size_t offset, size_t size, char*& address) {
  size_t available = 0;
  if (hipError_t status = python("module_variable", symbol, &address, &available)) return status;
  address += offset;
  return offset <= available && size <= available - offset ? hipSuccess
                                                           : noted(hipErrorInvalidValue);
}

template <class Copy>
hipError_t copy_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t rows,
                     Copy copy) {
  for (size_t row = 0; row < rows; ++row) {
    if (hipError_t status = copy((char*)to + row * to_pitch, (char*)from + row * from_pitch))
      return status;
  }
  return hipSuccess;
}

enum Kind { kDevice, kPinned, kManaged };

struct Allocation {
  uint64_t start, size, is_pinned, is_managed;
};

Allocation allocation_at(const void* address) {
  Allocation found{};
  python("memory_describe", address, &found);
  return found;
}

}  // namespace

extern "C" {

hipError_t hipMalloc(void** out, size_t size) {
  return python("memory_allocate", out, size, kDevice);
}
hipError_t hipExtMallocWithFlags(void** out, size_t size, unsigned) { return hipMalloc(out, size); }
hipError_t hipMallocPitch(void** out, size_t* pitch, size_t width, size_t height) {
  if (hipError_t status = answer(pitch, (width + 255) / 256 * 256)) return status;
  return hipMalloc(out, *pitch * height);
}
hipError_t hipMallocAsync(void** out, size_t size, hipStream_t queue) {
  return python("memory_allocate_on", out, size, queue);
}
hipError_t hipHostMalloc(void** out, size_t size, unsigned) {
  return python("memory_allocate", out, size, kPinned);
}
hipError_t hipHostAlloc(void** out, size_t size, unsigned) { return hipHostMalloc(out, size, 0); }
hipError_t hipMallocManaged(void** out, size_t size, unsigned) {
  return python("memory_allocate", out, size, kManaged);
}
hipError_t hipHostGetDevicePointer(void** out, void* host, unsigned) { return answer(out, host); }
hipError_t hipFreeAsync(void* block, hipStream_t queue) {
  return block ? python("memory_free_on", block, queue) : hipSuccess;
}
hipError_t hipFree(void* block) { return block ? python("memory_free", block) : hipSuccess; }
hipError_t hipHostFree(void* block) { return hipFree(block); }
hipError_t hipHostRegister(void* block, size_t size, unsigned) {
  return block && size ? python("memory_register", block, size) : noted(hipErrorInvalidValue);
}
hipError_t hipHostUnregister(void* block) { return python("memory_unregister", block); }
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* out, const void* address) {
  const Allocation found = allocation_at(address);
  if (!found.size) return answer(out, hipPointerAttribute_t{hipMemoryTypeUnregistered, -2});
  void* same = const_cast<void*>(address);
  if (found.is_managed)
    return answer(out, hipPointerAttribute_t{hipMemoryTypeManaged, 0, same, same, 1});
  return answer(out, found.is_pinned ? hipPointerAttribute_t{hipMemoryTypeHost, 0, same, same}
                                     : hipPointerAttribute_t{hipMemoryTypeDevice, 0, same});
}
hipError_t hipMemGetAddressRange(hipDeviceptr_t* start, size_t* size, hipDeviceptr_t address) {
  const Allocation found = allocation_at(address);
  if (start) *start = hipDeviceptr_t(found.start);
  if (size) *size = found.size;
  return found.size ? hipSuccess : noted(hipErrorNotFound);
}
// These say only where memory had best be kept.
hipError_t hipMemPrefetchAsync(const void*, size_t, int, hipStream_t) { return hipSuccess; }
hipError_t hipMemAdvise(const void*, size_t, hipMemoryAdvise, int) { return hipSuccess; }
hipError_t hipMemGetInfo(size_t* available, size_t* total) {
  if (available) *available = mi355x::kMemoryBytes;
  return answer(total, mi355x::kMemoryBytes);
}

#define FILL(name, Value, width)                                                   \
  hipError_t name##Async(void* to, Value value, size_t count, hipStream_t queue) { \
    return python("memory_fill", to, &value, width, count, queue);                 \
  }                                                                                \
  hipError_t name(void* to, Value value, size_t count) {                           \
    return python("memory_fill_now", to, &value, width, count);                    \
  }
FILL(hipMemset, int, 1)
FILL(hipMemsetD8, unsigned char, 1)
FILL(hipMemsetD16, unsigned short, 2)
FILL(hipMemsetD32, int, 4)

hipError_t hipMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                            hipStream_t queue) {
  return copy_rows(to, pitch, to, pitch, height, [&](void* row, const void*) {
    return hipMemsetAsync(row, value, width, queue);
  });
}
hipError_t hipMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return copy_rows(to, pitch, to, pitch, height,
                   [&](void* row, const void*) { return hipMemset(row, value, width); });
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t size, hipMemcpyKind,
                          hipStream_t queue) {
  return python("memory_copy", to, from, size, queue);
}
hipError_t hipMemcpyWithStream(void* to, const void* from, size_t size, hipMemcpyKind,
                               hipStream_t queue) {
  return python("memory_copy_now", to, from, size, queue);
}
hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
  return hipMemcpyWithStream(to, from, size, kind, {});
}
#define COPY(name, From)                                                        \
  hipError_t name##Async(void* to, From from, size_t size, hipStream_t queue) { \
    return python("memory_copy", to, from, size, queue);                        \
  }                                                                             \
  hipError_t name(void* to, From from, size_t size) {                           \
    return hipMemcpy(to, from, size, hipMemcpyDefault);                         \
  }
COPY(hipMemcpyHtoD, const void*)
COPY(hipMemcpyDtoH, void*)
COPY(hipMemcpyDtoD, void*)
hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                            size_t width, size_t height, hipMemcpyKind kind, hipStream_t queue) {
  return copy_rows(to, to_pitch, from, from_pitch, height, [&](void* row, const void* source) {
    return hipMemcpyAsync(row, source, width, kind, queue);
  });
}
hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                       size_t height, hipMemcpyKind kind) {
  return copy_rows(to, to_pitch, from, from_pitch, height, [&](void* row, const void* source) {
    return hipMemcpy(row, source, width, kind);
  });
}

// __device__ variables
hipError_t hipGetSymbolAddress(void** out, const void* symbol) {
  return python("module_variable", symbol, out, 0);
}
hipError_t hipGetSymbolSize(size_t* out, const void* symbol) {
  return python("module_variable", symbol, 0, out);
}
hipError_t hipMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size, size_t offset,
                                  hipMemcpyKind kind, hipStream_t queue) {
  char* to = nullptr;
  if (hipError_t status = symbol_range(symbol, offset, size, to)) return status;
  return hipMemcpyAsync(to, from, size, kind, queue);
}
hipError_t hipMemcpyFromSymbolAsync(void* to, const void* symbol, size_t size, size_t offset,
                                    hipMemcpyKind kind, hipStream_t queue) {
  char* from = nullptr;
  if (hipError_t status = symbol_range(symbol, offset, size, from)) return status;
  return hipMemcpyAsync(to, from, size, kind, queue);
}
hipError_t hipMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                             hipMemcpyKind kind) {
  char* to = nullptr;
  if (hipError_t status = symbol_range(symbol, offset, size, to)) return status;
  return hipMemcpy(to, from, size, kind);
}
hipError_t hipMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset,
                               hipMemcpyKind kind) {
  char* from = nullptr;
  if (hipError_t status = symbol_range(symbol, offset, size, from)) return status;
  return hipMemcpy(to, from, size, kind);
}

}  // extern "C"
