// The part that an access plays, and which parts may meet with nothing to order them.
#pragma once

#include "../../isa/program.hpp"
#include "../../machine/memory.hpp"

namespace gfx950 {

struct Role {
  // An exchange counts as a store. Every other atomic updates what was there.
  enum Kind : u8 { kRead, kUpdate, kStore, kKinds };

  Kind kind : 2;
  bool is_coherent : 1;  // it passes the caches that other CUs do not see
  bool is_declared : 1;  // atomic or volatile in the source, as far as the cache bits tell
  bool returns : 1;
  bool waits : 1;  // see waits_for_value
  bool is_float_sum : 1;
  bool compares : 1;  // and swaps
  bool is_small : 1;  // enough to be a flag

  bool operator==(const Role&) const = default;
  bool writes() const { return kind != kRead; }
  bool listens() const { return waits || (is_declared && returns); }
};

inline Role role_of(const Registers& regs, const Instruction& in, const Access& access) {
  const bool is_atomic = access.kind == Access::kAtomic, is_load = access.kind == Access::kLoad;
  const bool is_float_sum = in.has(kSum) && !in.has(kIntegerAtomic);
  // Adding zero is a way to read a sum. Compilers turn it into a load only for integers.
  bool only_reads = is_float_sum && in.destination.kind;
  for (int word = 0; only_reads && word < access.words(); ++word)
    for_lanes(access.lanes, [&](int lane) { only_reads &= !regs.v(access.reg + word)[lane]; });
  return {.kind = is_load || only_reads             ? Role::kRead
                  : is_atomic && !in.has(kExchange) ? Role::kUpdate
                                                    : Role::kStore,
          .is_coherent = is_atomic || in.has(is_load ? kSkipsL1 : kCoherent),
          .is_declared = is_atomic || (in.has(kScoped) && !in.has(kToLds)),
          .returns = in.destination.kind != Operand::kNone,
          .waits = in.has(kWaits),
          .is_float_sum = is_float_sum && !only_reads,
          .compares = is_atomic && in.sources[kSecondData].is_vector(),
          .is_small = access.bytes <= 8};
}

struct Party {
  Role role;
  const Instruction& in;
};

// Whether the program is ready for `own` to come before or after `other`.
inline bool is_ready_for(const Program& program, Party own, Role other, bool sees_other) {
  if (!own.role.returns) return false;
  if (sees_other && own.role.waits) return true;
  // A count is lost if a store overtakes it, but a compare-and-swap that is tested just tries
  // again.
  if ((own.role.kind == Role::kUpdate && !own.role.compares) || !own.role.is_small) return false;
  const bool are_declared = sees_other && own.role.is_declared && other.is_declared;
  if (are_declared && own.role.kind == Role::kStore && other.kind == Role::kStore && other.returns)
    return true;  // two exchanges, each of which takes what the other left
  if (are_declared && !other.is_float_sum && program.use_of(own.in).steers) return true;
  return own.role.kind == Role::kRead && other.kind == Role::kUpdate &&
         program.use_of(own.in).guesses;
}

// Sums commute, and a flag is there to be read early. Anything else must be ordered.
inline bool may_meet(const Program& program, Party a, Party b, bool share_a_cu) {
  if (a.role.kind == b.role.kind && a.role.kind != Role::kStore) return true;
  const bool see_each_other = share_a_cu || (a.role.is_coherent && b.role.is_coherent);
  return (b.role.writes() && is_ready_for(program, a, b.role, see_each_other)) ||
         (a.role.writes() && is_ready_for(program, b, a.role, see_each_other));
}

}  // namespace gfx950
