"""MXFP4 GEMM for the MI355X: quantize bf16 A, then multiply by preshuffled B."""

import torch

from mxfp4_bundle.ops.gemm.launching import find_plan, run_gemm
from mxfp4_bundle.ops.gemm.signature import gemm_overflow, gemm_tensors


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, _, _, b_shuffle, b_scale_sh = data
    if a.dim() != 2 or b_shuffle.dim() != 2:
        raise ValueError("A and B_shuffle must have two dimensions")
    (m, k), n = a.shape, b_shuffle.shape[0]
    if min(m, n, k) < 1 or n % 64 or k % 64:
        raise ValueError(f"{m}x{n}x{k}: M must be positive, N and K multiples of 64")
    if cause := gemm_overflow(m, n, k):
        raise ValueError(cause)
    for spec, tensor in zip(gemm_tensors(m, n, k), (a, b_shuffle, b_scale_sh), strict=False):
        spec.check(tensor, a.device)
    return run_gemm(find_plan(m, n, k), a, b_shuffle, b_scale_sh)
