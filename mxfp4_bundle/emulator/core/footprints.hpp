// Which bytes of each allocation a launch used, so that launches on two streams can be compared.
#pragma once

#include "machine/observer.hpp"

namespace gfx950 {

struct Footprint {
  Zeroed<u8> uses;  // for each byte, a bit for each Access::Kind
  u64 first = ~u64{0}, end = 0;
};
using Footprints = std::map<u64, Footprint>;  // by the allocation's address

class FootprintRecorder : public Observer {
 public:
  explicit FootprintRecorder(Footprints& footprints) : footprints_(footprints) {}

  void access(Wave&, const Instruction&, const Access& access) override {
    const Region& region = *access.region;
    if (region.space != Space::kGlobal || region.is_shared_with_host) return;
    Footprint& footprint = footprints_[region.address()];
    if (!footprint.uses) footprint.uses = zeroed<u8>(region.size);
    for_lanes(access.lanes, [&](int lane) {
      const u64 first = access.offset[lane], end = first + access.bytes;
      for (u64 at = first; at < end; ++at) footprint.uses[at] |= 1 << access.kind;
      footprint.first = std::min(footprint.first, first);
      footprint.end = std::max(footprint.end, end);
    });
  }

 private:
  Footprints& footprints_;
};

}  // namespace gfx950
