"""A launch gives the same results and findings on any number of cores."""

import struct

import numpy as np
import pytest

from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.toolchain.device import compile_device

SOURCE = r"""
#include <hip/hip_runtime.h>
#define KERNEL(name, body)                             \
  extern "C" __global__ void name(int* words) {        \
    const int i = blockIdx.x * 64 + threadIdx.x;       \
    body;                                              \
  }
KERNEL(apart, words[i] += 1)
KERNEL(strays, words[i + 64 * (blockIdx.x % 100 == 99) * 1024] += 1)
KERNEL(meets_late, words[blockIdx.x == 1023 ? threadIdx.x : i] += 1)
KERNEL(counts, words[i] += i > 0; if (blockIdx.x > 900) atomicAdd(words + 65536, 1))
"""


@pytest.mark.parametrize(
    ("name", "kinds", "total"),
    [
        ("apart", set(), 65536),
        ("strays", {"out-of-bounds"}, 65536 - 640),
        ("meets_late", {"global-race"}, 65536),
        ("counts", set(), 65535 + 123 * 64),
    ],
)
def test_threads_change_nothing(name, kinds, total):
    code, runs = compile_device(SOURCE, []), []
    for threads in (1, 2, 7):
        device = Device()
        device.threads = threads
        words = device.allocate(4 * 65537, "words", defined=True)
        arguments = struct.pack("<Q", words.address)
        run = device.run(Launch(code, code.kernels[name], (1024, 1, 1), (64, 1, 1), 0, arguments))
        runs.append((run.findings, run.instructions, int(words.data.view(np.int32).sum())))
    assert runs[0] == runs[1] == runs[2]
    assert ({finding.kind for finding in runs[0][0]}, runs[0][2]) == (kinds, total)
