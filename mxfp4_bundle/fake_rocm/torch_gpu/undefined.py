"""Follows undefined bits through torch's operations, as the emulator does through instructions.

An operation is rehearsed with those bits changed, and the result's bits that change are undefined.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.emulator import Allocation
from mxfp4_bundle.fake_rocm.torch_gpu.memory import (
    CPU,
    TensorMemory,
    copied,
    extent,
    laid_out_like,
    mapped,
    tensors_in,
)

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PATTERNS = (0x00, 0xFF, 0x76)  # zeros, NaNs and large finite floats
# No pattern is likely to equal the other operand, so these results count as undefined anyway.
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "isclose"}
_COPIES = {"copy", "clone", "contiguous", "cat", "to", "reshape"}


class Origin(NamedTuple):
    """Of undefined data that came through torch, which the emulator knows nothing of."""

    home: str  # the allocation where nothing wrote it
    cause: Finding | None  # what first read it, unless it has only been copied


class Taint(NamedTuple):
    """The undefined data that an operation is about to make."""

    origin: Origin
    masks: Callable[[int, torch.Tensor], torch.Tensor]  # of a result, by its number and values


class _HostShadow:
    """For a CPU tensor's storage, what an allocation has for itself."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        self.address, self.undefined = storage.data_ptr(), np.zeros(storage.nbytes(), np.uint8)
        self.values = np.zeros_like(self.undefined)  # so that a write that we do not see is seen


