// The layouts are those of ROCm's device library (ockl) and of its HSA signals.
#include "hostcall.hpp"

namespace gfx950 {
namespace {

constexpr u64 kPackets = 1 << 13;  // one for each wave that the chip holds
constexpr u32 kPrintfService = 2;
constexpr size_t kMostMessages = 10'000, kLongestMessage = 1 << 12;

}  // namespace

struct Hostcall::Memory {
  struct Header {
    u64 next, lanes;
    u32 service, is_ready;
  };
  struct Signal {
    u64 kind, value;
    u64* mailbox;  // unless it is null, raising the signal interrupts the host
    u64 event, padding[4];
  };
  using Payload = u64[kLanes][8];

  Header* first_header;
  Payload* first_payload;
  Signal* doorbell;
  u64 free_stack, ready_stack, index_mask;  // a stack's top is an index, under a tag

  Signal signal;
  u64 mailbox;
  Header headers[kPackets];
  Payload payloads[kPackets];
};

u64 Hostcall::open(GlobalMemory& memory) {
  if (!memory_) {
    memory_.reset(new Memory);
    memory.add({.name = "printf's buffer",
                .data = reinterpret_cast<u8*>(memory_.get()),
                .size = sizeof(Memory),
                .is_shared_with_host = true});
  }
  Memory& m = *memory_;
  m.first_header = m.headers, m.first_payload = m.payloads, m.doorbell = &m.signal;
  m.free_stack = 1, m.ready_stack = 0, m.index_mask = kPackets - 1;
  m.signal = {.kind = 1, .mailbox = &m.mailbox};
  for (u64 i = 0; i < kPackets; ++i) m.headers[i] = {.next = (i + 1) % kPackets};
  unfinished_.clear();
  return reinterpret_cast<u64>(&m);
}

void Hostcall::serve() {
  if (!memory_) return;
  for (u64 top = std::exchange(memory_->ready_stack, 0), left = kPackets; top && left; --left) {
    Memory::Header& header = memory_->headers[top % kPackets];
    if (header.service != kPrintfService) unsupported("a call to the host other than printf");
    for_lanes(header.lanes, [&](u32 lane) { print(memory_->payloads[top % kPackets][lane]); });
    header.is_ready = 0;
    top = header.next;
  }
}

// A message comes in pieces of up to seven words. The first slot describes the piece, and takes
// the answer.
void Hostcall::print(u64* slots) {
  const bool begins = bits(slots[0], 0, 1), ends = bits(slots[0], 1, 1);
  const u64 id = begins ? next_id_++ : slots[0] >> 8;
  Message& message = unfinished_[id];
  if (message.size() < kLongestMessage)
    message.insert(message.end(), slots + 1, slots + 1 + bits(slots[0], 5, 3));
  slots[0] = ends ? 0 : id << 8;
  if (!ends) return;
  ++message_count;
  if (messages.size() < kMostMessages) messages.push_back(std::move(message));
  unfinished_.erase(id);
}

}  // namespace gfx950
