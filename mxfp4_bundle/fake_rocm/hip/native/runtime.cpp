// HIP's runtime API. Whatever touches device memory or code, or orders work, goes to Python.

#include <hip/hiprtc.h>

#include <algorithm>
#include <bit>
#include <cstring>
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

hipError_t launch(const void* function, const Configuration& c, void** parameters, void** extra) {
  return python("launch", function, c.grid.x, c.grid.y, c.grid.z, c.block.x, c.block.y, c.block.z,
                c.shared_bytes, c.queue, parameters, extra);
}

hipError_t describe(const void* function, mi355x::Resources& resources) {
  return python("describe", function, &resources);
}

hipError_t occupancy(int* blocks, const void* function, int threads, size_t shared_bytes) {
  mi355x::Resources resources{};
  if (threads <= 0) return noted(hipErrorInvalidValue);
  if (hipError_t status = describe(function, resources)) return status;
  return answer(blocks, mi355x::resident_blocks(resources, threads, shared_bytes));
}

hipError_t symbol_range(const void* symbol, size_t offset, size_t size, char*& address) {
  size_t available = 0;
  if (hipError_t status = python("variable", symbol, &address, &available)) return status;
  address += offset;
  return offset <= available && size <= available - offset ? hipSuccess
                                                           : noted(hipErrorInvalidValue);
}

hipError_t check_device(int device) { return device ? noted(hipErrorInvalidDevice) : hipSuccess; }

template <class Copy>
hipError_t copy_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t rows,
                     Copy copy) {
  for (size_t row = 0; row < rows; ++row) {
    if (hipError_t status = copy((char*)to + row * to_pitch, (char*)from + row * from_pitch))
      return status;
  }
  return hipSuccess;
}

struct ErrorText {
  hipError_t code;
  const char *name, *text;
};
#define ERROR_TEXT(code, text) \
  ErrorText { code, #code, text }
ErrorText error_text(hipError_t code) {
  for (ErrorText known : {
           ERROR_TEXT(hipSuccess, "no error"),
           ERROR_TEXT(hipErrorInvalidValue, "invalid argument"),
           ERROR_TEXT(hipErrorOutOfMemory, "out of memory"),
           ERROR_TEXT(hipErrorInvalidConfiguration, "invalid configuration argument"),
           ERROR_TEXT(hipErrorInvalidSymbol, "invalid device symbol"),
           ERROR_TEXT(hipErrorInvalidDeviceFunction, "invalid device function"),
           ERROR_TEXT(hipErrorInvalidDevice, "invalid device ordinal"),
           ERROR_TEXT(hipErrorInvalidImage, "device kernel image is invalid"),
           ERROR_TEXT(hipErrorNoBinaryForGpu, "no kernel image is available for the device"),
           ERROR_TEXT(hipErrorFileNotFound, "file not found"),
           ERROR_TEXT(hipErrorInvalidHandle, "invalid resource handle"),
           ERROR_TEXT(hipErrorNotFound, "named symbol not found"),
           ERROR_TEXT(hipErrorLaunchFailure, "unspecified launch failure"),
           ERROR_TEXT(hipErrorNotSupported, "operation not supported"),
           ERROR_TEXT(hipErrorIllegalState,
                      "the operation cannot be performed in the present state"),
           ERROR_TEXT(hipErrorStreamCaptureUnsupported,
                      "operation not permitted when stream is capturing"),
           ERROR_TEXT(hipErrorStreamCaptureInvalidated,
                      "operation failed due to a previous error during capture"),
           ERROR_TEXT(hipErrorStreamCaptureUnmatched,
                      "the capture was not initiated in this stream"),
           ERROR_TEXT(hipErrorStreamCaptureUnjoined, "capturing stream has unjoined work"),
           ERROR_TEXT(
               hipErrorStreamCaptureImplicit,
               "operation would make the legacy stream depend on a capturing blocking stream"),
           ERROR_TEXT(hipErrorCapturedEvent,
                      "operation not permitted on an event last recorded in a capturing stream"),
           ERROR_TEXT(hipErrorStreamCaptureWrongThread, "the capture was begun in another thread"),
       })
    if (known.code == code) return known;
  return ERROR_TEXT(hipErrorUnknown, "unknown error");
}

}  // namespace

