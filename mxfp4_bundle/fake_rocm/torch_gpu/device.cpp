// Gives any build of torch a real `cuda:0`: an allocator, a device guard and the CUDA hooks, as a
// backend from outside its tree would. Whatever touches the emulator goes to backend.py.
//
// Methods that only some releases of torch have are written without `override`.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/transformers/attention.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <mutex>

namespace at::native {
TORCH_API void resize_bytes_cpu(StorageImpl* storage, size_t bytes);  // its header is slow to read
}

namespace {

using namespace c10;

const Device kGpu(kCUDA, 0);
constexpr int64_t kFailed = -1;
constexpr size_t kBlockBytes = 512, kSmallBytes = 1 << 20;  // as torch's own allocator counts

int64_t (*handler)(const char* method, uint64_t, uint64_t, uint64_t);
size_t total_bytes;
thread_local std::string failure;
thread_local StreamId current_stream = 0;
thread_local const std::string* next_tensor = nullptr;  // its type and shape, in words

template <class A = int, class B = int, class C = int>
int64_t python(const char* method, A a = 0, B b = 0, C c = 0) {
  TORCH_CHECK(handler, "the emulated GPU has shut down");
  const int64_t result = handler(method, uint64_t(a), uint64_t(b), uint64_t(c));
  TORCH_CHECK(result != kFailed, failure);
  return result;
}

// Memory and events that torch has let go of. A destructor can run at any time, so Python collects
// these when it is ready to.
struct Released {
  std::mutex mutex;
  std::vector<void*> handles;
}& released = *new Released;

void release(void* handle) {
  const std::lock_guard lock(released.mutex);
  released.handles.push_back(handle);
}

template <class Base>
struct EmulatorMemory : Base {
  void copy_data(void* to, const void* from, size_t bytes) const override {
    python("copy", to, from, bytes);
  }
};

struct PinnedAllocator
    : EmulatorMemory<Allocator>{DataPtr allocate(size_t bytes) override{
          void* data = reinterpret_cast<void*>(bytes ? python("allocate_pinned", bytes) : 0);
return {data, data, release, kCPU};
}  // namespace
}
&pinned_allocator = *new PinnedAllocator;

struct GpuAllocator : EmulatorMemory<DeviceAllocator> {
  DataPtr allocate(size_t bytes) override {
    if (!bytes) return {nullptr, kGpu};
    TORCH_CHECK_WITH(OutOfMemoryError, bytes <= getMemoryInfo(0).first,
                     "HIP out of memory. Tried to allocate ", bytes, " bytes");
    const char* words = next_tensor ? next_tensor->c_str() : "";
    void* data = reinterpret_cast<void*>(python("allocate", bytes, words));
    const std::lock_guard lock(mutex);
    count(sizes[data] = bytes, &CachingAllocator::Stat::increase);
    tell_profiler(data, bytes);
    return {data, data, free, kGpu};
  }
  static void free(void* data);

  void count(size_t bytes, void (CachingAllocator::Stat::*change)(size_t)) {
    using enum CachingAllocator::StatType;
    const size_t rounded = (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
    for (const auto pool : {AGGREGATE, rounded <= kSmallBytes ? SMALL_POOL : LARGE_POOL}) {
      const size_t at = size_t(pool);
      (stats.allocation[at].*change)(1);
      (stats.active[at].*change)(1);
      (stats.requested_bytes[at].*change)(bytes);
      (stats.allocated_bytes[at].*change)(rounded);
      (stats.active_bytes[at].*change)(rounded);
      // The least that a cache would hold.
      const int64_t lack = stats.allocated_bytes[at].current - stats.reserved_bytes[at].current;
      if (lack > 0) stats.reserved_bytes[at].increase(lack);
    }
  }

  void tell_profiler(void* data, int64_t change) {
    reportMemoryUsageToProfiler(data, change, stats.allocated_bytes[0].current,
                                stats.reserved_bytes[0].current, kGpu);
  }

  void reset(void (CachingAllocator::Stat::*how)()) {
    const std::lock_guard lock(mutex);
    for (auto* pools : {&stats.allocation, &stats.active, &stats.requested_bytes,
                        &stats.allocated_bytes, &stats.active_bytes, &stats.reserved_bytes}) {
      for (auto& stat : *pools) (stat.*how)();
    }
  }

  bool initialized() override { return true; }
  void emptyCache(MempoolId_t) override {
    const std::lock_guard lock(mutex);
    for (size_t at = 0; auto& reserved : stats.reserved_bytes)
      reserved.decrease(reserved.current - stats.allocated_bytes[at++].current);
  }
  void recordStream(const DataPtr& data, Stream stream) override {
    python("record_stream", data.get(), stream.id());
  }
  CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex) override { return stats; }
  void resetAccumulatedStats(DeviceIndex) override {
    reset(&CachingAllocator::Stat::reset_accumulated);
  }
  void resetPeakStats(DeviceIndex) override { reset(&CachingAllocator::Stat::reset_peak); }
  std::pair<size_t, size_t> getMemoryInfo(DeviceIndex) override {
    return {total_bytes - stats.allocated_bytes[0].current, total_bytes};
  }

