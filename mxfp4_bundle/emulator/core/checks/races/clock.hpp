// Vector clocks: how far each wave of a launch is known to have got.
#pragma once

#include "../../machine/wave.hpp"

namespace gfx950 {

// A wave's memory operations are numbered on its counters. An operation is issued, later done, and
// if it is a plain store, later still written back from its XCD's L2.
struct Progress {
  Counters counters;
  u32 written_back = 0;  // on vmcnt

  void join(const Progress& other) {
    for (int i = 0; i < kCounters; ++i) {
      counters[i].issued = std::max(counters[i].issued, other.counters[i].issued);
      counters[i].done = std::max(counters[i].done, other.counters[i].done);
    }
    written_back = std::max(written_back, other.written_back);
  }
  bool operator==(const Progress&) const = default;
};

using GroupProgress = std::vector<Progress>;  // by wave

inline void join(GroupProgress& into, const GroupProgress& other) {
  for (size_t wave = 0; wave < into.size(); ++wave) into[wave].join(other[wave]);
}

// The progress of any number of workgroups. It is an immutable trie whose copies share their
// nodes, so a counter that a whole grid passes through costs each workgroup only what it adds.
class GridProgress {
 public:
  GridProgress() = default;

  GridProgress(u32 group, const GroupProgress& progress) {
    auto node = std::make_shared<Node>();
    root_ = node;
    for (; group; group /= kWays) {
      const auto child = std::make_shared<Node>();
      node->children[group % kWays] = child;
      node = child;
    }
    node->own = std::make_shared<GroupProgress>(progress);
  }

  const GroupProgress* find(u32 group) const {
    const Node* node = root_.get();
    for (; node && group; group /= kWays) node = node->children[group % kWays].get();
    return node ? node->own.get() : nullptr;
  }

  void join(const GridProgress& other) { root_ = joined(root_, other.root_); }

 private:
  static constexpr u32 kWays = 4;
  template <class T>
  using Shared = std::shared_ptr<const T>;

  struct Node {
    Shared<GroupProgress> own;
    std::array<Shared<Node>, kWays> children;

    void join(const Node& other) {
      own = joined(own, other.own);
      for (u32 i = 0; i < kWays; ++i) children[i] = joined(children[i], other.children[i]);
    }
    bool operator==(const Node&) const = default;
  };

  template <class T>
  static Shared<T> joined(const Shared<T>& a, const Shared<T>& b) {
    if (!a || !b || a == b) return a ? a : b;
    T both = *a;
    if constexpr (std::is_same_v<T, Node>)
      both.join(*b);
    else
      gfx950::join(both, *b);
    return both == *b ? b : both == *a ? a : std::make_shared<T>(std::move(both));
  }

  Shared<Node> root_;
};

// What a write tells the wave that reads it: all that the writer knew.
struct Signal {
  u32 group = 0;
  GridProgress known;
  GridProgress in_l1;   // see Clock; it means something only to the same workgroup
  bool is_sum = false;  // it includes the signals of all earlier atomics on its word

  void join(const Signal& earlier) {
    known.join(earlier.known);
    if (earlier.group == group) in_l1.join(earlier.in_l1);
  }
};

// What one wave knows.
struct Clock {
  GroupProgress siblings;  // the waves of its own workgroup
  GridProgress others;
  GridProgress in_l1;  // `others` as of the last invalidation of L1, past which nothing is stale

  void join(const Clock& other) {
    gfx950::join(siblings, other.siblings);
    others.join(other.others);
    in_l1.join(other.in_l1);
  }
};

}  // namespace gfx950
