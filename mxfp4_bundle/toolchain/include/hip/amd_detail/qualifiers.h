// For the functions of our own headers.
#pragma once

#include <hip/hip_runtime.h>

#define MXB_BOTH inline __host__ __device__
#define MXB_DEVICE inline __device__