extern "C" {

void mxfp4_attach(Handler python_side) {
  // Python detaches before it exits, so only an exit from C++ gets through.
  if ((handler = python_side)) std::atexit([] { python("exiting"); });
}
int mxfp4_unmodelled(const char* name) { return python("unmodelled", name); }

// What clang's host code calls.
void* __hipRegisterFatBinary(void** wrapper) {
  void* module = nullptr;
  python("register_binary", &module, wrapper[1]);
  return module;
}
void __hipUnregisterFatBinary(void*) {}
void __hipRegisterFunction(void* module, void* stub, char*, const char* name, unsigned, void*,
                           void*, void*, void*, int*) {
  python("register_name", module, stub, name);
}
void __hipRegisterVar(void* module, void* shadow, char*, const char* name, int, size_t, int, int) {
  python("register_name", module, shadow, name);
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

// Host code that rounds to __bf16 calls these, and libgcc before 13 lacks them.
__bf16 __truncsfbf2(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
  return std::bit_cast<__bf16>(uint16_t(rounded >> 16));
}
__bf16 __truncdfbf2(double value) {
  // Rounding to odd first keeps the second rounding exact.
  const float near = float(value);
  uint32_t bits = std::bit_cast<uint32_t>(near);
  if (near != value && value == value)
    bits = (bits - (__builtin_fabs(near) > __builtin_fabs(value))) | 1;
  return __truncsfbf2(std::bit_cast<float>(bits));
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
  return hipLaunchKernel(f, grid, block, parameters, shared, queue);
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
  return python("load_file", out, path);
}
hipError_t hipModuleLoadData(hipModule_t* out, const void* image) {
  return python("load_data", out, image);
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
  return python("module_variable", module, name, out, size);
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

// Memory
hipError_t hipMalloc(void** out, size_t size) {
  return python("memory_allocate", out, size, false);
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
  return python("memory_allocate", out, size, true);
}
hipError_t hipHostAlloc(void** out, size_t size, unsigned) { return hipHostMalloc(out, size, 0); }
hipError_t hipMallocManaged(void** out, size_t size, unsigned) {
  return hipHostMalloc(out, size, 0);
}
hipError_t hipHostGetDevicePointer(void** out, void* host, unsigned) { return answer(out, host); }
hipError_t hipFreeAsync(void* block, hipStream_t queue) {
  return block ? python("memory_free_on", block, queue) : hipSuccess;
}
hipError_t hipFree(void* block) { return block ? python("memory_free", block) : hipSuccess; }
hipError_t hipHostFree(void* block) { return hipFree(block); }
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
  return python("variable", symbol, out, 0);
}
hipError_t hipGetSymbolSize(size_t* out, const void* symbol) {
  return python("variable", symbol, 0, out);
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

// Streams, events and graphs. A query that succeeds tells the host as much as a wait does.
hipError_t hipStreamCreateWithFlags(hipStream_t* out, unsigned flags) {
  return out ? python("order_create_stream", out, flags) : noted(hipErrorInvalidValue);
}
hipError_t hipStreamCreate(hipStream_t* out) { return hipStreamCreateWithFlags(out, 0); }
hipError_t hipStreamCreateWithPriority(hipStream_t* out, unsigned flags, int) {
  return hipStreamCreateWithFlags(out, flags);
}
hipError_t hipStreamDestroy(hipStream_t) { return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t queue) { return python("order_synchronize", queue); }
hipError_t hipStreamQuery(hipStream_t queue) { return hipStreamSynchronize(queue); }
hipError_t hipStreamWaitEvent(hipStream_t queue, hipEvent_t event, unsigned) {
  return python("order_wait", queue, event);
}
hipError_t hipLaunchHostFunc(hipStream_t queue, hipHostFn_t function, void* argument) {
  return python("order_call_on_host", queue, function, argument);
}
hipError_t hipEventCreateWithFlags(hipEvent_t* out, unsigned flags) {
  return out ? python("order_create_event", out, flags) : noted(hipErrorInvalidValue);
}
hipError_t hipEventCreate(hipEvent_t* out) { return hipEventCreateWithFlags(out, 0); }
hipError_t hipEventDestroy(hipEvent_t event) { return python("order_destroy", event); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t queue) {
  return python("order_record", event, queue);
}
hipError_t hipEventSynchronize(hipEvent_t event) {
  return python("order_synchronize_event", event);
}
hipError_t hipEventQuery(hipEvent_t event) { return hipEventSynchronize(event); }
hipError_t hipEventElapsedTime(float* out, hipEvent_t start, hipEvent_t stop) {
  return out ? python("order_elapsed", out, start, stop) : noted(hipErrorInvalidValue);
}
hipError_t hipStreamIsCapturing(hipStream_t queue, hipStreamCaptureStatus* out) {
  return out ? python("order_is_capturing", queue, out) : noted(hipErrorInvalidValue);
}
hipError_t hipStreamBeginCapture(hipStream_t queue, hipStreamCaptureMode mode) {
  return python("order_begin_capture", queue, mode);
}
hipError_t hipStreamEndCapture(hipStream_t queue, hipGraph_t* out) {
  return python("order_end_capture", queue, out);
}
hipError_t hipGraphInstantiate(hipGraphExec_t* out, hipGraph_t graph, hipGraphNode_t*, char*,
                               size_t) {
  return python("order_instantiate", out, graph);
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* out, hipGraph_t graph, unsigned long long) {
  return python("order_instantiate", out, graph);
}
hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t queue) {
  return python("order_replay", graph, queue);
}
hipError_t hipGraphDestroy(hipGraph_t graph) { return python("order_destroy", graph); }
hipError_t hipGraphExecDestroy(hipGraphExec_t graph) { return python("order_destroy", graph); }

// The device
hipError_t hipInit(unsigned) { return hipSuccess; }
hipError_t hipDeviceSynchronize() { return python("order_synchronize"); }
hipError_t hipGetDeviceCount(int* out) { return answer(out, 1); }
hipError_t hipGetDevice(int* out) { return answer(out, 0); }
hipError_t hipSetDevice(int device) { return check_device(device); }
hipError_t hipDeviceGet(hipDevice_t* out, int device) {
  return answer(out, 0), check_device(device);
}
hipError_t hipDeviceSetCacheConfig(hipFuncCache_t) { return hipSuccess; }
hipError_t hipRuntimeGetVersion(int* out) { return answer(out, HIP_VERSION); }
hipError_t hipDriverGetVersion(int* out) { return answer(out, HIP_VERSION); }
hipError_t hipGetDeviceProperties(hipDeviceProp_t* out, int device) {
  if (hipError_t status = check_device(device)) return status;
  return answer(out, mi355x::properties());
}
hipError_t hipDeviceGetAttribute(int* out, hipDeviceAttribute_t attribute, int device) {
  if (hipError_t status = check_device(device)) return status;
  if (auto value = mi355x::attribute(attribute)) return answer(out, *value);
  return python("unmodelled", "this attribute of hipDeviceGetAttribute");
}

// Errors
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipExtGetLastError() { return hipGetLastError(); }
hipError_t hipPeekAtLastError() { return last_error; }
const char* hipGetErrorName(hipError_t code) { return error_text(code).name; }
const char* hipGetErrorString(hipError_t code) { return error_text(code).text; }

// hiprtc has codes of its own, which hipGetLastError does not see.
#define RTC(...)                          \
  const hipError_t kept = last_error;     \
  const int result = python(__VA_ARGS__); \
  last_error = kept;                      \
  return hiprtcResult(std::min<int>(result, HIPRTC_ERROR_INTERNAL_ERROR))
hiprtcResult hiprtcCreateProgram(hiprtcProgram* out, const char* source, const char* name,
                                 int count, const char* const* headers,
                                 const char* const* header_names) {
  RTC("rtc_create", out, source, name, count, headers, header_names);
}
hiprtcResult hiprtcCompileProgram(hiprtcProgram p, int count, const char* const* options) {
  RTC("rtc_compile", p, count, options);
}
hiprtcResult hiprtcAddNameExpression(hiprtcProgram p, const char* expression) {
  RTC("rtc_add_name", p, expression);
}
hiprtcResult hiprtcGetLoweredName(hiprtcProgram p, const char* expression, const char** out) {
  RTC("rtc_lowered_name", p, expression, out);
}
hiprtcResult hiprtcGetCodeSize(hiprtcProgram p, size_t* out) { RTC("rtc_code", p, 0, out); }
hiprtcResult hiprtcGetCode(hiprtcProgram p, char* out) { RTC("rtc_code", p, out, 0); }
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram p, size_t* out) { RTC("rtc_log", p, 0, out); }
hiprtcResult hiprtcGetProgramLog(hiprtcProgram p, char* out) { RTC("rtc_log", p, out, 0); }
hiprtcResult hiprtcDestroyProgram(hiprtcProgram*) { return HIPRTC_SUCCESS; }
hiprtcResult hiprtcVersion(int* major, int* minor) {
  return *major = 9, *minor = 0, HIPRTC_SUCCESS;
}
const char* hiprtcGetErrorString(hiprtcResult result) {
  if (result == HIPRTC_SUCCESS) return "HIPRTC_SUCCESS";
  return result == HIPRTC_ERROR_COMPILATION ? "HIPRTC_ERROR_COMPILATION" : "HIPRTC_ERROR";
}

}  // extern "C"
