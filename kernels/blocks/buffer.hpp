// Global memory through a buffer descriptor. Past its end, loads give 0 and stores are dropped,
// so ragged tiles need no branches.
#pragma once

#include "blocks/basics.hpp"

namespace mxfp4 {

// An offset past the end of every buffer, for lanes that have nothing to load or store.
constexpr u32 kNowhere = 0x80000000;

// The cache modifiers. With sc1 (kDevice) or sc0 sc1 (kSystem), a store writes through the XCD's L2
// and a load skips the CU's L1. With nt, the caches give the line up early.
enum Scope { kCached = 0, kNonTemporal = 2, kDevice = 16, kSystem = 17 };

template <int Bytes>
using Bits = std::conditional_t<
    Bytes == 1, uint8_t,
    std::conditional_t<
        Bytes == 2, uint16_t,
        std::conditional_t<Bytes == 4, u32, std::conditional_t<Bytes == 8, Words2, Words4>>>>;

struct Buffer {
  __amdgpu_buffer_rsrc_t resource;

  MXFP4_WRAPPER Buffer(const void* base, u32 bytes)
      : resource(__builtin_amdgcn_make_buffer_rsrc(const_cast<void*>(base), 0, bytes, kRawDwords)) {
  }

  // `wave_offset` is added by the hardware, and costs no vector instruction.
  template <class T, Scope S = kCached>
  MXFP4_WRAPPER T load(u32 offset, u32 wave_offset = 0) const {
    static_assert(16 % sizeof(T) == 0, "a load takes 1, 2, 4, 8 or 16 bytes");
    Bits<sizeof(T)> bits;
    if constexpr (sizeof(T) == 1)
      bits = __builtin_amdgcn_raw_buffer_load_b8(resource, offset, wave_offset, S);
    else if constexpr (sizeof(T) == 2)
      bits = __builtin_amdgcn_raw_buffer_load_b16(resource, offset, wave_offset, S);
    else if constexpr (sizeof(T) == 4)
      bits = __builtin_amdgcn_raw_buffer_load_b32(resource, offset, wave_offset, S);
    else if constexpr (sizeof(T) == 8)
      bits = __builtin_amdgcn_raw_buffer_load_b64(resource, offset, wave_offset, S);
    else
      bits = __builtin_amdgcn_raw_buffer_load_b128(resource, offset, wave_offset, S);
    return __builtin_bit_cast(T, bits);
  }

  // Lane l's 16 bytes land at `to[l]`, which must be the same in every lane. It is assembly because
  // the compiler would wait for all such loads before any read of LDS. So the wait is the caller's.
  MXFP4_WRAPPER void load_to_lds(Words4* to, u32 offset, u32 wave_offset) const {
    asm volatile(
        "s_nop 3\n s_mov_b32 m0, %0\n s_nop 0\n buffer_load_dwordx4 %1, %2, %3 offen lds" ::"s"(
            (InLds<Words4>*)to),
        "v"(offset), "s"(resource), "s"(wave_offset)
        : "memory");
  }

  template <Scope S = kCached, class T>
  MXFP4_WRAPPER void store(u32 offset, T value) const {
    static_assert(16 % sizeof(T) == 0, "a store takes 1, 2, 4, 8 or 16 bytes");
    const auto bits = __builtin_bit_cast(Bits<sizeof(T)>, value);
    if constexpr (sizeof(T) == 1)
      __builtin_amdgcn_raw_buffer_store_b8(bits, resource, offset, 0, S);
    else if constexpr (sizeof(T) == 2)
      __builtin_amdgcn_raw_buffer_store_b16(bits, resource, offset, 0, S);
    else if constexpr (sizeof(T) == 4)
      __builtin_amdgcn_raw_buffer_store_b32(bits, resource, offset, 0, S);
    else if constexpr (sizeof(T) == 8)
      __builtin_amdgcn_raw_buffer_store_b64(bits, resource, offset, 0, S);
    else
      __builtin_amdgcn_raw_buffer_store_b128(bits, resource, offset, 0, S);
  }

 private:
  static constexpr int kRawDwords = 0x20000;  // the descriptor's last word
};

}  // namespace mxfp4
