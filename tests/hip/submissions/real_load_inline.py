"""Restores torch's own load_inline, sets it on its ROCm paths, and runs the file in EMITTED."""

import importlib
import os
import runpy
from pathlib import Path

import torch
from torch.utils import cpp_extension

importlib.reload(cpp_extension)
cpp_extension.IS_HIP_EXTENSION = True
cpp_extension.ROCM_HOME = cpp_extension.HIP_HOME = os.environ["ROCM_PATH"]
cpp_extension.ROCM_VERSION = (7, 1)
os.environ["TORCH_EXTENSIONS_DIR"] = os.getcwd()

m, n, k = 12, 256, 512  # the starter's shape
a = torch.zeros(m, k, dtype=torch.bfloat16, device="cuda")
b = torch.zeros(n, k // 2, dtype=torch.uint8, device="cuda").view(torch.float4_e2m1fn_x2)
scales = torch.zeros(256, k // 32, dtype=torch.uint8, device="cuda").view(torch.float8_e8m0fnu)
runpy.run_path(os.environ["EMITTED"])["custom_kernel"]((a, None, None, b, scales))

RESULT = {
    "built by ninja": any(Path().glob("*/.ninja_log")),
    "inputs": [tensor.data_ptr().to_bytes(8, "little").hex() for tensor in (a, b, scales)],
}
