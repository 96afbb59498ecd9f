"""A library's GEMM on matrices: checks them, and does in torch what a plan's kernel cannot."""

from typing import Any

import torch

from mxfp4_bundle.emitted.layers import (
    FLOATS,
    as_dense,
    is_in_the_way,
    report_if_unlisted,
    zero_padded,
)
from mxfp4_bundle.emitted.plans import FALLBACKS
from mxfp4_bundle.emitted.tensors import (
    E8M0_TYPES,
    FP4_TYPES,
    MAX_TENSOR_BYTES,
    MAX_TILE_ROWS,
    has_dtype,
    is_dense,
    next_multiple,
)
from mxfp4_bundle.ops.gemm.converting import as_bf16
from mxfp4_bundle.ops.gemm.launching import find_plan, launch_gemm, run_gemm
from mxfp4_bundle.ops.gemm.signature import gemm_most_rows, gemm_overflow, gemm_tensors
from mxfp4_bundle.ops.gemm.weights import listed_rows, weight_columns


def checked_depth(a: torch.Tensor, a_scale: torch.Tensor | None) -> int:
    """K."""
    if not a.is_cuda:
        raise ValueError(f"A is on {a.device}; inputs must share one GPU")
    if a_scale is None:
        if a.dtype not in FLOATS:
            raise TypeError(f"A must have dtype torch.bfloat16 or torch.float16, not {a.dtype}")
        return a.shape[1]
    if not (has_dtype(a, FP4_TYPES) and has_dtype(a_scale, E8M0_TYPES)):
        found = f"{a.dtype} and {a_scale.dtype}"
        raise TypeError(f"quantized A and its scales must be uint8, not {found}")
    if a_scale.shape != (len(a), a.shape[1] // 16) or a_scale.device != a.device:
        raise ValueError(
            f"quantized A of size {tuple(a.shape)} needs a scale for each 16 bytes on its own GPU, "
            f"not {tuple(a_scale.shape)}"
        )
    return 2 * a.shape[1]


def checked_weights(
    b: torch.Tensor, b_scale: torch.Tensor, k: int, device: torch.device
) -> torch.Tensor:
    """B as the kernels take it, with N and K padded to multiples of 64."""
    if min(n := len(b), k) < 1 or k % 32:
        raise ValueError(f"N = {n} must be positive, and K = {k} a multiple of 32")
    rows, depth = next_multiple(n, 64), next_multiple(k, 64)
    if cause := gemm_overflow(1, rows, depth):
        raise ValueError(cause)
    _, values, scales, _ = gemm_tensors(1, rows, depth)
    values._replace(size=(n, weight_columns(n, k))).check(b, device)
    is_unpadded = b_scale.shape[:1] == (rows,)
    (scales._replace(size=(rows, scales.size[1])) if is_unpadded else scales).check(b_scale, device)
    return b if (rows, depth) == (n, k) else b.view(-1)[: rows * depth // 2].view(rows, -1)


def layout_of(a: torch.Tensor, a_scale: torch.Tensor | None) -> dict[str, Any]:
    """The fields of `Problem` that describe A, if its rows can be read 16 bytes at a time."""
    row_bytes = (a.stride(0) if len(a) > 1 else a.shape[1]) * a.element_size()
    fields: dict[str, Any] = {"a_row_bytes": row_bytes, "a_is_half": a.dtype == torch.float16}
    rows = next_multiple(len(a), MAX_TILE_ROWS)
    extents = [rows * row_bytes]
    if a_scale is not None:
        down, across = a_scale.stride()
        fields.update(a_scale=a_scale, a_scale_row_bytes=down, a_scale_block_bytes=across)
        extents.append(rows * down + (a_scale.shape[1] + 8) * across)
    is_aligned = a.stride(1) == 1 and row_bytes and (a.data_ptr() | row_bytes) % 16 == 0
    return fields if is_aligned and max(extents) <= MAX_TENSOR_BYTES else {}


def multiply_rows(
    a: torch.Tensor,
    a_scale: torch.Tensor | None,
    b: torch.Tensor,
    b_scale: torch.Tensor,
    bias: torch.Tensor | None,
    out: torch.Tensor | None,
    dtype: torch.dtype,
) -> torch.Tensor:
    """Gives the result in `out` if its kernel can write there, or else in a new tensor."""
    m, n, depth = len(a), len(b), 2 * b.shape[1]
    plan, generic = find_plan(m, n, depth), FALLBACKS.get("generic")
    if dtype == torch.float32 and "fp32" not in plan.takes:
        if not (generic and "fp32" in generic.takes):
            raise TypeError(f"{plan.variant} gives no fp32 result, and no generic fallback does")
        plan = generic
    is_own = ("fp32" if getattr(bias, "dtype", None) == torch.float32 else "epilogue") in plan.takes
    k = a.shape[1] * (1 if a_scale is None else 2)
    takes_any_a = "any_a" in plan.takes and is_own and k == depth and not plan.run
    fields = layout_of(a, a_scale) if takes_any_a else {}
    if not fields and (a.dtype != torch.bfloat16 or k != depth or not is_dense(a)):
        a = as_bf16(a, a_scale, k, depth)
    if not is_own:
        size = next_multiple(n, 256), b_scale.shape[1]
        b_scale = zero_padded(b_scale.view(torch.uint8), *size).view(b_scale.dtype)
        result = run_gemm(plan, a, b, b_scale)
        return (result if bias is None else result + bias).to(dtype)
    if out is None or out.shape[1] != n or not is_dense(out):
        out = torch.empty((m, n), dtype=dtype, device=a.device)
    if plan.run:
        return plan.run(a, b, b_scale, out, bias)
    launch_gemm(plan, a, b, b_scale, out, bias, **fields)
    return out


def multiply_matrices(
    a: torch.Tensor,
    a_scale: torch.Tensor | None,
    b: torch.Tensor,
    b_scale: torch.Tensor,
    bias: torch.Tensor | None,
    out: torch.Tensor | None,
    dtype: torch.dtype,
    max_rows: int,
) -> torch.Tensor:
    m, n = len(a), len(b)
    if dtype not in (*FLOATS, torch.float32):
        allowed = "torch.bfloat16, torch.float16 or torch.float32"
        raise TypeError(f"the result must have dtype {allowed}, not {dtype}")
    for name, tensor, size in (("bias", bias, (n,)), ("out", out, (m, n))):
        if tensor is not None and (tensor.shape, tensor.device) != (size, a.device):
            found = f"{tuple(tensor.shape)} on {tensor.device}"
            raise ValueError(f"{name} must have size {size} on {a.device}, not {found}")
    if not m:
        return a.new_empty((0, n), dtype=dtype)
    # Some workgroups store before others have loaded.
    if out is not None and is_in_the_way(out, a, a_scale, b, b_scale, bias):
        return out.copy_(multiply_matrices(a, a_scale, b, b_scale, bias, None, dtype, max_rows))
    b = checked_weights(b, b_scale, checked_depth(a, a_scale), a.device)
    columns, depth = len(b), 2 * b.shape[1]
    if bias is not None:
        bias = as_dense(zero_padded(bias if bias.dtype == dtype else bias.float(), columns))
    report_if_unlisted("gemm", m, columns, depth)
    most = gemm_most_rows(columns, depth, dtype.itemsize)
    step = min(max_rows or m, m if m <= most else listed_rows(columns, depth) or most, most)
    with torch.cuda.device(a.device):
        if out is None and step >= m and columns == n:
            return multiply_rows(a, a_scale, b, b_scale, bias, None, dtype)
        out = a.new_empty((m, n), dtype=dtype) if out is None else out
        for rows in (slice(first, first + step) for first in range(0, m, step)):
            scales, part = None if a_scale is None else a_scale[rows], out[rows]
            result = multiply_rows(a[rows], scales, b, b_scale, bias, part, dtype)
            if result is not part:
                part.copy_(result[:, :n])
    return out
