// Memory regions, and one instruction's access to one of them.
#pragma once

#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

#include "registers.hpp"

namespace gfx950 {

enum class Space : u8 { kGlobal, kLds, kScratch };

// Flat addresses with these high words reach LDS and scratch.
constexpr u64 kLdsAperture = u64{0x10000} << 32;
constexpr u64 kScratchAperture = u64{0x20000} << 32;

// An array of zeros whose pages cost nothing until they are used.
struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
template <class T>
using Zeroed = std::unique_ptr<T[], Free>;

template <class T>
Zeroed<T> zeroed(u64 count) {
  Zeroed<T> array(static_cast<T*>(std::calloc(count, sizeof(T))));
  if (!array) throw std::bad_alloc();
  return array;
}

// An allocation, a workgroup's LDS or a wave's scratch. A global address is the host's.
struct Region {
  Space space = Space::kGlobal;
  std::string name;
  u8* data = nullptr;
  u64 size = 0;
  u8* undefined =
      nullptr;  // a set bit for each bit of data that holds undefined data; null if none can
  bool is_input = false;
  bool is_freed = false;
  bool is_shared_with_host = false;
  std::vector<u32>
      origins;  // for each dword, where stored undefined data came from; empty until needed

  u64 address() const { return reinterpret_cast<u64>(data); }
};

// A region with storage of its own.
struct OwnedRegion : Region {
  void reset(u64 bytes, u8 fill_byte) {
    const u64 padded = (bytes + 3) & ~u64{3};
    storage.assign(padded, fill_byte);
    storage.resize(2 * padded, 0xFF);
    data = storage.data();
    undefined = data + padded;
    size = bytes;
    origins.clear();
  }
  std::vector<u8> storage;
};

class GlobalMemory {
 public:
  void add(Region region) { regions_[region.address()] = std::move(region); }
  // Its address stays known until `remove`, so that a use after the free can be named.
  void free(u64 address) { regions_.at(address).is_freed = true; }
  void remove(u64 address) { regions_.erase(address); }
  void forget_origins() {
    for (auto& [start, region] : regions_) region.origins = {};
  }

  Region* containing(u64 address) {
    auto after = regions_.upper_bound(address);
    if (after == regions_.begin()) return nullptr;
    Region& region = std::prev(after)->second;
    return address - region.address() < region.size && !region.is_freed ? &region : nullptr;
  }

  // The region that a stray address was most likely meant for.
  const Region* nearest(u64 address) const {
    const Region* best = nullptr;
    u64 best_distance = u64{1} << 27;  // allocations lie further apart than twice this
    for (const auto& [start, region] : regions_) {
      const u64 end = start + region.size;
      const u64 distance = address < start ? start - address : address - std::min(address, end);
      if (distance < best_distance) best = &region, best_distance = distance;
    }
    return best;
  }

 private:
  std::map<u64, Region> regions_;
};

struct Access {
  enum Kind : u8 { kLoad, kStore, kAtomic };

  Kind kind;
  int bytes;      // for each lane, at most 16
  int reg;        // the first register that a load fills or a store drains
  int shift = 0;  // of a narrow store's bits within that register
  u64 lanes = 0;
  Region* region = nullptr;
  u64 offset[kLanes];

  int words() const { return (bytes + 3) / 4; }

  // Both take the bytes and registers to use, so that shadows move exactly as data does.
  void gather(const u8* memory, Registers& to) const;
  void scatter(const Registers& from, u8* memory) const;

  // Whether storing from these registers would leave this lane's bytes as they are.
  bool stores_same_value(const Registers& from, int lane, int word) const {
    const u32 value = from.v(reg + word)[lane] >> shift;
    return !std::memcmp(region->data + offset[lane] + 4 * word, &value, std::min(bytes, 4));
  }
};

// Calls `visit(lane, word, dword, bytes)` for each aligned dword that an access touches: `word`
// counts within the lane's data, and `bytes` has a bit for each byte touched.
template <class F>
inline void for_dwords(const Access& access, F visit) {
  const int words = access.words();
  for_lanes(access.lanes, [&](int lane) {
    u32 bytes = bits(~0u, 0, access.bytes) << access.offset[lane] % 4;
    for (int i = 0; bytes; ++i, bytes >>= 4) {
      visit(lane, std::min(i, words - 1), access.offset[lane] / 4 + i, bytes & 15);
    }
  });
}

}  // namespace gfx950
