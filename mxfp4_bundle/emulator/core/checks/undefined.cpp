// uninitialized: follows undefined data bit by bit, from memory or a vector register that nothing
// wrote to an address or back into memory. Loading undefined data is no fault in itself.
//
// No instruction needs a rule of its own. One with undefined data among its inputs is first run
// with that undefined data replaced by several patterns, and the result bits that change are
// undefined. So a mask, a select, an unused MFMA row or a product with zero discards undefined data
// exactly as the hardware would.
//
// Undefined data is not followed through control flow. A branch on undefined data is passed on as
// `undefined-branch`, which is no finding yet: only another run, with other undefined data, can
// tell whether it matters.
#include <bitset>

#include "checks.hpp"

namespace gfx950 {
namespace {

constexpr size_t kMaxOrigins = 1 << 16;

struct Shadow {
  Registers undefined;  // a set bit for each bit of undefined data
  std::bitset<kRegisters> has_undefined;
  u32 origins[kRegisters];
  int registers_with_undefined;
  // A register that is not yet used becomes undefined only once it is read, which keeps the rest
  // fast.
  std::array<bool, kRegisters> is_used;
};

std::span<u32> words_of(Registers& regs, int reg) {
  return reg < kVgpr ? std::span(regs.s + reg, 1) : std::span(regs.v(reg), kLanes);
}

// All zeros, all ones (the fill byte itself), large finite floats, and noise.
u32 pattern(int trial, int reg, int lane) {
  const u32 noise = (reg * kLanes + lane + 1) * 0x9E3779B1;
  return trial == 0 ? 0 : trial == 1 ? ~0u : trial == 2 ? 0x76767676 : noise ^ noise >> 15;
}
constexpr int kTrials = 4;

// No pattern is likely to equal what undefined data is compared with, so a compare has one trial
// more.
bool is_compare(const Instruction& in) { return in.mnemonic.compare(1, 4, "_cmp") == 0; }

u32 compared_with(Registers& regs, const Instruction& in, int reg, int lane) {
  const bool is_first = in.sources[0].reg.overlaps({reg, 1});
  const Operand &own = in.sources[!is_first], &other = in.sources[is_first];
  if (!own.reg.overlaps({reg, 1})) return 0;
  const int word = reg - own.reg.first;
  if (other.kind != Operand::kRegister) return other.value >> 32 * word;
  return words_of(regs, other.reg.first + word)[other.is_vector() ? lane : 0];
}

class UndefinedCheck : public Observer {
 public:
  UndefinedCheck(Launch& launch, UndefinedOrigins& origins)
      : launch_(launch),
        inherited_(launch.is_whole() ? 0 : origins.size()),
        shared_(origins),
        origins_(inherited_ ? own_ : origins) {}

  void workgroup_starts(Workgroup& group) override {
    for (auto& wave : group.waves) {
      Shadow& shadow = shadows_.claim(wave->slot);
      clear(shadow, {0, kRegisters});
      shadow.is_used = {};
      std::fill_n(shadow.is_used.begin(), kVgpr + 1, true);  // v0 holds the thread's id
    }
  }

  void before(Wave& wave, const Instruction& in) override {
    Shadow& shadow = shadows_[wave.slot];
    notice_unset(wave, in, shadow);
    if (!shadow.registers_with_undefined) return;
    if (in.has(kAccessesMemory)) return check_address(wave, in, shadow);
    if (in.unit == Unit::kBranch && lanes_with_undefined(shadow, in.sources[0].reg))
      report_use(wave, "undefined-branch", "a branch", -1, origin_of(shadow, in.sources[0].reg));
    if (in.writes.empty() || in.unit == Unit::kBranch) return;
    touched_.clear();
    for (const auto* ranges : {&in.reads, &in.writes}) {
      for (RegisterRange range : *ranges) {
        for (int reg = range.first; reg < range.end(); ++reg) {
          if (shadow.has_undefined[reg] && !std::ranges::count(touched_, reg))
            touched_.push_back(reg);
        }
      }
    }
    if (!touched_.empty()) propagate(wave, in, shadow);
  }

  void access(Wave& wave, const Instruction& in, const Access& access) override {
    Region& region = *access.region;
    if (!region.undefined) return;
    Shadow& shadow = shadows_[wave.slot];
    if (access.kind != Access::kStore && (shadow.registers_with_undefined || !is_defined(access)))
      load(wave, access, shadow);
    if (access.kind == Access::kStore || in.has(kExchange)) {
      access.scatter(shadow.undefined, region.undefined);
      mark_origin(access, shadow, access.reg);
    } else if (access.kind == Access::kAtomic) {
      for (int reg : {kStaging, access.reg}) {
        for_lanes(lanes_with_undefined(shadow, {reg, access.words()}) & access.lanes,
                  [&](int lane) {
                    std::memset(region.undefined + access.offset[lane], 0xFF, access.bytes);
                  });
        mark_origin(access, shadow, reg);
      }
    }
  }

