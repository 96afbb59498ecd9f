// Which bytes of global memory a launch used and how, so that it can be compared with other work.
#pragma once

#include <functional>
#include <mutex>

#include "machine/observer.hpp"

namespace gfx950 {

class Footprints {
 public:
  // Python mirrors these. Updates commute with each other. A signal is a write for the host to see.
  enum Use { kRead, kWritten, kUpdated, kSignalled, kUses };

  void add(Use use, u64 first, u64 end);
  // Other threads may be doing the same.
  void absorb(const Footprints& other);
  void clear() { pages_ = {}, recent_ = {}; }

  // `edges` has the start and the end of each run of bytes, as offsets into the region.
  using Visit = std::function<void(const Region&, Use, const std::vector<u64>& edges)>;
  void for_each(GlobalMemory& memory, const Visit& visit) const;

 private:
  static constexpr u64 kPageBytes = 4096;
  using Page = std::array<u64, kPageBytes / 64>;  // a bit for each byte

  std::array<std::map<u64, Page>, kUses> pages_;  // by address / kPageBytes
  struct Recent {
    u64 key = ~u64{0};
    Page* page;
  };
  std::array<Recent, 256> recent_;
  std::mutex absorbing_;
};

// It adds to `footprints` when it is destroyed.
std::unique_ptr<Observer> record_footprints(Footprints& footprints);

}  // namespace gfx950