  std::mutex mutex;
  std::unordered_map<void*, size_t> sizes;
  CachingDeviceAllocator::DeviceStats stats;
}& allocator = *new GpuAllocator;

void GpuAllocator::free(void* data) {
  const std::lock_guard lock(allocator.mutex);
  const int64_t bytes = allocator.sizes.extract(data).mapped();
  allocator.count(bytes, &CachingAllocator::Stat::decrease);
  allocator.tell_profiler(data, -bytes);
  release(data);
}

// A stream's id is its HIP handle.
Stream stream_of(StreamId id) { return Stream(Stream::UNSAFE, kGpu, id); }

struct Guard : impl::DeviceGuardImplInterface{DeviceType type() const override{return kCUDA;
}
DeviceIndex deviceCount() const noexcept override { return 1; }
Device getDevice() const override { return kGpu; }
void setDevice(Device device) const override {
  TORCH_CHECK(device.index() <= 0, "HIP error: invalid device ordinal");
}
Device exchangeDevice(Device device) const override { return setDevice(device), kGpu; }
void uncheckedSetDevice(Device) const noexcept override {}
void synchronizeDevice(DeviceIndex) const override { python("synchronize"); }

Stream getStream(Device) const override { return stream_of(current_stream); }
Stream getDefaultStream(Device) const override { return stream_of(0); }
Stream getStreamFromGlobalPool(Device device, bool is_urgent) const override {
  return setDevice(device), stream_of(python("pooled_stream", is_urgent));
}
Stream getNewStream(Device device, int priority) const override {
  return getStreamFromGlobalPool(device, priority < 0);
}
Stream exchangeStream(Stream stream) const override {
  return stream_of(std::exchange(current_stream, stream.id()));
}
void* getStreamNativeHandle(Stream stream) const { return reinterpret_cast<void*>(stream.id()); }
bool isStreamCapturing(const Stream& stream) const { return python("is_capturing", stream.id()); }
void synchronizeStream(const Stream& stream) const override {
  python("synchronize_stream", stream.id());
}
// A query that succeeds tells the host as much as a wait does.
bool queryStream(const Stream& stream) const override { return synchronizeStream(stream), true; }
void recordDataPtrOnStream(const DataPtr& data, const Stream& stream) const override {
  allocator.recordStream(data, stream);
}

void record(void** event, const Stream& stream, DeviceIndex, EventFlag) const override {
  *event = reinterpret_cast<void*>(python("record_event", *event, stream.id()));
}
void block(void* event, const Stream& stream) const override {
  if (event) python("wait_event", event, stream.id());
}
void synchronizeEvent(void* event) const override {
  if (event) python("synchronize_event", event);
}
bool queryEvent(void* event) const override { return synchronizeEvent(event), true; }
double elapsedTime(void* start, void* end, DeviceIndex) const override {
  return 1e-6 * (python("event_nanoseconds", end) - python("event_nanoseconds", start));
}
void destroyEvent(void* event, DeviceIndex) const noexcept override { release(event); }
}
&guard = *new Guard;

// It holds a state of the CPU's generator, which operations.py draws from.
struct Generator : at::CPUGeneratorImpl {
  Generator() { device_ = kGpu, key_set_ = DispatchKeySet(DispatchKey::CUDA); }
  at::CPUGeneratorImpl* clone_impl() const override {
    auto* copy = new Generator;
    copy->set_state(*get_state());
    return copy;
  }
};

struct Hooks : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasROCM() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  int getNumGPUs() const override { return 1; }
  DeviceIndex deviceCount() const override { return 1; }
  DeviceIndex current_device() const override { return 0; }
  DeviceIndex getCurrentDevice() const override { return 0; }
  void deviceSynchronize(DeviceIndex index) const override { guard.synchronizeDevice(index); }
  Device getDeviceFromPtr(void*) const override { return kGpu; }
  bool isPinnedPtr(const void* data) const override { return python("is_pinned", data); }
  Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator; }
  Allocator* getCUDADeviceAllocator() const override { return &allocator; }
  at::Generator getNewGenerator(DeviceIndex) const override {
    return at::make_generator<Generator>();
  }
  const at::Generator& getDefaultGenerator(DeviceIndex index) const override {
    static const at::Generator& generator = *new at::Generator(getNewGenerator(index));
    return generator;
  }
};

