// lds-race and global-race: two accesses to one byte, one of them a write, that do not happen one
// before the other (ordering.hpp) and whose roles do not allow that (role.hpp). missing-wait: they
// are ordered, but a write to LDS may still be in flight. input-modified is found here too.
//
// Waves of a workgroup share LDS and an L1, so between them it is enough that the first access was
// issued. Each XCD has its own write-back L2, and each CU an L1 that nobody updates. So between
// workgroups the first access must have landed, and a read must not come from a stale line.
#include <optional>
#include <unordered_map>

#include "../checks.hpp"
#include "ordering.hpp"
#include "shadow.hpp"

namespace gfx950 {
namespace {

// The first step that an ordering lacks.
enum Gap {
  kNoGap,
  kNoBarrier,
  kUnordered,
  kEarlySignal,
  kInL2,
  kUnwaited,
  kInL1,
  kOnlyNontemporal,
  kLoadInFlight,
  kWriteInFlight,
  kReadInFlight
};
constexpr const char* kGapTexts[] = {
    "",
    " with no barrier between",
    ", and nothing orders the two",
    ", and nothing orders the two: its signal can come first (the wave that signals needs a "
    "barrier before it)",
    "; that store can stay in its own XCD's L2 (use an sc1 store, or __threadfence() before the "
    "signal)",
    "; it signals before it has waited for that access (s_waitcnt vmcnt(0) in every wave, then a "
    "barrier)",
    "; this load can hit a stale line (use an sc1 load, or __threadfence() after the signal)",
    "; an nt load is not promised to miss a stale line (use an sc1 load, or __threadfence() after "
    "the signal)"};

// Past this, a region that has only been read remembers no more than one reader of each dword.
constexpr size_t kManyReads = 1 << 20;

struct Conflict {
  Gap gap = kNoGap;
  Use earlier;

  explicit operator bool() const { return gap != kNoGap; }
};

// What an instruction does to one history.
struct Step {
  u64 key = 0;  // the instruction's turn, the history and the bytes
  u32 next;
  // Of a store that is unordered, and so is a race unless it stores the value that is there.
  Conflict conflict;
  u32 next_if_same = 0;
};

// A read that races with a write of its own workgroup does harm only if its wave goes on to store
// something. Triton's spare waves repeat the loads of a small tile, and do nothing with them.
struct RacyRead {
  Use read;
  Finding finding;
};

struct GroupState {
  Shadow lds;
  std::map<std::pair<int, u32>, RacyRead> racy_reads;  // by the reader, and the instruction
  std::array<Counters, kMaxWaves> at_last_store;
};

class RaceCheck : public Observer {
 public:
  explicit RaceCheck(Launch& launch) : launch_(launch), program_(launch.program()) {}

  void workgroup_starts(Workgroup& group) override {
    ordering_.start(group);
    GroupState& state = groups_.claim(group.slot);
    state.lds.reset(group.lds.size);
    state.racy_reads.clear();
    state.at_last_store = {};
  }

  void barrier_opens(Workgroup& group) override { ordering_.meet_at_barrier(group); }

  void workgroup_ends(Workgroup& group) override {
    const GroupState& state = groups_[group.slot];
    for (const auto& [key, racy] : state.racy_reads) {
      if (state.at_last_store[key.first][racy.read.counter].issued >= racy.read.sequence)
        launch_.report(racy.finding);
    }
  }

  void before(Wave& wave, const Instruction& in) override {
    if (in.has(kWritesBackL2)) ordering_.write_back_l2(wave);
    if (in.has(kInvalidatesL1)) ordering_.invalidate_l1(wave);
  }

  void access(Wave& wave, const Instruction& in, const Access& access) override {
    const Region& region = *access.region;
    if (region.space == Space::kScratch || region.is_shared_with_host) return;
    if (region.is_input) return check_input(wave, access);
    begin(wave, in, access);

    u32* cells = shadow_->cells();
    Step* step = &steps_[0];
    for_dwords(access, [&](int lane, int word, u64 dword, u32 bytes) {
      u32& cell = cells[dword];
      const u64 key = turn_ | u64{cell} << 4 | bytes;
      if (step->key != key) [[unlikely]] {
        if (has_been_at(cell, bytes)) return;
        step = &steps_[(cell * 5 + bytes) % steps_.size()];
        if (step->key != key) *step = take_step(key, cell, bytes, lane, dword);
      }
      cell = step->next_if_same ? settle_store(*step, access, lane, word, dword) : step->next;
    });
  }

