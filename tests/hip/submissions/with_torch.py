"""The usual form: torch's implicit headers and generated bindings."""

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/hip/HIPGuard.h>
#include <hip/hip_bf16.h>

__global__ void widen(const at::BFloat16* from, c10::Half* to, int n) {
  to[threadIdx.x] = std::max(float(from[threadIdx.x]), float(n));
}

torch::Tensor run(torch::Tensor input) {
  TORCH_CHECK(input.is_cuda() && input.device().type() == c10::DeviceType::CUDA, "not on the GPU");
  TORCH_CHECK(input.dim() == 2, "needs ", 2, " dimensions");
  const at::cuda::OptionalCUDAGuard guard(device_of(input));
  static auto scratch = torch::zeros({4}, torch::dtype(torch::kInt).device("cuda"));
  auto options = torch::TensorOptions().dtype(torch::kHalf).device(torch::kCUDA, 0);
  auto output = torch::empty({input.size(0), input.stride(0)}, options).cuda();
  const int blocks = at::cuda::getCurrentDeviceProperties()->multiProcessorCount;
  widen<<<blocks, 64, 0, at::cuda::getCurrentCUDAStream()>>>(
      input.contiguous().data_ptr<at::BFloat16>(), output.data_ptr<at::Half>(), input.numel());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  torch::cuda::synchronize();
  return output.slice(0, 0, 1);
}
"""

module = load_inline(
    "with_torch",
    "torch::Tensor run(torch::Tensor input);",
    SOURCE,
    functions=["run"],
    extra_cuda_cflags=["-O3"],
)
given = torch.ones(3, 5, dtype=torch.bfloat16, device="cuda")
output = module.run(given)
RESULT = {"pointers": [given.data_ptr(), output.data_ptr()]}
RESULT["output"] = [list(output.shape), str(output.dtype)]
try:
    module.run(given[0])
except RuntimeError as error:
    RESULT["refusal"] = str(error)
