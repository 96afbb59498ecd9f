"""MXFP4 GEMM for the MI355X as a torch custom op.

b_shuffle, b_scale_sh = prepare_weight(weight, weight_scale)
c = mxfp4_mm(a, b_shuffle, b_scale_sh, bias=None, out=None)
"""

from collections.abc import Callable

import torch

from mxfp4_bundle.emitted.layers import FLOATS
from mxfp4_bundle.ops.gemm.multiplying import multiply_matrices


def gemm_call(namespace: str) -> Callable[..., torch.Tensor]:
    """Registers the custom ops, and returns `mxfp4_mm`.

    That is a closure, which torch.compile can follow however this file was loaded.
    """
    floats = FLOATS

    @torch.library.custom_op(f"{namespace}::mxfp4_mm", mutates_args=())
    def new_product(
        a: torch.Tensor,
        b: torch.Tensor,
        b_scale: torch.Tensor,
        bias: torch.Tensor | None,
        a_scale: torch.Tensor | None,
        dtype: torch.dtype,
        max_rows: int,
    ) -> torch.Tensor:
        return multiply_matrices(a, a_scale, b, b_scale, bias, None, dtype, max_rows)

    new_product.register_fake(
        lambda a, b, b_scale, bias, a_scale, dtype, max_rows: a.new_empty(
            (a.shape[0], b.shape[0]), dtype=dtype
        )
    )

    @torch.library.custom_op(f"{namespace}::mxfp4_mm_out", mutates_args=("out",))
    def write_product(
        out: torch.Tensor,
        a: torch.Tensor,
        b: torch.Tensor,
        b_scale: torch.Tensor,
        bias: torch.Tensor | None,
        a_scale: torch.Tensor | None,
        max_rows: int,
    ) -> None:
        multiply_matrices(a, a_scale, b, b_scale, bias, out, out.dtype, max_rows)

    def mxfp4_mm(
        a: torch.Tensor,
        b_shuffle: torch.Tensor,
        b_scale_sh: torch.Tensor,
        bias: torch.Tensor | None = None,
        out: torch.Tensor | None = None,
        *,
        a_scale: torch.Tensor | None = None,
        dtype: torch.dtype | None = None,
        max_rows: int = 0,
    ) -> torch.Tensor:
        """Quantize a[..., k] to MXFP4, multiply by B[n, k] transposed and add `bias`: [..., n].

        `a` is bf16 or fp16, and so is the result unless `out` or `dtype` says otherwise, which may
        be fp32. The bias is added in fp32, before the result is rounded. With `a_scale`
        [..., k/32], `a` is already quantized: [..., k/2] FP4 pairs. A batch of more than
        `max_rows` is multiplied in parts.
        """
        if a.dim() < 1 or b_shuffle.dim() != 2:
            raise ValueError("A must have a dimension or more, and B_shuffle two dimensions")
        size = (*a.shape[:-1], b_shuffle.shape[0])
        rows = a if a.dim() == 2 else a.reshape(-1, a.shape[-1])
        scales = a_scale if a_scale is None else a_scale.reshape(-1, a_scale.shape[-1])
        if out is not None and out.shape != size:
            raise ValueError(f"out must have size {size}, not {tuple(out.shape)}")
        if out is not None and (out.dim() == 2 or out.is_contiguous()):
            write_product(
                out.view(-1, size[-1]), rows, b_shuffle, b_scale_sh, bias, scales, max_rows
            )
            return out
        dtype = (
            out.dtype if out is not None else dtype or (a.dtype if a.dtype in floats else floats[0])
        )
        result = new_product(rows, b_shuffle, b_scale_sh, bias, scales, dtype, max_rows)
        result = result if a.dim() == 2 else result.view(size)
        return result if out is None else out.copy_(result)

    return mxfp4_mm