  void stray_load(Wave& wave, const Instruction&, const Access& access,
                  const std::string& what) override {
    Shadow& shadow = shadows_[wave.slot];
    const u32 origin =
        new_origin(wave, "out-of-bounds", std::countr_zero(access.lanes), [&] { return what; });
    for (int reg = access.reg; reg < access.reg + access.words(); ++reg) {
      copy_lanes(shadow.undefined.v(reg), wave.regs.v(reg),
                 access.lanes);  // for now they hold the mask
      refresh(shadow, reg, origin);
    }
  }

  void after_memory(Wave& wave, const Instruction& in) override {
    Shadow& shadow = shadows_[wave.slot];
    if (!shadow.registers_with_undefined) return;
    const RegisterRange to = in.destination.reg, staging{kStaging, 4};
    if (in.deliver) {
      in.deliver(shadow.undefined, in, wave.regs.exec());
      const u32 origin = origin_of(shadow, staging);
      for (int reg = to.first; reg < to.end(); ++reg)
        refresh(shadow, reg, origin ? origin : shadow.origins[reg]);
    }
    clear(shadow, staging);
  }

 private:
  static void refresh(Shadow& shadow, int reg, u32 origin) {
    u32 any = 0;
    for (u32 word : words_of(shadow.undefined, reg)) any |= word;
    shadow.registers_with_undefined += (any != 0) - shadow.has_undefined[reg];
    shadow.has_undefined[reg] = any;
    shadow.origins[reg] = origin;
  }

  static void clear(Shadow& shadow, RegisterRange range) {
    for (int reg = range.first; shadow.registers_with_undefined && reg < range.end(); ++reg) {
      if (!shadow.has_undefined[reg]) continue;
      std::ranges::fill(words_of(shadow.undefined, reg), 0);
      refresh(shadow, reg, 0);
    }
  }

  static u32 origin_of(const Shadow& shadow, RegisterRange range) {
    for (int reg = range.first; reg < range.end(); ++reg) {
      if (shadow.has_undefined[reg]) return shadow.origins[reg];
    }
    return 0;
  }

  static u64 lanes_with_undefined(Shadow& shadow, RegisterRange range) {
    u64 lanes = 0;
    for (int reg = range.first; reg < range.end(); ++reg) {
      if (!shadow.has_undefined[reg]) continue;
      if (reg < kVgpr) return kAllLanes;
      for (int lane = 0; lane < kLanes; ++lane)
        lanes |= u64{shadow.undefined.v(reg)[lane] != 0} << lane;
    }
    return lanes;
  }

  template <class Describe>
  u32 new_origin(const Wave& wave, const char* kind, int lane, Describe describe) {
    u32& latest = latest_origins_[wave.current->index];
    if (latest && origins_.size() >= kMaxOrigins) return latest;
    origins_.push_back(launch_.locate(wave, kind, Severity::kError, lane));
    origins_.back().message = describe();
    return latest = inherited_ + origins_.size() - 1;
  }

  void notice_unset(const Wave& wave, const Instruction& in, Shadow& shadow) {
    for (RegisterRange range : in.reads) {
      for (int reg = range.first; reg < range.end(); ++reg) {
        if (shadow.is_used[reg]) [[likely]]
          continue;
        shadow.is_used[reg] = true;
        std::ranges::fill(words_of(shadow.undefined, reg), ~0u);
        u32& origin = unset_origins_[in.index];
        if (!origin) {
          origin = inherited_ + origins_.size();
          origins_.push_back(launch_.locate(wave, "uninitialized", Severity::kError, -1));
          origins_.back().message =
              "reads " + register_name(reg) +
              ", which nothing has written (a variable with no initial value)";
        }
        refresh(shadow, reg, origin);
      }
    }
    for (RegisterRange range : in.writes) {
      for (int reg = range.first; reg < range.end(); ++reg) shadow.is_used[reg] = true;
    }
  }

  // It may look at bytes beyond the access, which at worst costs the short cut.
  static bool is_defined(const Access& access) {
    const Region& region = *access.region;
    u64 any = 0;
    for_lanes(access.lanes, [&](int lane) {
      u64 words[2] = {1};
      if (access.offset[lane] + sizeof words <= region.size)
        std::memcpy(words, region.undefined + access.offset[lane], sizeof words);
      any |= words[0] | words[1];
    });
    return !any;
  }

