// Turns. A workgroup runs until it ends, until the schedule switches at an atomic, or until it can
// only wait for another workgroup. A waiter looks again as soon as a word that it polls has
// changed, so that a wait for too few is over too early here as well.
#include "launch.hpp"

namespace gfx950 {
namespace {

constexpr size_t kInterleaved = 4;   // workgroups that take turns at atomics
constexpr size_t kManyWaiting = 64;  // past this, the oldest workgroup is started first
constexpr int kWakesInATurn = 8;     // or a grid's every arrival would wake the whole grid
constexpr u64 kPatience = 1u << 20;  // instructions for which a loop may count its polls alone

bool has_news(const Wave& wave) { return wave.state == Wave::kWaiting && wave.polling.has_news(); }

bool has_news(const Workgroup& group) {
  return std::ranges::any_of(group.waves, [](const auto& wave) { return has_news(*wave); });
}

}  // namespace

bool Launch::run() {
  using Queue = std::deque<std::unique_ptr<Workgroup>>;
  Queue ready, waiting;
  const auto give_turn = [&](Queue& queue, size_t index) {
    auto group = std::move(queue[index]);
    queue.erase(queue.begin() + index);
    const Turn turn = take_turn(*group);
    if (turn == Turn::kEnded) {
      for (auto& observer : observers_) observer->workgroup_ends(*group);
      schedule_.workgroup_ended();
    }
    (turn == Turn::kEnded   ? spare_
     : turn == Turn::kWaits ? waiting
                            : ready)
        .push_back(std::move(group));
    return turn;
  };
  try {
    while (schedule_.can_start() || !ready.empty() || !waiting.empty()) {
      if (schedule_.can_start() && ready.size() < kInterleaved) {
        const u32 index = part_.first + schedule_.start(waiting.size() >= kManyWaiting);
        ready.push_front(start_workgroup(dispatch_.sample ? dispatch_.sample[index] : index));
      }
      give_turn(ready.empty() ? waiting : ready, 0);
      for (int wakes = 0, i = 0; wakes < kWakesInATurn && i < std::ssize(waiting);) {
        if (has_news(*waiting[i]))
          wakes += give_turn(waiting, i) != Turn::kEnded;
        else
          ++i;
      }
    }
  } catch (Aborted) {
    return false;
  }
  return true;
}

Launch::Turn Launch::take_turn(Workgroup& group) {
  const size_t count = group.waves.size();
  for (auto& wave : group.waves) {
    if (wave->state == Wave::kWaiting) wave->state = Wave::kRunning;
  }
  for (is_switching_ = false; !is_switching_;) {
    const size_t first = schedule_.first_of(count);
    for (size_t step = 0; step < count; ++step) {
      Wave& wave = *group.waves[schedule_.later(first, step, count)];
      if (wave.state == Wave::kRunning) run_slice(wave);
    }
    size_t in_state[Wave::kStates] = {};
    for (auto& wave : group.waves) {
      if (wave->state == Wave::kPaused || has_news(*wave)) wave->state = Wave::kRunning;
      ++in_state[wave->state];
    }
    if (in_state[Wave::kRunning]) continue;
    if (in_state[Wave::kWaiting]) return Turn::kWaits;
    if (!in_state[Wave::kAtBarrier]) return Turn::kEnded;
    for (auto& observer : observers_) observer->barrier_opens(group);
    for (auto& wave : group.waves) {  // those that have ended count as arrived
      if (wave->state == Wave::kAtBarrier) wave->state = Wave::kRunning;
    }
  }
  return Turn::kSwitches;
}

bool Launch::may_poll(const Instruction& in, const Access& access) const {
  return in.has(kWaits) || (access.kind == Access::kAtomic && in.destination.kind) ||
         (in.has(kLoad) && in.has(kSkipsL1 | kScoped) && program().use_of(in).steers);
}

void Launch::notice_synchronization(Wave& wave, const Access& access) {
  const Instruction& in = *wave.current;
  const bool is_atomic = access.kind == Access::kAtomic;
  if (may_poll(in, access) && wave.polling.repeats(in.index, access)) {
    if (!may_give_up(wave)) wave.state = Wave::kWaiting;
  } else if (is_atomic && schedule_.switches_at_atomic()) {
    wave.state = Wave::kPaused;
    is_switching_ |= access.region->space == Space::kGlobal;
  }
}

// A loop whose registers change as it polls may be counting its tries. On the chip the others can
// be slow, so a varied schedule holds them back for a while, once for each such loop.
bool Launch::may_give_up(Wave& wave) {
  if (!schedule_.is_varied()) return false;
  const u64 until = patience_.try_emplace(wave.current->index, executed_ + kPatience).first->second;
  if (executed_ >= until) return false;
  const auto digest = [](const u32* words, size_t count) {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(words), 4 * count});
  };
  const u64 state = digest(wave.regs.s, kScalarRegisters) ^
                    digest(wave.regs.v(kVgpr), std::min(vector_registers(), 256) * kLanes);
  if (std::exchange(wave.state_at_poll, state) == state) return false;
  stalled_for_ = slice_ = 0;
  return true;
}

}  // namespace gfx950
