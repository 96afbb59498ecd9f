"""aiter's Triton GEMM that quantizes A itself, with the configuration that aiter picks."""

import torch
from aiter.ops.triton.gemm.basic.gemm_a16wfp4 import gemm_a16wfp4_preshuffle


def custom_kernel(data):
    b, scales = (tensor.view(torch.uint8) for tensor in data[3:])
    return gemm_a16wfp4_preshuffle(
        data[0], b.view(len(b) // 16, -1), scales.view(len(scales) // 32, -1)
    )