 private:
  void begin(Wave& wave, const Instruction& in, const Access& access) {
    wave_ = &wave;
    region_ = access.region;
    is_lds_ = region_->space == Space::kLds;
    GroupState& state = groups_[wave.group->slot];
    shadow_ = is_lds_ ? &state.lds : &shadow_of(*region_);
    shadow_->tidy();
    first_new_history_ = shadow_->histories.size();
    clock_ = &ordering_.clock_of(wave);
    if (!(turn_ += u64{1} << 36)) steps_ = {}, turn_ = u64{1} << 36;

    const CounterName counter = in.unit == Unit::kSmem       ? kSmemCounter
                                : is_lds_ && !in.has(kToLds) ? kLdsCounter
                                                             : kVmCounter;
    const Role role = role_of(wave.regs, in, access);
    use_ = {
        wave.group->id, in.index, wave.counters[counter].issued, u8(wave.index), counter, 0, role};
    if (!role.writes()) return;
    shadow_->is_written = true;
    state.at_last_store[wave.index] = wave.counters;
    if (!in.has(kToLds) && program_.may_hear(region_->space, role.is_declared))
      use_.signal = shadow_->add(ordering_.signal(wave, counter));
  }

  Shadow& shadow_of(const Region& region) {
    const auto [entry, is_new] = shadows_.try_emplace(&region);
    if (is_new) entry->second.reset(region.size);
    return entry->second;
  }

  // Whether another lane of this instruction has used these bytes.
  bool has_been_at(u32 history, u32 bytes) const {
    return history >= first_new_history_ &&
           !(bytes & ~shadow_->uses[shadow_->histories[history].uses[use_.role.kind]].bytes);
  }

  Step take_step(u64 key, u32 id, u8 bytes, int lane, u64 dword) {
    Shadow& shadow = *shadow_;
    History history = shadow.histories[id];
    Use use = use_;
    use.bytes = bytes;
    const Role role = use.role;
    Step step{key, id};

    const Conflict conflict = find_conflict(history, bytes);
    if (conflict && role.kind == Role::kStore && !role.returns) {
      History same = history;
      same.uses[Role::kStore] = shadow.prepend(use, history.uses[Role::kStore]);
      step.conflict = conflict;
      step.next_if_same = shadow.add(same);
    } else if (conflict) {
      report(conflict, lane, dword);
    }

    if (role.listens()) {
      if (const auto signal = signal_of(history, bytes)) {
        ordering_.hear(*wave_, use.counter, *signal);
        if (role.kind == Role::kStore && use.signal) {  // an exchange passes on what it heard
          use.signal = shadow.add(Signal(shadow.signals[use.signal]));
          shadow.signals[use.signal].join(*signal);
        }
      }
    }
    if (role.writes()) history.was_heard = false;
    history.was_heard |= role.listens() && !role.is_float_sum && (role.writes() || is_tested());

    u32& list = history.uses[role.kind];
    if (role.kind == Role::kStore) {
      for (u32& each : history.uses) each = shadow.without(each, bytes);
    } else if (role.kind == Role::kRead && list) {
      if (!shadow.is_written && shadow.uses.size() > kManyReads) return step;
      // A wave's later read stands for its earlier one.
      const Use& last = shadow.uses[list];
      if (last.group == use.group && last.wave == use.wave && last.counter == use.counter &&
          last.role == role && !(last.bytes & ~bytes))
        list = last.next;
    }
    list = shadow.prepend(use, list);
    step.next = shadow.add(history);
    return step;
  }

  // A store of the value that is there already changes nothing for anyone.
  u32 settle_store(const Step& step, const Access& access, int lane, int word, u64 dword) {
    if (access.stores_same_value(wave_->regs, lane, word)) return step.next_if_same;
    report(step.conflict, lane, dword);
    return step.next;
  }

  bool is_tested() const { return use_.role.waits || program_.use_of(*wave_->current).steers; }

  Party party(const Use& use) const { return {use.role, program_.instructions()[use.instruction]}; }

