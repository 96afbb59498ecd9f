"""MXFP4 mixture of experts, likewise.

prepared = prepare_experts(w13, w13_scale, w2, w2_scale)
y = mxfp4_moe(x, *prepared, topk_weights, topk_ids)
"""

from collections.abc import Callable

import torch

from mxfp4_bundle.ops.moe.mixing import mix_experts
from mxfp4_bundle.ops.moe.weights import prepare_experts  # noqa: F401


def moe_call(namespace: str) -> Callable[..., torch.Tensor]:
    write_mixture = torch.library.custom_op(
        f"{namespace}::mxfp4_moe", mix_experts, mutates_args=("out",)
    )

    def mxfp4_moe(
        x: torch.Tensor,
        w13: torch.Tensor,
        w13_scale: torch.Tensor,
        w2: torch.Tensor,
        w2_scale: torch.Tensor,
        topk_weights: torch.Tensor,
        topk_ids: torch.Tensor,
        *,
        expert_map: torch.Tensor | None = None,
        biases: tuple[torch.Tensor | None, torch.Tensor | None] | None = None,
        out: torch.Tensor | None = None,
        activation: str = "",
        inputs: str = "",
        rounding: str = "even",
        limit: float | None = None,
        interleaved: bool = False,
    ) -> torch.Tensor:
        """The sum over each token's experts of its weight times that expert's MLP, as bf16.

        `x` is bf16 [..., H], and the routing [..., top_k]. An id that names no expert, such as -1,
        adds nothing. `expert_map` turns each id into an expert of these weights, or into -1.
        `biases` are [E, 2I] and [E, H]. `activation` and `inputs` are as shapes.yaml lists the
        layer, unless they are given. `limit` replaces the activation's own. With `interleaved`,
        w13 has 16 rows of the gate, then 16 of up, and so on.
        """
        if min(x.dim(), topk_weights.dim(), topk_ids.dim()) < 1:
            raise ValueError("x, topk_weights and topk_ids must have a dimension or more")
        if out is not None and (out.shape, out.dtype, out.device) != (x.shape, x.dtype, x.device):
            raise ValueError("out must have the size, the dtype and the device of x")
        is_direct = out is not None and (out.dim() == 2 or out.is_contiguous())
        y = out if out is not None and is_direct else x.new_empty(x.shape)
        rows, weights, ids = (t.reshape(-1, t.shape[-1]) for t in (x, topk_weights, topk_ids))
        write_mixture(
            *(y.view(rows.shape), rows, [w13, w13_scale, w2, w2_scale], weights, ids, expert_map),
            *(biases or (None, None)),
            *(activation, inputs, rounding, limit, interleaved),
        )
        return y if out is None or is_direct else out.copy_(y)

    return mxfp4_moe
