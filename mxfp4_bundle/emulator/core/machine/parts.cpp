#include "parts.hpp"

#include <mutex>
#include <system_error>
#include <thread>

namespace gfx950 {
namespace {

constexpr u64 kMostParts = 16;
constexpr u64 kWavesInPart = 64;             // or starting a part would cost more than running it
constexpr u64 kLargestSaved = u64{1} << 29;  // bytes of a region that can be put back

// Which part has used each dword of a region, and what it held before the first store.
class Ledger {
 public:
  explicit Ledger(Region& region) : region_(region), owners_(zeroed<u8>(region.size / 4 + 1)) {}

  void read(u64 dword, u8 part) {
    u8 seen = load(dword);
    while (seen != part && seen != kManyRead && seen != (part | kWritten)) {
      if (seen & kWritten) throw Entangled{};
      if (replace(dword, seen, seen ? kManyRead : part)) return;
    }
  }

  void write(u64 dword, u8 part) {
    u8 seen = load(dword);
    while (seen != (part | kWritten)) {
      if (seen && seen != part) throw Entangled{};
      if (replace(dword, seen, part | kWritten)) return;
    }
  }

  void save() {
    if (is_saved_) return;
    if (region_.size > kLargestSaved) throw Entangled{};
    const std::lock_guard lock(saving_);
    if (is_saved_) return;
    data_.assign(region_.data, region_.data + region_.size);
    if (region_.undefined) undefined_.assign(region_.undefined, region_.undefined + region_.size);
    is_saved_ = true;
  }

  void undo() {
    std::ranges::copy(data_, region_.data);
    std::ranges::copy(undefined_, region_.undefined);
  }

 private:
  static constexpr u8 kManyRead = 0x7F, kWritten = 0x80;

  u8 load(u64 dword) const { return __atomic_load_n(&owners_[dword], __ATOMIC_RELAXED); }
  bool replace(u64 dword, u8& seen, u8 next) {
    return __atomic_compare_exchange_n(&owners_[dword], &seen, next, false, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED);
  }

  Region& region_;
  Zeroed<u8> owners_;
  std::mutex saving_;
  std::atomic<bool> is_saved_ = false;
  std::vector<u8> data_, undefined_;
};

struct Attempt {
  std::mutex mutex;
  std::map<Region*, Ledger> ledgers;
  std::atomic<bool> has_failed = false;
};

// It watches before any other observer does, so that nothing acts on a shared word.
class Claims : public Observer {
 public:
  Claims(Attempt& attempt, u8 part) : attempt_(attempt), part_(part) {}

  void access(Wave& wave, const Instruction& in, const Access& access) override {
    Region& region = *access.region;
    if (region.space != Space::kGlobal) return;
    const bool is_load = access.kind == Access::kLoad;
    if (attempt_.has_failed || region.is_shared_with_host || access.kind == Access::kAtomic ||
        (region.is_input && !is_load))
      throw Entangled{};
    if (region.is_input) return;
    if (wave.launch->may_poll(in, access)) throw Entangled{};
    Ledger& ledger = ledger_of(region);
    if (is_load) {
      for_dwords(access, [&](int, int, u64 dword, u32) { ledger.read(dword, part_); });
    } else {
      ledger.save();
      for_dwords(access, [&](int, int, u64 dword, u32) { ledger.write(dword, part_); });
    }
  }

 private:
  Ledger& ledger_of(Region& region) {
    Ledger*& known = known_[&region];
    if (!known) {
      const std::lock_guard lock(attempt_.mutex);
      known = &attempt_.ledgers.try_emplace(&region, region).first->second;
    }
    return *known;
  }

  Attempt& attempt_;
  u8 part_;
  std::map<Region*, Ledger*> known_;
};

}  // namespace

u64 count_parts(const Dispatch& dispatch) {
  const u32* block = dispatch.block;
  const u64 waves = dispatch.workgroups() * ((block[0] * block[1] * block[2] - 1) / kLanes + 1);
  return std::min(std::bit_floor(std::min(waves / kWavesInPart, kMostParts)),
                  dispatch.workgroups());
}

bool run_in_parts(Launch& whole, GlobalMemory& memory, const std::function<void(Launch&)>& equip) {
  const Dispatch& dispatch = whole.dispatch();
  const u64 count = count_parts(dispatch), total = dispatch.workgroups();
  std::vector<std::unique_ptr<Launch>> parts(count);
  std::atomic<u64> next = 0;
  Attempt attempt;
  const auto work = [&] {
    try {
      for (u64 i; !attempt.has_failed && (i = next++) < count;) {
        const u64 first = total * i / count;
        parts[i] = std::make_unique<Launch>(dispatch, memory, whole.hostcall(), whole.number(),
                                            Part{first, total * (i + 1) / count - first});
        parts[i]->watch(std::make_unique<Claims>(attempt, i + 1));
        equip(*parts[i]);
        if (!parts[i]->run()) throw Entangled{};  // the whole launch might have stopped elsewhere
        parts[i]->retire();
      }
    } catch (...) {
      attempt.has_failed = true;
    }
  };
  std::vector<std::thread> helpers;
  try {
    while (helpers.size() + 1 < std::min<u64>(dispatch.threads, count)) helpers.emplace_back(work);
  } catch (const std::system_error&) {  // fewer threads will do
  }
  work();
  for (std::thread& helper : helpers) helper.join();

  if (attempt.has_failed) {
    for (auto& [region, ledger] : attempt.ledgers) ledger.undo();
    return false;
  }
  for (const auto& part : parts) whole.absorb(*part);
  return true;
}

}  // namespace gfx950
