// What every HIP file sees before its first line.
#pragma once

// Clang's own wrapper goes with a real ROCm's headers.
#if __has_include(<hip/hip_fp6.h>) && __has_include(<__clang_hip_runtime_wrapper.h>)
#include <__clang_hip_runtime_wrapper.h>
#else
#include "hip_language.h"
#endif

// ROCm 7's clang has this builtin. LLVM 20 has only the intrinsic behind it.
#if !__has_builtin(__builtin_amdgcn_raw_ptr_buffer_load_lds)
namespace __mxb {
// The builtin takes a pointer into any address space, but not an array. The intrinsic is passed
// this struct's one member.
struct LdsPointer {
  __attribute__((address_space(3))) void* address;
  __device__ LdsPointer(decltype(address) lds) : address(lds) {}
  template <class T>
  __device__ LdsPointer(T* const& any) : address((decltype(address))any) {}
};
}  // namespace __mxb
__device__ void __builtin_amdgcn_raw_ptr_buffer_load_lds(
    __amdgpu_buffer_rsrc_t buffer, __mxb::LdsPointer lds, unsigned size, int lane_offset,
    int scalar_offset, int offset, int policy) __asm("llvm.amdgcn.raw.ptr.buffer.load.lds");
#endif

// LLVM 20 checks this builtin's size against the host's features too, and refuses gfx950's 12
// and 16.
#if __clang_major__ == 20 && !defined(__HIP_DEVICE_COMPILE__)
#define __builtin_amdgcn_global_load_lds(...) ((void)0)
#endif
