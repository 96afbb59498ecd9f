"""The MXFP4 GEMM: quantize A, and multiply it by preshuffled B."""
