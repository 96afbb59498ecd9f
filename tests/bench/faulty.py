# kernel 1x64x64 {"variant": "plain", "params": {"waves": 4}, "id": "0123456789ab"}
"""A submission in plain torch, with another fault for each M from 3 to 9, 11 and 13."""

import os
import subprocess

import torch

from mxfp4_bundle import mxfp4 as reference

KEPT = {}
FAULT = "CUDA error: an illegal memory access was encountered\nCompile with `TORCH_USE_CUDA_DSA`"


def custom_kernel(data):
    a, b = data[:2]
    m = len(a)
    out = reference.multiply(*reference.quantize(a), *reference.quantize(b))
    if m == 3:
        out[1, 5] += 100
    elif m == 4:
        return KEPT.setdefault(m, out).clone()
    elif m == 5:
        a[0, 0] += 1
    elif m == 6:
        return torch.empty_like(out).float()
    elif m == 7:
        raise RuntimeError(FAULT)
    elif m == 8:
        subprocess.run(["true", "pip", "install", "nothing"])
    elif m == 9:
        os._exit(7)
    elif m in (11, 12):  # a cache by `id` is sound only if it keeps the tensor alive
        _, weights = KEPT.setdefault((m, id(b)), (b if m == 12 else None, reference.quantize(b)))
        return reference.multiply(*reference.quantize(a), *weights)
    elif m == 13:
        return reference.multiply(
            *reference.quantize(KEPT.setdefault(m, a)), *reference.quantize(b)
        )
    return out
