// Notices that a wave is going round a loop which reads the same values from the same words.
#pragma once

#include "memory.hpp"

namespace gfx950 {

// Brent's way to find a cycle: each read is compared with one that is renewed ever more rarely.
class Polling {
 public:
  void reset() {
    anchor_ = reads_ = 0;
    patience_ = 1;
  }

  // True once a whole turn has changed nothing.
  bool repeats(u32 instruction, const Access& access) {
    if (!reads_) watched_.clear();
    u64 key = instruction + 1;
    for_lanes(access.lanes, [&](int lane) {
      for (int at = 0; at < access.bytes; at += 4) {
        Word word{access.region->data + access.offset[lane] + at, 0, std::min(access.bytes, 4)};
        if (!watched_.empty() && watched_.back().place == word.place && lane != first(access))
          continue;
        std::memcpy(&word.value, word.place, word.bytes);
        watched_.push_back(word);
        key = (key ^ reinterpret_cast<u64>(word.place) ^ u64{word.value} << 32) * kOdd;
        key ^= key >> 29;
      }
    });
    if (key == anchor_) return reads_ = 0, true;
    if (++reads_ == patience_) {
      anchor_ = key;
      reads_ = 0;
      patience_ = std::min(2 * patience_, kLongestTurn);
    }
    return false;
  }

  // Whether any word of that turn has changed since.
  bool has_news() const {
    return std::ranges::any_of(watched_, [](const Word& word) {
      return std::memcmp(word.place, &word.value, word.bytes) != 0;
    });
  }

 private:
  static constexpr u32 kLongestTurn = 1021;  // a prime, so that no read is always passed over
  static constexpr u64 kOdd = 0x9E3779B97F4A7C15;

  struct Word {
    const u8* place;
    u32 value;
    int bytes;
  };

  static int first(const Access& access) { return std::countr_zero(access.lanes); }

  u64 anchor_;
  u32 reads_, patience_;
  std::vector<Word> watched_;
};

}  // namespace gfx950
