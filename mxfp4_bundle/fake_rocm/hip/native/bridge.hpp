// The one door from the stand-in HIP runtime into Python (runtime.py).
#pragma once

#include <hip/hip_runtime_api.h>

#include <cfenv>
#include <cstdint>

using Handler = int (*)(const char* method, const uint64_t* arguments, int count);

// Python's side, or null if there is none: outside `run`, or once Python has ended.
Handler python_side();

inline thread_local int calls_under_way = 0;
inline thread_local hipError_t last_error = hipSuccess;

// Keeps a failure for hipGetLastError.
inline hipError_t noted(hipError_t status) {
  if (status != hipSuccess) last_error = status;
  return status;
}

// Calls a method of the Python side with integers and pointers. Without that there is no device.
template <class... Words>
hipError_t python(const char* method, Words... words) {
  const uint64_t arguments[] = {(uint64_t)words..., 0};
  // The emulator must not inherit the program's rounding, or the flushing that -ffast-math sets.
  std::fenv_t programs;
  std::fegetenv(&programs);
  std::fesetenv(FE_DFL_ENV);
  ++calls_under_way;
  const Handler handler = python_side();
  const int status = handler ? handler(method, arguments, sizeof...(words)) : hipErrorNoDevice;
  --calls_under_way;
  std::fesetenv(&programs);
  return noted(hipError_t(status));
}

template <class T, class Value>
hipError_t answer(T* out, Value value) {
  if (!out) return noted(hipErrorInvalidValue);
  *out = T(value);
  return hipSuccess;
}