class UndefinedBits:
    """Its methods take CPU tensors, which may be aliases of the GPU's."""

    def __init__(self, memory: TensorMemory) -> None:
        self.memory, self._gpu = memory, memory.gpu
        self._host: MutableMapping[torch.UntypedStorage, _HostShadow] = weakref.WeakKeyDictionary()
        self._origins: MutableMapping[Allocation | _HostShadow, Origin] = (
            weakref.WeakKeyDictionary()
        )

    def shadow(self, tensor: torch.Tensor) -> torch.Tensor:
        """The undefined bits of each element, as an integer tensor that can be assigned to."""
        owner, dtype = self._owner(tensor), _INTEGERS.get(tensor.element_size())
        if owner is None or dtype is None:
            return torch.zeros(tensor.shape, dtype=dtype, device=CPU)
        start = tensor.untyped_storage().data_ptr() - owner.address
        storage = torch.frombuffer(owner.undefined[start:], dtype=torch.uint8).untyped_storage()
        return laid_out_like(tensor, storage, dtype)

    def is_in(self, tensor: torch.Tensor) -> bool:
        if (owner := self._owner(tensor)) is None:
            return False
        span = _span(tensor, owner)
        if isinstance(owner, _HostShadow):
            owner.undefined[span] *= owner.values[span] == _bytes_of(tensor)[span]
        return bool(owner.undefined[span].max() and self.shadow(tensor).count_nonzero())

    def set(self, tensor: torch.Tensor, mask: torch.Tensor | None) -> None:
        """With no mask, all of it is defined."""
        owner = self._owner(tensor)
        if owner is None and mask is not None and self._gpu.runs_a_program and mask.any():
            owner = self._host[tensor.untyped_storage()] = _HostShadow(tensor.untyped_storage())
        if owner is None or (mask is None and not owner.undefined[_span(tensor, owner)].max()):
            return
        if tensor.element_size() in _INTEGERS:
            self.shadow(tensor)[...] = 0 if mask is None else mask
        else:
            owner.undefined[_span(tensor, owner)] = 0
        if isinstance(owner, _HostShadow):
            owner.values[_span(tensor, owner)] = _bytes_of(tensor)[_span(tensor, owner)]

    def rehearse(
        self, name: str, run: Callable[[Any], Sequence[torch.Tensor]], given: Any, read: Any
    ) -> Taint | None:
        """`run` does the operation on a copy of what is `given`, and returns what it writes."""
        if not (sources := [tensor for tensor in tensors_in(read) if self.is_in(tensor)]):
            return None
        kind, origin = name.strip("_"), self.origin_of(sources[0])
        if not origin.cause and kind not in _COPIES:
            message = f"torch.{name} reads elements of {origin.home} that nothing has written"
            origin = Origin(origin.home, Finding("uninitialized", message, where=running_line()))
        if kind in _COMPARISONS:
            mask = functools.reduce(torch.logical_or, (self.shadow(t) != 0 for t in sources))
            return Taint(origin, lambda index, result: mask.expand(result.shape))
        rehearsals, state = [], torch.get_rng_state()
        for pattern in _PATTERNS:
            with contextlib.suppress(
                RuntimeError, IndexError
            ):  # an undefined index can be out of range
                rehearsals.append(run(mapped(functools.partial(self._with, pattern), given)))
            torch.set_rng_state(state)
        return Taint(origin, lambda index, result: _changed(result, [r[index] for r in rehearsals]))

    def mark(self, results: Sequence[torch.Tensor], taint: Taint | None) -> None:
        for index, result in enumerate(results):
            is_followed = taint and result.element_size() in _INTEGERS
            self.set(result, taint.masks(index, result) if taint and is_followed else None)
            if taint and (owner := self._owner(result)):
                self._origins[owner] = taint.origin

    def origin_of(self, tensor: torch.Tensor) -> Origin:
        """Of the first undefined data in a tensor that has some."""
        owner = self._owner(tensor)
        assert owner
        index = (self.shadow(tensor) != 0).flatten().byte().argmax()
        element = tensor.detach()[tuple(map(int, np.unravel_index(int(index), tensor.shape)))]
        known = self._origins.get(owner) or Origin(getattr(owner, "name", "a tensor"), None)
        return Origin(
            known.home, self._gpu.device.explain_undefined(element.data_ptr()) or known.cause
        )

    def use(self, tensors: Sequence[torch.Tensor], by: str) -> None:
        """Their values are about to leave torch, as numbers or as a decision."""
        line, seen = running_line(), self._gpu.activity.lines_that_used_undefined
        if not self._gpu.runs_a_program or line in seen:  # one call may be many operations
            return
        for home, cause in map(self.origin_of, filter(self.is_in, tensors)):
            seen.add(line)
            if cause:
                return self._gpu.add(
                    replace(cause, message=f"{cause.message}; it reaches {by} at {line}")
                )
            message = f"elements of {home} that nothing has written reach {by}"
            return self._gpu.add(Finding("uninitialized", message, where=line))

    def _owner(self, tensor: torch.Tensor) -> Allocation | _HostShadow | None:
        if (allocation := self.memory.allocation_of(tensor)) and not allocation.is_pinned:
            return allocation
        if not self._host or tensor.layout != torch.strided or not tensor.numel():
            return None
        found = self._host.get(tensor.untyped_storage())
        return found if found and found.address == tensor.untyped_storage().data_ptr() else None

    def _with(self, pattern: int, tensor: torch.Tensor) -> torch.Tensor:
        if (size := tensor.element_size()) not in _INTEGERS or not self.is_in(tensor):
            return copied(tensor)
        filler = int.from_bytes(bytes([pattern]) * size, "little", signed=True)
        bits = _bits(tensor) ^ (_bits(tensor) ^ filler) & self.shadow(tensor)
        return bits != 0 if tensor.dtype == torch.bool else bits.view(tensor.dtype)


def _span(tensor: torch.Tensor, owner: Allocation | _HostShadow) -> slice:
    first = tensor.data_ptr() - owner.address
    return slice(first, first + extent(tensor))


def _bytes_of(tensor: torch.Tensor) -> NDArray[np.uint8]:
    return torch.empty(0, dtype=torch.uint8, device=CPU).set_(tensor.untyped_storage()).numpy()


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return laid_out_like(tensor, tensor.untyped_storage(), _INTEGERS[tensor.element_size()])


def _changed(result: torch.Tensor, rehearsed: list[torch.Tensor]) -> torch.Tensor:
    changed = torch.zeros_like(_bits(result))
    for other in rehearsed:
        changed |= _bits(result) ^ _bits(other) if other.shape == result.shape else -1
    return changed
