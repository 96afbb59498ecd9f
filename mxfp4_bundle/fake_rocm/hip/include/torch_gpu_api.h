// The streams, guards and checks of torch's GPU half, for one device.
// Each has three spellings: CUDA's, HIP's, and the one that older hipify writes.
#pragma once

extern "C" hipStream_t mxfp4_current_stream();
extern "C" void mxfp4_set_current_stream(hipStream_t);

namespace c10::cuda {

struct CUDAStream {
  hipStream_t handle = nullptr;

  hipStream_t stream() const { return handle; }
  operator hipStream_t() const { return stream(); }
  StreamId id() const { return StreamId(handle); }
  DeviceIndex device_index() const { return 0; }
  bool query() const { return hipStreamQuery(handle) == hipSuccess; }
  void synchronize() const { (void)hipStreamSynchronize(handle); }
};

struct CUDAStreamGuard {
  explicit CUDAStreamGuard(CUDAStream stream) { mxfp4_set_current_stream(stream); }
  ~CUDAStreamGuard() { mxfp4_set_current_stream(outer); }
  hipStream_t outer = mxfp4_current_stream();
};

// There is no other device to switch to, whatever it is given.
struct CUDAGuard {
  CUDAGuard() = default;
  template <class T>
  explicit CUDAGuard(const T&) {}
  template <class T>
  void set_device(const T&) {}
  void set_index(DeviceIndex) {}
};

inline DeviceIndex device_count() { return 1; }
inline DeviceIndex current_device() { return 0; }
inline void set_device(DeviceIndex) {}
inline void device_synchronize() { (void)hipDeviceSynchronize(); }

using HIPStream = CUDAStream;
using HIPGuard = CUDAGuard;
using HIPStreamMasqueradingAsCUDA = CUDAStream;
using HIPGuardMasqueradingAsCUDA = CUDAGuard;

#define MXB_SPELLING(GPU, suffix)                                       \
  using Optional##GPU##Guard##suffix = CUDAGuard;                       \
  using GPU##StreamGuard##suffix = CUDAStreamGuard;                     \
  inline CUDAStream getCurrent##GPU##Stream##suffix(DeviceIndex = -1) { \
    return {mxfp4_current_stream()};                                    \
  }                                                                     \
  inline CUDAStream getDefault##GPU##Stream##suffix(DeviceIndex = -1) { return {}; }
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

namespace torch::cuda {
// Static, since libtorch has functions of these names that know of no GPU.
static inline bool is_available() { return true; }
static inline c10::DeviceIndex device_count() { return 1; }
static inline void synchronize(int64_t = -1) { (void)hipDeviceSynchronize(); }
}  // namespace torch::cuda

#define C10_HIP_CHECK(call)                                                          \
  do {                                                                               \
    const hipError_t __status = (call);                                              \
    TORCH_CHECK(__status == hipSuccess, "HIP error: ", hipGetErrorString(__status)); \
  } while (0)
#define C10_CUDA_CHECK(call) C10_HIP_CHECK(call)
#define AT_CUDA_CHECK(call) C10_HIP_CHECK(call)
#define C10_HIP_KERNEL_LAUNCH_CHECK() C10_HIP_CHECK(hipGetLastError())
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_HIP_KERNEL_LAUNCH_CHECK()
