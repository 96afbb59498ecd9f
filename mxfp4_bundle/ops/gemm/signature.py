"""The GEMM's tensors, and the sizes that it can have."""

from mxfp4_bundle.emitted.tensors import (
    BF16_TYPES,
    E8M0_TYPES,
    FP4_TYPES,
    MAX_DIMENSION,
    MAX_TENSOR_BYTES,
    MAX_TILE_ROWS,
    TensorSpec,
    next_multiple,
)


def gemm_tensors(m: int, n: int, k: int) -> list[TensorSpec]:
    """The inputs, and then the result."""
    return [
        TensorSpec("A", BF16_TYPES, (m, k)),
        TensorSpec("B_shuffle", FP4_TYPES, (n, k // 2)),
        TensorSpec("B_scale_sh", E8M0_TYPES, (next_multiple(n, 256), next_multiple(k // 32, 8))),
        TensorSpec("C", BF16_TYPES, (m, n)),
    ]


def gemm_overflow(m: int, n: int, k: int) -> str:
    """Why it is too large, if it is."""
    for tensor in gemm_tensors(next_multiple(m, MAX_TILE_ROWS), n, k):
        if tensor.bytes > MAX_TENSOR_BYTES or max(m, n, k) > MAX_DIMENSION:
            return f"{m}x{n}x{k} is too large: 32-bit offsets into {tensor.name[0]} would overflow"
    return ""


def gemm_most_rows(n: int, k: int, result_bytes: int = 2) -> int:
    rows = min(MAX_TENSOR_BYTES // max(result_bytes * n, 2 * k), MAX_DIMENSION)
    return max(1, rows // MAX_TILE_ROWS * MAX_TILE_ROWS)
