// torch's real headers, as a HIP compiler can take them. Precompiled.
#pragma once

#include <hip/hip_runtime.h>

// These see the HIP compiler, so that their types work in device code.
#include <ATen/core/TensorAccessor.h>
#include <c10/macros/Macros.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

// The rest would ask for Thrust.
#pragma push_macro("__HIPCC__")
#undef __HIPCC__
#include <torch/csrc/python_headers.h>

#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/cuda.h>
#include <torch/library.h>
#include <torch/types.h>
#include <torch/utils.h>
#include <torch/version.h>

// Empty unless the source uses torch's C++ frontend, which doubles the time: see torch_cpp.py.
#include <torch/extension.h>
#pragma pop_macro("__HIPCC__")

// Sources lean on the frontend for these.
#include <chrono>
#include <deque>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <queue>
#include <random>
#include <set>
#include <thread>

#include "torch_gpu_api.h"
