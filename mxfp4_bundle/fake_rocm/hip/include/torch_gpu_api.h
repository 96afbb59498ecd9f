// The streams, guards and checks of torch's GPU half, for one device.
// Each has three spellings: CUDA's, HIP's, and the one that older hipify writes.
#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <hip/hip_runtime_api.h>

namespace c10::cuda {

// A stream's id is its HIP handle.
class CUDAStream {
 public:
  explicit CUDAStream(Stream stream) : stream_(stream) {}

  Stream unwrap() const { return stream_; }
  operator Stream() const { return stream_; }
  hipStream_t stream() const { return reinterpret_cast<hipStream_t>(id()); }
  operator hipStream_t() const { return stream(); }
  StreamId id() const { return stream_.id(); }
  DeviceIndex device_index() const { return 0; }
  bool query() const { return stream_.query(); }
  void synchronize() const { stream_.synchronize(); }

 private:
  Stream stream_;
};

inline const impl::DeviceGuardImplInterface& gpu() { return *impl::getDeviceGuardImpl(kCUDA); }
inline CUDAStream getStreamFromPool(bool is_urgent = false, DeviceIndex index = 0) {
  return CUDAStream(gpu().getStreamFromGlobalPool({kCUDA, index}, is_urgent));
}
inline CUDAStream getStreamFromExternal(hipStream_t handle, DeviceIndex) {
  return CUDAStream(Stream(Stream::UNSAFE, {kCUDA, 0}, reinterpret_cast<StreamId>(handle)));
}

struct CUDAGuard : OptionalDeviceGuard {
  using OptionalDeviceGuard::OptionalDeviceGuard;
  explicit CUDAGuard(DeviceIndex index) : CUDAGuard(Device(kCUDA, index)) {}
  void set_device(Device device) { reset_device(device); }
  void set_index(DeviceIndex index) { reset_device({kCUDA, index}); }
};

inline DeviceIndex device_count() { return 1; }
inline DeviceIndex current_device() { return 0; }
inline void set_device(DeviceIndex) {}
inline void device_synchronize() { (void)hipDeviceSynchronize(); }

using HIPStream = CUDAStream;
using HIPGuard = CUDAGuard;
using HIPStreamMasqueradingAsCUDA = CUDAStream;
using HIPGuardMasqueradingAsCUDA = CUDAGuard;

#define MXB_SPELLING(GPU, suffix)                                                                  \
  using Optional##GPU##Guard##suffix = CUDAGuard;                                                  \
  using GPU##StreamGuard##suffix = StreamGuard;                                                    \
  inline CUDAStream getCurrent##GPU##Stream##suffix(DeviceIndex = -1) {                            \
    return CUDAStream(gpu().getStream({kCUDA, 0}));                                                \
  }                                                                                                \
  inline void setCurrent##GPU##Stream##suffix(CUDAStream stream) { gpu().exchangeStream(stream); } \
  inline CUDAStream getDefault##GPU##Stream##suffix(DeviceIndex = -1) {                            \
    return getStreamFromExternal(nullptr, 0);                                                      \
  }
MXB_SPELLING(CUDA, )
MXB_SPELLING(HIP, )
MXB_SPELLING(HIP, MasqueradingAsCUDA)
#undef MXB_SPELLING

}  // namespace c10::cuda

namespace c10::hip {
using namespace c10::cuda;
}

namespace at::cuda {

using namespace c10::cuda;

inline int warp_size() { return 64; }
inline bool is_available() { return true; }
inline hipDeviceProp_t* getDeviceProperties(c10::DeviceIndex) {
  static hipDeviceProp_t properties;
  (void)hipGetDeviceProperties(&properties, 0);
  return &properties;
}
inline hipDeviceProp_t* getCurrentDeviceProperties() { return getDeviceProperties(0); }

}  // namespace at::cuda

namespace at::hip {
using namespace at::cuda;
}

#define C10_HIP_CHECK(call)                                                          \
  do {                                                                               \
    const hipError_t __status = (call);                                              \
    TORCH_CHECK(__status == hipSuccess, "HIP error: ", hipGetErrorString(__status)); \
  } while (0)
#define C10_CUDA_CHECK(call) C10_HIP_CHECK(call)
#define AT_CUDA_CHECK(call) C10_HIP_CHECK(call)
#define C10_HIP_KERNEL_LAUNCH_CHECK() C10_HIP_CHECK(hipGetLastError())
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_HIP_KERNEL_LAUNCH_CHECK()
