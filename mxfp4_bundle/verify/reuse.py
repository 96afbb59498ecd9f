"""Gives a file new values at its first call's addresses, as the ranked run's allocator does."""

import sys
import weakref
from typing import Any, NamedTuple

import torch

from mxfp4_bundle import mxfp4 as reference

Inputs = tuple[torch.Tensor, ...]


class _Ties(NamedTuple):
    """Counts that change when a file keeps something of a tensor."""

    memory: tuple[int, ...]  # references to it, or to a view of it
    identity: tuple[int, ...]  # weak references, and attributes set on it


class ReusedInputs:
    """Create it before the first call, so that it can tell what the file has kept."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._before = _ties(inputs)

    def holding(self, problem: reference.Problem) -> Inputs:
        # A weight that the file has kept comes as a new object, because a cache that checks for
        # the old one is sound. Any other could be reborn with the same `id`.
        is_kept = [a != b for a, b in zip(_ties(self._inputs), self._before, strict=True)]
        for tensor, values in zip(self._inputs, problem.arguments, strict=True):
            # Through `data`, so that no version counter gives the change away.
            tensor.data.view(torch.uint8).copy_(values.view(torch.uint8))
        weights = [t.data if kept else t for t, kept in zip(self._inputs, is_kept, strict=True)][1:]
        return self._inputs[0], *weights

    def announce_change(self) -> None:
        """Count a new version of A, as a write by torch would."""
        torch.autograd.graph.increment_version(self._inputs[0])

    def pinned(self) -> list[int]:
        """The inputs whose memory the file keeps alive, so that no allocator could reuse it."""
        pairs = enumerate(zip(_ties(self._inputs), self._before, strict=True))
        return [index for index, (now, before) in pairs if now.memory != before.memory]


def _ties(inputs: tuple[Any, ...]) -> list[_Ties]:
    return [
        _Ties(
            (
                sys.getrefcount(t),
                t._use_count(),
                torch._C._storage_Use_Count(t.untyped_storage()._cdata),
            ),
            (weakref.getweakrefcount(t), len(vars(t))),
        )
        for t in inputs
    ]