  Conflict find_conflict(const History& history, u8 bytes) const {
    const Role role = use_.role;
    for (const auto kind : {Role::kStore, Role::kUpdate, Role::kRead}) {
      if (kind == role.kind && kind != Role::kStore) continue;
      // All the stores are of one value, so a read needs only one of them for each byte.
      const bool needs_one = role.kind == Role::kRead && kind == Role::kStore;
      Conflict found;
      u8 open = bytes, racing = 0;
      for (u32 at = history.uses[kind]; at && open;) {
        const Use& earlier = shadow_->uses[at];
        at = earlier.next;
        if (!(earlier.bytes & open)) continue;
        const Gap gap = gap_after(earlier, history.was_heard);
        const bool is_sibling = earlier.group == use_.group;
        if (gap == kNoGap ||
            (gap != kLoadInFlight && may_meet(program_, party(earlier), party(use_), is_sibling))) {
          if (needs_one) open &= ~earlier.bytes;
          if (gap != kNoGap && !needs_one && (!is_sibling || is_lds_)) at = earlier.next_unlike;
        } else if (!needs_one) {
          return {gap, earlier};
        } else if (earlier.bytes & open & ~racing) {
          if (!(racing & open)) found = {gap, earlier};
          racing |= earlier.bytes;
        }
      }
      if (racing & open) return found;
    }
    return {};
  }

  Gap gap_after(const Use& earlier, bool was_heard) const {
    if (earlier.group == use_.group) return gap_in_workgroup(earlier);
    const Gap gap = gap_in(clock_->others, earlier, was_heard);
    if (gap != kNoGap || use_.role.writes() || wave_->current->has(kCoherent | kAtomic)) return gap;
    if (gap_in(clock_->in_l1, earlier, was_heard) == kNoGap) return kNoGap;
    return use_.role.is_coherent ? kOnlyNontemporal : kInL1;
  }

  Gap gap_in_workgroup(const Use& earlier) const {
    const Counter known = clock_->siblings[earlier.wave].counters[earlier.counter];
    if (earlier.sequence > known.issued) return kNoBarrier;
    if (!is_lds_ || earlier.sequence <= known.done) return kNoGap;
    // A load to LDS keeps its order only among such loads.
    if (!earlier.role.writes()) return use_.counter == kVmCounter ? kReadInFlight : kNoGap;
    if (earlier.counter == kVmCounter) return use_.counter == kVmCounter ? kNoGap : kLoadInFlight;
    return earlier.wave == use_.wave || use_.role.writes() ? kNoGap : kWriteInFlight;
  }

  static Gap gap_in(const GridProgress& known, const Use& earlier, bool was_heard) {
    const GroupProgress* group = known.find(earlier.group);
    if (!group) return kUnordered;
    const Progress& progress = (*group)[earlier.wave];
    const Counter counter = progress.counters[earlier.counter];
    if (earlier.sequence > counter.issued) return kEarlySignal;
    if (earlier.counter == kVmCounter && earlier.sequence <= progress.written_back) return kNoGap;
    if (earlier.role.writes() && !earlier.role.is_coherent) return kInL2;
    const bool has_landed =
        earlier.sequence <= counter.done || (was_heard && earlier.role.writes());
    return has_landed ? kNoGap : kUnwaited;
  }

  // What the last store and every update since have to tell.
  std::optional<Signal> signal_of(const History& history, u8 bytes) {
    std::optional<Signal> all;
    const auto add = [&](u32 index) {
      if (index && all) all->join(shadow_->signals[index]);
      if (index && !all) all = shadow_->signals[index];
    };
    add(summed_signal(history.uses[Role::kUpdate]));
    for (u32 at = history.uses[Role::kStore]; at && bytes; at = shadow_->uses[at].next) {
      const Use& store = shadow_->uses[at];
      if (store.bytes & bytes) add(store.signal);
      bytes &= ~store.bytes;
    }
    return all;
  }

