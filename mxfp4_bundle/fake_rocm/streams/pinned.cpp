// The host uses pinned memory with plain loads and stores. To see those, each page with bytes that
// a stream may still be using is protected. A fault on such a byte is a touch, which is kept for
// Python. For any other byte the page is opened for one instruction, under the trap flag.
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>

namespace {

constexpr uint64_t kPage = 4096;
constexpr greg_t kTrapFlag = 0x100, kFaultOnWrite = 2;

struct Watch {
  uint64_t size;
  uint8_t* forbidden;  // for each byte, PROT_READ and PROT_WRITE
};

struct Touch {
  uint64_t address, offset, is_write;
  void* stack[16];  // zeros follow the last caller
};

// The handlers may take this, because the code that holds it touches no watched page.
std::mutex mutex;
std::map<uint64_t, Watch> watches;  // by address
std::deque<Touch> touches;
std::atomic<int> device_work = 0;
struct sigaction outer_fault, outer_trap;
int (*add_pending_call)(void*, void*);
void* on_touch;

// One instruction can read two pages and write two.
thread_local uint64_t opened[4];
thread_local unsigned opened_count = 0;

void protect(uint64_t address, uint64_t size, int forbidden) {
  mprotect(reinterpret_cast<void*>(address), size, (PROT_READ | PROT_WRITE) & ~forbidden);
}

auto watch_at(uint64_t address) {
  auto after = watches.upper_bound(address);
  if (after == watches.begin()) return watches.end();
  --after;
  return address - after->first < after->second.size ? after : watches.end();
}

void close_page(uint64_t start, const Watch& watch, uint64_t page) {
  const uint8_t* bytes = watch.forbidden + (page - start);
  protect(page, kPage, *std::max_element(bytes, bytes + kPage));
}

void end_watch(decltype(watches)::iterator found) {
  protect(found->first, found->second.size, 0);
  std::free(found->second.forbidden);
  watches.erase(found);
}

// Another thread may have ended the watch since this one faulted, so a fault gets a second try.
thread_local uint64_t retried = 0;

void on_fault(int, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const uint64_t address = uint64_t(info->si_addr), page = address & -kPage;
  const bool is_write = registers[REG_ERR] & kFaultOnWrite;
  const std::lock_guard lock(mutex);
  const auto found = watch_at(address);
  if (found == watches.end()) {
    if (info->si_code <= 0 || retried == address) sigaction(SIGSEGV, &outer_fault, nullptr);
    if (info->si_code <= 0) raise(SIGSEGV);  // it was sent, and so will not come again
    retried = address;
    return;
  }
  retried = 0;
  const uint64_t offset = address - found->first;
  if (device_work) return protect(page, kPage, 0);  // until its footprint is watched
  if (found->second.forbidden[offset] & (is_write ? PROT_WRITE : PROT_READ)) {
    Touch& touch = touches.emplace_back(Touch{found->first, offset, is_write});
    backtrace(touch.stack, std::size(touch.stack));
    end_watch(found);
    return void(add_pending_call(on_touch, nullptr));
  }
  protect(page, kPage, 0);
  opened[opened_count++ % std::size(opened)] = page;
  registers[REG_EFL] |= kTrapFlag;
}

void on_trap(int, siginfo_t*, void* context) {
  if (!opened_count) return sigaction(SIGTRAP, &outer_trap, nullptr), void(raise(SIGTRAP));
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
  const std::lock_guard lock(mutex);
  while (opened_count) {
    const uint64_t page = opened[--opened_count % std::size(opened)];
    const auto found = watch_at(page);
    if (found != watches.end()) close_page(found->first, found->second, page);
  }
}

// Each time, because Python's faulthandler may have taken the signal since.
void handle(int signal, void (*handler)(int, siginfo_t*, void*), struct sigaction& outer) {
  struct sigaction ours = {}, before;
  ours.sa_sigaction = handler;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(signal, &ours, &before);
  if (before.sa_sigaction != handler) outer = before;
}

}  // namespace

extern "C" {

void call_on_touch(decltype(add_pending_call) add, void* function) {
  void* here;
  backtrace(&here, 1);  // its first call loads a library, which a signal handler must not
  add_pending_call = add, on_touch = function;
}

// `edges` has the start and the end of each run of bytes that the device uses.
void watch(uint64_t address, uint64_t size, const uint64_t* edges, uint64_t count, bool is_write) {
  handle(SIGSEGV, on_fault, outer_fault);
  handle(SIGTRAP, on_trap, outer_trap);
  const std::lock_guard lock(mutex);
  Watch& watch = watches[address];
  watch.size = (size + kPage - 1) & -kPage;
  if (!watch.forbidden) watch.forbidden = static_cast<uint8_t*>(std::calloc(watch.size, 1));
  for (uint64_t run = 0; run < count; run += 2) {
    for (uint64_t at = edges[run]; at < edges[run + 1]; ++at)
      watch.forbidden[at] |= PROT_WRITE | (is_write ? PROT_READ : 0);
  }
  for (uint64_t page = edges[0] & -kPage; page < edges[count - 1]; page += kPage)
    close_page(address, watch, address + page);
}

void unwatch(uint64_t address) {
  const std::lock_guard lock(mutex);
  if (const auto found = watches.find(address); found != watches.end()) end_watch(found);
}

bool take_touch(Touch* out) {
  const std::lock_guard lock(mutex);
  if (touches.empty()) return false;
  *out = touches.front();
  touches.pop_front();
  return true;
}

void count_device_work(int change) { device_work += change; }

}  // extern "C"
