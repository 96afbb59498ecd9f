// Vector types, compile-time loops and a wave's place in its workgroup.
#pragma once

#include "blocks/problem.hpp"

// For one-line wrappers. Without debug information, findings and profiles name the caller's line.
#define MXFP4_WRAPPER __device__ inline __attribute__((always_inline, flatten, nodebug))
#define MXFP4_BLOCK __device__ inline __attribute__((always_inline, flatten))

namespace mxfp4 {

using u32 = uint32_t;

template <class T, int Count>
using Vector = T __attribute__((ext_vector_type(Count)));
using Words2 = Vector<u32, 2>;
using Words4 = Vector<u32, 4>;
using Floats4 = Vector<float, 4>;

template <class T>
using InLds = T __attribute__((address_space(3)));

constexpr u32 kLanes = 64;
constexpr u32 kBlock = 32;  // values of K that share a scale

constexpr u32 ceil_div(u32 a, u32 b) { return (a + b - 1) / b; }
constexpr u32 smaller(u32 a, u32 b) { return a < b ? a : b; }
constexpr u32 round_up(u32 a, u32 b) { return ceil_div(a, b) * b; }

template <int First, class Body, int... I>
MXFP4_WRAPPER void call_each(Body& body, std::integer_sequence<int, I...>) {
  ((void)body(std::integral_constant<int, First + I>{}), ...);
}

// Calls `body` with First to Count - 1, each as a constant expression. A fold compiles much faster
// than recursion would.
template <int Count, int First = 0, class Body>
MXFP4_WRAPPER void unroll(Body&& body) {
  call_each<First>(body, std::make_integer_sequence<int, (Count > First ? Count - First : 0)>{});
}

MXFP4_WRAPPER u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
MXFP4_WRAPPER u32 lane_id() { return thread_id() % kLanes; }

// In a scalar register, so that what is derived from it stays off the vector unit.
template <int Waves>
MXFP4_WRAPPER u32 wave_id() {
  const u32 wave = Waves == 1 ? 0 : __builtin_amdgcn_readfirstlane(thread_id()) / kLanes;
  __builtin_assume(wave < Waves);
  return wave;
}

template <class Dims>
MXFP4_WRAPPER u32 rows_of(const Problem& problem) {
  return Dims::kRuntimeRows ? problem.m : Dims::M;
}

// Orders LDS only, so that global loads stay in flight across it.
MXFP4_WRAPPER void lds_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

// For LDS that only this wave uses, whose accesses keep their order anyway.
MXFP4_WRAPPER void wave_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront", "local");
  __builtin_amdgcn_wave_barrier();
}

// The compiler moves no instruction across this, so loads issued before it stay early.
MXFP4_WRAPPER void pin_schedule() { __builtin_amdgcn_sched_barrier(0); }

// The compiler would put arithmetic off until its first use, which is often after a long wait.
template <class Value>
MXFP4_WRAPPER void compute_now(Value& value) {
  asm volatile("" : "+v"(value));
}

}  // namespace mxfp4