template <class Make>
at::Tensor allocating(IntArrayRef size, std::optional<ScalarType> given,
                      std::optional<Device> device, Make make) {
  guard.setDevice(device.value_or(kGpu));
  const ScalarType type = dtype_or_default(given);
  const std::string words = str(getDtypeNames(type).first, size);
  next_tensor = &words;
  const auto forget = std::shared_ptr<void>(nullptr, [](void*) { next_tensor = nullptr; });
  return make(&allocator, DispatchKeySet(DispatchKey::CUDA), type);
}

at::Tensor empty(IntArrayRef size, std::optional<ScalarType> type, std::optional<Layout>,
                 std::optional<Device> device, std::optional<bool> is_pinned,
                 std::optional<MemoryFormat> format) {
  TORCH_CHECK(is_pinned != true, "Only dense CPU tensors can be pinned");
  return allocating(size, type, device,
                    [&](auto... how) { return at::detail::empty_generic(size, how..., format); });
}

at::Tensor empty_strided(IntArrayRef size, IntArrayRef stride, std::optional<ScalarType> type,
                         std::optional<Layout>, std::optional<Device> device, std::optional<bool>) {
  return allocating(size, type, device, [&](auto... how) {
    return at::detail::empty_strided_generic(size, stride, how...);
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void attach(decltype(handler) python_side, size_t memory_bytes) {
  handler = python_side, total_bytes = memory_bytes;
  // torch has made its hooks by now, and keeps that object for good. So it becomes ours in place.
  static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
  impl::device_guard_impl_registry[size_t(kCUDA)] = &guard;
  SetAllocator(kCUDA, &allocator, UINT8_MAX);
  // With nothing to choose a fused kernel, attention is done in plain operations.
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(nullptr);
  auto* aten = new torch::Library(torch::Library::IMPL, "aten", DispatchKey::CUDA, __FILE__, 0);
  aten->impl("empty.memory_format", empty);
  aten->impl("empty_strided", empty_strided);
}
void detach() { handler = nullptr; }
void fail(const char* message) { failure = message; }

StreamId get_stream() { return current_stream; }
void set_stream(StreamId stream) { current_stream = stream; }

void* take_released() {
  const std::lock_guard lock(released.mutex);
  if (released.handles.empty()) return nullptr;
  void* handle = released.handles.back();
  released.handles.pop_back();
  return handle;
}

// Returns what went wrong, if anything.
const char* resize_storage(StorageImpl* storage, size_t bytes) try {
  return at::native::resize_bytes_cpu(storage, bytes), nullptr;
} catch (const Error& error) {
  return (failure = error.what_without_backtrace()).c_str();
}

}  // extern "C"
#pragma GCC visibility pop
