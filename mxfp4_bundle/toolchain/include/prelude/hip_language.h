// Takes the place of clang's HIP wrapper headers, which the ziglang wheel leaves out.
#pragma once

#define __CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__ 1

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))

#include <hip/hip_version.h>

typedef __SIZE_TYPE__ __hip_size_t;

extern "C" {
__device__ unsigned long long __ockl_dm_alloc(unsigned long long size);
__device__ void __ockl_dm_dealloc(unsigned long long address);
__attribute__((weak)) inline __device__ void* malloc(__hip_size_t size) {
  return (void*)__ockl_dm_alloc(size);
}
__attribute__((weak)) inline __device__ void free(void* block) {
  __ockl_dm_dealloc((unsigned long long)block);
}
__attribute__((weak, noreturn)) inline __device__ void __cxa_pure_virtual() { __builtin_trap(); }
}

#include <stdlib.h>
#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <new>

#if __has_include(<device_library.h>)  // see headers.py
#include <device_library.h>
#endif

#include "device_math.h"

#ifndef __CLANG_CUDA_WRAPPERS_NEW  // the <new> that clang substitutes when it finds ROCm
__device__ inline void* operator new(__hip_size_t, void* place) noexcept { return place; }
__device__ inline void* operator new[](__hip_size_t, void* place) noexcept { return place; }
__device__ inline void operator delete(void*, void*) noexcept {}
__device__ inline void operator delete[](void*, void*) noexcept {}
__device__ inline void* operator new(__hip_size_t size) { return malloc(size); }
__device__ inline void* operator new[](__hip_size_t size) { return malloc(size); }
__device__ inline void operator delete(void* block) noexcept { free(block); }
__device__ inline void operator delete[](void* block) noexcept { free(block); }
__device__ inline void operator delete(void* block, __hip_size_t) noexcept { free(block); }
__device__ inline void operator delete[](void* block, __hip_size_t) noexcept { free(block); }
#endif
