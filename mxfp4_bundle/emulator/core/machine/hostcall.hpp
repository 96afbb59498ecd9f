// The host's side of ROCm's hostcall protocol, through which device printf and assert speak.
#pragma once

#include <memory>

#include "memory.hpp"

namespace gfx950 {

class Hostcall {
 public:
  // What one lane printed: a word of flags, the format, and its arguments.
  using Message = std::vector<u64>;

  // Returns the address that kernels take as a hidden argument.
  u64 open(GlobalMemory& memory);
  // Answers every packet that is ready.
  void serve();

  std::vector<Message> messages;  // the first of those that have ended
  u64 message_count = 0;

 private:
  struct Memory;
  void print(u64* slots);

  std::shared_ptr<Memory> memory_;
  std::map<u64, Message> unfinished_;
  u64 next_id_ = 0;
};

}  // namespace gfx950