  // Each update takes in the signals of those before it, when it is first heard.
  u32 summed_signal(u32 updates) {
    std::vector<Use>& uses = shadow_->uses;
    unsummed_.clear();
    for (u32 at = updates; at && uses[at].signal && !shadow_->signals[uses[at].signal].is_sum;
         at = uses[at].next)
      unsummed_.push_back(at);
    for (u32 at : unsummed_ | std::views::reverse) {
      Signal sum = shadow_->signals[uses[at].signal];
      sum.join(shadow_->signals[uses[uses[at].next].signal]);
      sum.is_sum = true;
      uses[at].signal = shadow_->add(sum);
    }
    return uses[updates].signal;
  }

  void report(const Conflict& conflict, int lane, u64 dword) {
    const auto& [gap, earlier] = conflict;
    const u32 other = party(earlier).in.address;
    const auto text = [&] { return describe(conflict, 4 * dword); };
    if (gap >= kLoadInFlight) {
      // In practice LDS serves its requests in order, and long before memory answers a load. So an
      // unwaited ds_write or ds_read only warns.
      const Severity severity = gap == kLoadInFlight ? Severity::kError : Severity::kWarning;
      return launch_.report(*wave_, "missing-wait", severity, lane, text, other);
    }
    const char* kind = is_lds_ ? "lds-race" : "global-race";
    if (gap == kOnlyNontemporal)
      return launch_.report(*wave_, kind, Severity::kWarning, lane, text, other);
    const Use& read = use_.role.writes() ? earlier : use_;
    if (is_lds_ || gap != kNoBarrier || read.role.writes())
      return launch_.report(*wave_, kind, Severity::kError, lane, text, other);
    const auto [entry, is_new] =
        groups_[wave_->group->slot].racy_reads.try_emplace({read.wave, use_.instruction});
    if (!is_new) return;
    entry->second = {read, launch_.locate(*wave_, kind, Severity::kError, lane)};
    entry->second.finding.message = text();
    entry->second.finding.related_address = other;
  }

  std::string describe(const Conflict& conflict, u64 offset) const {
    const auto& [gap, earlier] = conflict;
    const bool overwrites = is_lds_ && (!earlier.role.writes() || gap == kLoadInFlight);
    const std::string wave = "wave " + std::to_string(earlier.wave);
    const std::string action =
        (!use_.role.writes() ? "reads "
         : overwrites        ? "overwrites "
                             : "writes ") +
        (is_lds_ ? "LDS offset " + std::to_string(offset)
                 : "byte offset " + std::to_string(offset) + " of " + region_->name);
    if (gap >= kLoadInFlight) {
      const bool is_load = gap == kLoadInFlight;
      return action + " while " + wave +
             (is_load                ? "'s load to it"
              : gap == kReadInFlight ? "'s read of it"
                                     : "'s write to it") +
             " may be in flight; that wave needs s_waitcnt " + (is_load ? "vmcnt" : "lgkmcnt") +
             (earlier.wave == use_.wave ? "" : " before the barrier");
    }
    const bool is_sibling = earlier.group == use_.group;
    const auto [x, y, z] = launch_.position_of(earlier.group);
    const std::string group = "workgroup (" + std::to_string(x) + ", " + std::to_string(y) + ", " +
                              std::to_string(z) + ")";
    return action + ", which " + (is_sibling ? wave : group) +
           (earlier.role.writes() ? " writes" : " reads") +
           (is_sibling ? "" : " in the same launch") + kGapTexts[gap];
  }

  void check_input(const Wave& wave, const Access& access) {
    if (access.kind == Access::kLoad) return;
    const int lane = std::countr_zero(access.lanes);
    launch_.report(wave, "input-modified", Severity::kError, lane, [&] {
      return "writes byte offset " + std::to_string(access.offset[lane]) + " of " +
             access.region->name + ", which is an input";
    });
  }

  Launch& launch_;
  const Program& program_;
  Ordering ordering_;
  Slots<GroupState> groups_;
  std::unordered_map<const Region*, Shadow> shadows_;
  std::array<Step, 64> steps_ = {};
  std::vector<u32> unsummed_;
  u64 turn_ = 0;  // in the high bits of a step's key

  // The access in hand.
  const Wave* wave_;
  const Region* region_;
  bool is_lds_;
  Shadow* shadow_;
  const Clock* clock_;
  Use use_;
  u32 first_new_history_;
};

}  // namespace

std::unique_ptr<Observer> check_races(Launch& launch) {
  return std::make_unique<RaceCheck>(launch);
}

}  // namespace gfx950