  void load(const Wave& wave, Access access, Shadow& shadow) {
    if (access.kind == Access::kAtomic) access.reg = kStaging;
    const Region& region = *access.region;
    access.gather(region.undefined, shadow.undefined);
    u32 origin = 0;
    for (int reg = access.reg; reg < access.reg + access.words(); ++reg) {
      refresh(shadow, reg, shadow.origins[reg]);
      const u64 lanes = lanes_with_undefined(shadow, {reg, 1}) & access.lanes;
      if (!lanes) continue;
      const int lane = std::countr_zero(lanes);
      const u64 offset = access.offset[lane] + 4 * (reg - access.reg) +
                         std::countr_zero(shadow.undefined.v(reg)[lane]) / 8;
      if (!origin && !region.origins.empty()) origin = region.origins[offset / 4];
      if (!origin) {
        origin = new_origin(wave, "uninitialized", lane, [&] {
          const u64 place =
              region.space == Space::kScratch ? offset % (region.size / kLanes) : offset;
          return "reads byte offset " + std::to_string(place) + " of " + region.name +
                 ", which nothing has written";
        });
      }
      shadow.origins[reg] = origin;
    }
  }

  void mark_origin(const Access& access, const Shadow& shadow, int data) const {
    const u32 origin = origin_of(shadow, {data, access.words()});
    if (!origin) return;
    if (inherited_ && access.region->space == Space::kGlobal) throw Entangled{};
    access.region->origins.resize(access.region->size / 4 + 1);
    for_dwords(access, [&](int, int, u64 dword, u32) { access.region->origins[dword] = origin; });
  }

  void check_address(const Wave& wave, const Instruction& in, Shadow& shadow) {
    for (MemoryOperand part : {kVectorAddress, kScalarBase, kScalarOffset}) {
      const RegisterRange range = in.sources[part].reg;
      const u64 lanes = lanes_with_undefined(shadow, range) & wave.regs.exec();
      if (!lanes) continue;
      report_use(wave, "uninitialized", "the address", std::countr_zero(lanes),
                 origin_of(shadow, range));
    }
  }

  void report_use(const Wave& wave, const char* kind, const char* what, int lane, u32 from) {
    const Finding& origin = from < inherited_ ? shared_[from] : origins_[from - inherited_];
    launch_.report(
        wave, kind, Severity::kError, lane,
        [&] { return what + (" depends on an instruction that " + origin.message); },
        origin.launch == launch_.number() ? origin.address : kNoAddress);
  }

  void propagate(Wave& wave, const Instruction& in, Shadow& shadow) {
    written_.clear();
    for (RegisterRange range : in.writes) {
      for (int reg = range.first; reg < range.end(); ++reg) written_.push_back(reg);
    }
    const auto save = [&](const std::vector<int>& regs, Registers& from, Registers& to) {
      for (int reg : regs) std::ranges::copy(words_of(from, reg), words_of(to, reg).begin());
    };
    save(touched_, wave.regs, *saved_);
    save(written_, wave.regs, *saved_);

    for (int trial = 0; trial < kTrials + is_compare(in); ++trial) {
      for (int reg : touched_) {
        const auto words = words_of(wave.regs, reg), undefined = words_of(shadow.undefined, reg);
        const auto fill = [&](auto value) {
          for (size_t i = 0; i < words.size(); ++i)
            words[i] = (words[i] & ~undefined[i]) | (value(i) & undefined[i]);
        };
        if (trial < kTrials)
          fill([&](int lane) { return pattern(trial, reg, lane); });
        else
          fill([&](int lane) { return compared_with(wave.regs, in, reg, lane); });
      }
      in.execute(wave, in);
      if (trial == 0) save(written_, wave.regs, *first_);
      for (int reg : written_) {
        const auto words = words_of(wave.regs, reg), first = words_of(*first_, reg),
                   changed = words_of(*changed_, reg);
        for (size_t i = 0; i < words.size(); ++i)
          changed[i] = (trial ? changed[i] : 0) | (words[i] ^ first[i]);
      }
      save(touched_, *saved_, wave.regs);
      save(written_, *saved_, wave.regs);
    }

    // The accumulator of an MFMA comes after its fresh operands, and so is blamed last.
    const u32 origin = shadow.origins[touched_.front()];
    save(written_, *changed_, shadow.undefined);
    if (const u64 lanes = shadow.undefined.exec())
      report_use(wave, "undefined-branch", "a branch", std::countr_zero(lanes), origin);
    shadow.undefined.set_pair(kExec, 0);
    for (int reg : written_) refresh(shadow, reg, origin);
  }

  Launch& launch_;
  // A part of a launch only reads the device's origins, and numbers its own after them.
  size_t inherited_;
  const UndefinedOrigins& shared_;
  UndefinedOrigins own_;
  UndefinedOrigins& origins_;
  Slots<Shadow> shadows_;
  std::map<u32, u32> latest_origins_, unset_origins_;  // by instruction
  std::vector<int> touched_, written_;
  std::unique_ptr<Registers> saved_{new Registers}, first_{new Registers}, changed_{new Registers};
};

}  // namespace

std::unique_ptr<Observer> check_undefined(Launch& launch, UndefinedOrigins& origins) {
  return std::make_unique<UndefinedCheck>(launch, origins);
}

}  // namespace gfx950
