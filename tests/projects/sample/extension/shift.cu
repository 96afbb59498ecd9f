#include <ATen/cuda/CUDAContext.h>
#include <torch/extension.h>

__global__ void add_one(float* x) { x[threadIdx.x] += 1; }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("add_one", [](torch::Tensor x) {
    add_one<<<1, x.numel(), 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
  });
}
