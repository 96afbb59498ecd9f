"""Gives a file new values at its first call's addresses, as the ranked run's allocator does."""

import sys
import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

import torch

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.problems.trial import Role, Trial, tensors_of, with_tensors


class _Ties(NamedTuple):
    """Counts that change when a file keeps something of a tensor."""

    memory: tuple[int, ...]  # references to it, or to a view of it
    identity: tuple[int, ...]  # weak references, and attributes set on it


class ReusedInputs:
    """Create it before the first call, so that it can tell what the file has kept."""

    def __init__(self, backend: Backend, trial: Trial) -> None:
        self._backend = backend
        self.first = backend.upload(trial)
        self._roles = trial.roles(self.first)
        self._tensors = tensors_of(self.first)
        self._before = _ties(self._tensors)

    def holding(self, trial: Trial, moved: Collection[str] = ()) -> Any:
        """The trial's inputs at the old addresses, but for those whose names are `moved`."""
        is_kept = [a != b for a, b in zip(_ties(self._tensors), self._before, strict=True)]
        inputs = trial.inputs()
        if len(values := tensors_of(inputs)) != len(self._tensors):
            return self._backend.upload(trial)
        placed = []
        for old, new, role, kept in zip(
            self._tensors, values, trial.roles(inputs), is_kept, strict=True
        ):
            fits = _layout(old) == _layout(role.placed(new))
            if fits:
                self._backend.overwrite(old, new, role)
            if role.name in moved or not fits:
                placed.append(self._backend.copy_of(new, role))
            else:
                # A weight that the file has kept comes as a new object, because a cache that
                # checks for the old one is sound. Any other could be reborn with the same `id`.
                placed.append(old.data if kept and role.is_weight else old)
        return with_tensors(inputs, iter(placed))

    def announce_change(self) -> None:
        """Count a new version of all but the weights, as a write by torch would."""
        for tensor, role in zip(self._tensors, self._roles, strict=True):
            if not role.is_weight:
                torch.autograd.graph.increment_version(tensor)

    def pinned(self) -> list[Role]:
        """The inputs whose memory the file keeps alive, so that no allocator could reuse it."""
        states = zip(self._roles, _ties(self._tensors), self._before, strict=True)
        return [role for role, now, before in states if now.memory != before.memory]


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.untyped_storage().nbytes()


def _ties(inputs: list[Any]) -> list[_Ties]:
    return [
        _Ties(
            (
                sys.getrefcount(t),
                private.tensor_use_count(t),
                private.storage_use_count(private.storage_handle.__get__(t.untyped_storage())),
            ),
            (weakref.getweakrefcount(t), len(vars(t))),
        )
        for t in inputs
    ]
