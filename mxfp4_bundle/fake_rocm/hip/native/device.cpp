// The device, errors and hiprtc.

#include <hip/hiprtc.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <utility>

#include "bridge.hpp"
#include "mi355x.hpp"

namespace {

hipError_t check_device(int device) { return device ? noted(hipErrorInvalidDevice) : hipSuccess; }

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
           ERROR_TEXT(hipErrorNoDevice, "no ROCm-capable device is detected"),
           ERROR_TEXT(hipErrorHostMemoryNotRegistered,
                      "pointer does not correspond to a registered memory region"),
           ERROR_TEXT(hipErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch"),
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

// The device
hipError_t hipInit(unsigned) { return hipSuccess; }
hipError_t hipDeviceSynchronize() { return python("order_synchronize"); }
hipError_t hipGetDeviceCount(int* out) { return answer(out, 1); }
hipError_t hipGetDevice(int* out) { return answer(out, 0); }
hipError_t hipSetDevice(int device) { return check_device(device); }
hipError_t hipDeviceGet(hipDevice_t* out, int device) {
  return answer(out, 0), check_device(device);
}
hipError_t hipDeviceReset() { return python("memory_reset"); }
hipError_t hipSetDeviceFlags(unsigned) { return hipSuccess; }
hipError_t hipDeviceSetLimit(hipLimit_t, size_t) { return hipSuccess; }
hipError_t hipDeviceCanAccessPeer(int* out, int device, int peer) {
  return answer(out, 0), check_device(device | peer);
}
hipError_t hipDeviceGetName(char* out, int size, hipDevice_t device) {
  if (!out || size <= 0) return noted(hipErrorInvalidValue);
  return std::snprintf(out, size, "%s", mi355x::properties().name), check_device(device);
}
hipError_t hipDeviceTotalMem(size_t* out, hipDevice_t device) {
  return answer(out, mi355x::kMemoryBytes), check_device(device);
}
hipError_t hipDeviceSetSharedMemConfig(hipSharedMemConfig) { return hipSuccess; }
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

}  // extern "C"
