#include "footprints.hpp"

#include "machine/launch.hpp"

namespace gfx950 {
namespace {

Footprints::Use use_of(const Program& program, const Instruction& in) {
  if (in.has(kLoad)) {
    const bool starts_a_swap = program.swaps() && program.use_of(in).guesses;
    return starts_a_swap ? Footprints::kUpdated : Footprints::kRead;
  }
  if (in.has(kStore)) return in.has(kCoherent) ? Footprints::kSignalled : Footprints::kWritten;
  // A ticket is only right if nobody else draws from its counter, so it is no mere update.
  const bool draws_a_ticket =
      in.destination.kind && !in.sources[kSecondData].is_vector() && program.use_of(in).is_matched;
  return in.has(kExchange) || draws_a_ticket ? Footprints::kWritten : Footprints::kUpdated;
}

class Recorder : public Observer {
 public:
  explicit Recorder(Footprints& all) : all_(all) {}
  ~Recorder() override { all_.absorb(own_); }

  void access(Wave& wave, const Instruction& in, const Access& access) override {
    const Region& region = *access.region;
    if (region.space != Space::kGlobal || region.is_shared_with_host || region.is_input) return;
    const Footprints::Use use = use_of(wave.launch->program(), in);
    u64 first = 0, end = 0;  // neighbouring lanes mostly make one run
    const auto add = [&] { own_.add(use, region.address() + first, region.address() + end); };
    for_lanes(access.lanes, [&](int lane) {
      const u64 offset = access.offset[lane];
      if (offset < first || offset > end) add(), first = end = offset;
      // The swap of a narrow atomic may reach past the region's end.
      end = std::clamp(offset + access.bytes, end, region.size);
    });
    add();
  }

 private:
  Footprints &all_, own_;
};

}  // namespace

void Footprints::add(Use use, u64 first, u64 end) {
  while (first < end) {
    const u64 number = first / kPageBytes, key = number * kUses + use;
    Recent& recent = recent_[(number * 0x9E3779B1 >> 8) % recent_.size()];
    if (recent.key != key) recent = {key, &pages_[use][number]};
    const u64 count = std::min(end - first, 64 - first % 64);
    (*recent.page)[first % kPageBytes / 64] |= ~u64{0} >> (64 - count) << first % 64;
    first += count;
  }
}

void Footprints::absorb(const Footprints& other) {
  const std::lock_guard lock(absorbing_);
  for (int use = 0; use < kUses; ++use) {
    for (const auto& [number, page] : other.pages_[use]) {
      Page& ours = pages_[use][number];
      std::ranges::transform(page, ours, ours.begin(), std::bit_or());
    }
  }
}

void Footprints::for_each(GlobalMemory& memory, const Visit& visit) const {
  for (int use = 0; use < kUses; ++use) {
    const Region* region = nullptr;
    std::vector<u64> edges;
    const auto add_run = [&](u64 first, u64 length) {
      if (!region || first - region->address() >= region->size) {
        if (region) visit(*region, Use(use), edges);
        region = memory.containing(first), edges.clear();
      }
      first -= region->address();
      if (!edges.empty() && edges.back() == first) return void(edges.back() += length);
      edges.insert(edges.end(), {first, first + length});
    };
    for (const auto& [number, page] : pages_[use]) {
      for (u64 index = 0; index < page.size(); ++index) {
        // Adding its lowest bit to a word carries through its lowest run, and so clears that.
        for (u64 word = page[index]; word; word &= word + (word & -word)) {
          const int start = std::countr_zero(word);
          add_run(number * kPageBytes + 64 * index + start, std::countr_one(word >> start));
        }
      }
    }
    if (region) visit(*region, Use(use), edges);
  }
}

std::unique_ptr<Observer> record_footprints(Footprints& footprints) {
  return std::make_unique<Recorder>(footprints);
}

}  // namespace gfx950
