"""Prints the seconds that one large call of dist/submission.py takes. For `mxfp4-bundle run`."""

import runpy
import time

import torch

from mxfp4_bundle.ops.gemm.operands import Operands
from mxfp4_bundle.ops.gemm.shape import Shape

kernel = runpy.run_path("dist/submission.py")["custom_kernel"]
arguments = Operands.generate(Shape(16384, 3072, 1536), 0).arguments
inputs = [each.view(torch.uint8).cuda().view(each.dtype) for each in arguments]
start = time.perf_counter()
kernel(inputs)
print(time.perf_counter() - start)
