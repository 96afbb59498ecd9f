"""Follows junk through torch's operations as the emulator does through instructions: an operation
is rehearsed with other junk, and the result bits that change are junk."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from mxfp4_bundle.fake_rocm import private

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PATTERNS = (0x00, 0xFF, 0x76)  # zeros, NaNs and large finite floats

Shadow = Callable[[torch.Tensor], torch.Tensor]


def tensors_in(*trees: Any) -> list[torch.Tensor]:
    found = []
    for tree in trees:
        if isinstance(tree, torch.Tensor):
            found.append(tree)
        elif isinstance(tree, list | tuple | dict) and tree:
            found += tensors_in(*(tree.values() if isinstance(tree, dict) else tree))
    return found


def rehearse(
    call: Callable[..., Any], func: Any, args: Any, kwargs: Any, shadow: Shadow
) -> list[list[torch.Tensor]]:
    """The tensors that the operation writes, for each pattern. Its arguments stay as they are."""
    rehearsals = []
    for pattern in _PATTERNS:
        copies, keywords = _with_junk(pattern, (args, kwargs), shadow)
        with contextlib.suppress(RuntimeError, IndexError):  # a junk index can be out of range
            rehearsals.append(written_by(func, copies, call(func, copies, keywords)))
    return rehearsals


def written_by(func: Any, args: Any, result: Any) -> list[torch.Tensor]:
    # The `_foreach` operations return nothing.
    return tensors_in(args[0] if result is None and private.schema_of(func).is_mutable else result)


def mutated_by(func: Any, args: Any, kwargs: Any) -> list[Any]:
    arguments = private.schema_of(func).arguments
    given = dict(zip((each.name for each in arguments), args, strict=False)) | kwargs
    return [given.get(a.name) for a in arguments if a.alias_info and a.alias_info.is_write]


def changed_bits(result: torch.Tensor, rehearsed: list[torch.Tensor]) -> torch.Tensor:
    changed = torch.zeros_like(_bits(result))
    for other in rehearsed:
        changed |= _bits(result) ^ _bits(other) if other.shape == result.shape else -1
    return changed


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(INTEGERS[tensor.element_size()])


def _with_junk(pattern: int, tree: Any, shadow: Shadow) -> Any:
    def copy(tensor: torch.Tensor) -> torch.Tensor:
        if (size := tensor.element_size()) not in INTEGERS:
            return tensor.clone()
        bits = _bits(tensor)
        filler = int.from_bytes(bytes([pattern]) * size, "little", signed=True)
        return (bits ^ (bits ^ filler) & shadow(tensor)).view(tensor.dtype)

    return private.tree_map_only(torch.Tensor, copy, tree)
