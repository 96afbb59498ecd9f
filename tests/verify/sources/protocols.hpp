// Hand-offs built from steps, of which `Omitted` leaves one out. test_protocols.py picks the rest.
#include <hip/hip_runtime.h>

enum Omitted { kNothing, kRelease, kGather, kWait, kAcquire, kSpread, kReuse };
enum Caches { kFences, kAssembly, kCacheBits };
enum Signal { kFlag, kExchange, kCounter, kTicket };

#define RELAXED_AGENT __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT

// With nothing that the compiler adds to __syncthreads.
__device__ inline void barrier() { asm volatile("s_waitcnt lgkmcnt(0)\ns_barrier" ::: "memory"); }

template <Caches kCaches, Signal kSignal, bool kOneWaveFences, int kWords, Omitted kOmitted>
struct Handoff {
  static __device__ void put(unsigned* to, unsigned value) {
    for (int i = 0; i < kWords; ++i) {
      if (kCaches == kCacheBits)
        __hip_atomic_store(to + i, value, RELAXED_AGENT);
      else
        to[i] = value;
    }
  }

  static __device__ unsigned get(unsigned* from) {
    const bool skips_l1 = kCaches == kCacheBits && kOmitted != kAcquire;
    return skips_l1 ? __hip_atomic_load(from + kWords - 1, RELAXED_AGENT) : from[kWords - 1];
  }

  static __device__ void write_back() {
    if (kOmitted == kRelease) return;
    if (kCaches == kFences) __threadfence();
    if (kCaches == kAssembly) asm volatile("buffer_wbl2 sc1" ::: "memory");
    asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  }

  static __device__ void invalidate() {
    if (kOmitted == kAcquire) return;
    if (kCaches == kFences) __threadfence();
    if (kCaches == kAssembly) asm volatile("s_waitcnt vmcnt(0)\nbuffer_inv sc1" ::: "memory");
  }

  // Returns, to thread 0, how many signals came before.
  static __device__ unsigned release(unsigned* flag) {
    constexpr bool kIsLate = kOneWaveFences && kCaches != kCacheBits;
    if (kIsLate) asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
    if (!kIsLate) write_back();
    if (kOmitted != kGather) barrier();
    if (threadIdx.x) return 0;
    if (kIsLate) write_back();
    if (kSignal == kFlag) return __hip_atomic_store(flag, 1, RELAXED_AGENT), 0;
    return kSignal == kExchange ? atomicExch(flag, 1) : atomicAdd(flag, 1);
  }

  static __device__ void acquire(unsigned* flag) {
    if (threadIdx.x == 0) {
      while (kOmitted != kWait && kSignal != kTicket && !__hip_atomic_load(flag, RELAXED_AGENT)) {
      }
      if (kOneWaveFences) invalidate();
    }
    if (kOmitted != kSpread) barrier();
    if (!kOneWaveFences) invalidate();
  }

  // Each workgroup adds one to what the one before it made, or the last to arrive sums them all.
  static __device__ void run(unsigned* data, unsigned* flags, unsigned* out) {
    const unsigned group = blockIdx.x, mirror = blockDim.x - 1 - threadIdx.x;
    const auto place = [&](unsigned of, unsigned thread) {
      return data + (of * blockDim.x + thread) * kWords;
    };
    unsigned value = 1;
    if (kSignal != kTicket && group) {
      acquire(flags + group - 1);
      value += get(place(group - 1, mirror));
    }
    put(place(group, threadIdx.x), value);
    const unsigned ticket = release(flags + (kSignal == kTicket ? 0 : group));
    if (kSignal == kTicket) {
      __shared__ unsigned drawn;
      if (threadIdx.x == 0) drawn = ticket;
      barrier();
      if (kOmitted == kWait ? group : drawn != gridDim.x - 1) return;
      acquire(flags);
      value = 0;
      for (unsigned each = 0; each < gridDim.x; ++each) value += get(place(each, mirror));
    } else if (group != gridDim.x - 1) {
      return;
    }
    out[threadIdx.x] = value;
  }
};

// Waves pass values round through one buffer in LDS, once for each workgroup of the grid.
template <bool kByFlags, Omitted kOmitted>
struct Exchange {
  static __device__ void meet(unsigned* arrived, unsigned times) {
    if (!kByFlags) return barrier();
    if (threadIdx.x % 64 == 0)
      __hip_atomic_fetch_add(arrived, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
    while (__hip_atomic_load(arrived, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP) <
           times * blockDim.x / 64) {
    }
  }

  static __device__ void run(unsigned*, unsigned*, unsigned* out) {
    __shared__ unsigned buffer[1024], written, read;
    if (threadIdx.x == 0) written = read = 0;
    barrier();
    unsigned value = 0;
    for (unsigned round = 1; round <= gridDim.x; ++round) {
      buffer[threadIdx.x] = value + 1;
      if (kOmitted != kWait) meet(&written, round);
      asm volatile("" ::: "memory");
      value = buffer[blockDim.x - 1 - threadIdx.x];
      asm volatile("" : "+v"(value)::"memory");
      if (kOmitted != kReuse) meet(&read, round);
    }
    if (blockIdx.x == 0) out[threadIdx.x] = value;
  }
};

#define PROTOCOL(name, ...)                                                         \
  extern "C" __global__ void name(unsigned* data, unsigned* flags, unsigned* out) { \
    __VA_ARGS__::run(data, flags, out);                                             \
  }
