"""`aiter.ops.shuffle`."""

import torch

from mxfp4_bundle.fake_rocm.aiter import context

__all__ = ["shuffle_weight"]


def shuffle_weight(
    x: torch.Tensor, layout: tuple[int, int] = (16, 16), use_int4: bool = False
) -> torch.Tensor:
    if use_int4:
        context.refuse_missing("aiter's shuffle_weight with use_int4")
    rows, width = layout[0], 2 * layout[1]
    if x.shape[-2] % rows or x.shape[-1] % width:
        raise AssertionError(f"{list(x.shape)} does not divide into tiles of {rows} by {width}")
    data = x.view(torch.uint8)
    tiles = data.view(-1, rows, data.shape[-1] // 16, 16).transpose(1, 2)
    shuffled = tiles.contiguous().view(data.shape).view(x.dtype)
    vars(shuffled)["is_shuffled"] = True
    return shuffled
