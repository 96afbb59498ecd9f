"""What a library's calls share: the shuffles, and what is known of its layers."""

from collections.abc import Callable
from typing import Any

import torch

from mxfp4_bundle.emitted.plans import listed_plan, listed_ranges
from mxfp4_bundle.emitted.tensors import is_dense, next_multiple

FLOATS = (torch.bfloat16, torch.float16)
# Each is called with the op and the sizes of a call that no listed shape serves.
ON_UNLISTED: list[Callable[..., None]] = []


def report_if_unlisted(op: str, *sizes: Any) -> None:
    for tell in ON_UNLISTED if ON_UNLISTED and not listed_plan(op, *sizes) else ():
        tell(op, *sizes)


def listed_batch(op: str, *layer: Any) -> int:
    """The size up to which every batch of a layer is listed; 0 if a single row is not."""
    top = 0
    for batches in sorted(listed_ranges(op, *layer), key=lambda batches: batches.start):
        top = batches[-1] if batches.start == top + 1 else top
    return top


def zero_padded(tensor: torch.Tensor, *size: int) -> torch.Tensor:
    if tensor.shape == size:
        return tensor
    result = tensor.new_zeros(size)
    result[tuple(map(slice, tensor.shape))] = tensor
    return result


def as_dense(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if is_dense(tensor) else tensor.clone(memory_format=torch.contiguous_format)


def shuffled_tiles(values: torch.Tensor) -> torch.Tensor:
    """Makes each tile of 16 rows by 16 bytes contiguous."""
    return values.reshape(-1, 16, values.shape[-1] // 16, 16).transpose(1, 2).reshape(values.shape)


def shuffled_scales(scales: torch.Tensor, row_multiple: int = 256) -> torch.Tensor:
    rows, blocks = next_multiple(len(scales), row_multiple), next_multiple(scales.shape[1], 8)
    tiles = zero_padded(scales, rows, blocks).reshape(rows // 32, 2, 16, blocks // 8, 2, 4)
    return tiles.permute(0, 3, 5, 2, 4, 1).reshape(rows, blocks)


def is_in_the_way(out: torch.Tensor, *inputs: torch.Tensor | None) -> bool:
    """Whether the bytes from its first element to its last meet those of an input."""

    def end(tensor: torch.Tensor) -> int:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        last = sum((size - 1) * step for size, step in steps)
        return tensor.data_ptr() + (last + 1) * tensor.element_size()

    if any(size > 1 and not step for size, step in zip(out.shape, out.stride(), strict=True)):
        raise ValueError("out must not be expanded, as its elements then share memory")
    given = (each for each in inputs if each is not None)
    return any(out.data_ptr() < end(each) and each.data_ptr() < end(out) for each in given)
