"""Keeps "GPU" tensors in the emulator's memory, and tracks which of their bits are defined."""

import contextlib
import ctypes
import threading
import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any

import numpy as np
import torch

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator import Allocation
from mxfp4_bundle.emulator.memory import Footprint
from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu, with_origin
from mxfp4_bundle.fake_rocm.torch_gpu.junk import INTEGERS

GPU = torch.device("cuda", 0)


class _Placement(threading.local):
    on_gpu = True  # where the operation in progress puts what it makes


class TensorMemory:
    def __init__(self, gpu: EmulatedGpu) -> None:
        self.gpu = gpu
        self.placement = _Placement()
        self.is_gpu_default = False
        # For junk that came through torch, of which the emulator knows no origin: what first
        # computed with it, or else the allocation that it is a mere copy of.
        self.junk_causes: MutableMapping[Allocation, Finding] = weakref.WeakKeyDictionary()
        self.junk_homes: MutableMapping[Allocation, Allocation] = weakref.WeakKeyDictionary()

    @contextlib.contextmanager
    def placing(self, on_gpu: bool) -> Iterator[None]:
        before, self.placement.on_gpu = self.placement.on_gpu, on_gpu
        try:
            yield
        finally:
            self.placement.on_gpu = before

    def allocation_of(self, tensor: torch.Tensor) -> Allocation | None:
        with private.no_function_modes():
            if not tensor.is_cpu or not private.has_storage(tensor):
                return None
            return self.gpu.device.allocation_at(tensor.untyped_storage().data_ptr())

    def is_on_gpu(self, tensor: torch.Tensor) -> bool:
        return self.allocation_of(tensor) is not None

    def moved(
        self, tensor: torch.Tensor, name: str = "", defined: bool = True, is_input: bool = False
    ) -> torch.Tensor:
        """A tensor of the same layout in a new allocation: a copy, or poison if not `defined`."""
        storage = tensor.untyped_storage()
        if not name:
            name = f"the {str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)} tensor"
            name = name if defined else with_origin(name)
        # Even an empty tensor gets a byte, since its address is what tells where it is.
        allocation = self.gpu.device.allocate(storage.nbytes() or 1, name, defined, is_input)
        if defined and not tensor.is_meta:  # which stands for zeros
            ctypes.memmove(allocation.address, storage.data_ptr(), storage.nbytes())
        owner = allocation.data[:]  # torch keeps it alive as long as the storage
        weakref.finalize(owner, self.gpu.device.free, allocation).atexit = False
        if graph := self.gpu.queues.capture_on(self.gpu.queues.current.stream):
            graph.pool.append(owner)
        return _laid_out_like(tensor, owner, tensor.dtype)

    def grow(self, tensor: torch.Tensor, elements: int) -> None:
        """Makes room for `resize_`, since an allocation cannot grow in place."""
        room = tensor.untyped_storage().nbytes() // tensor.element_size() - tensor.storage_offset()
        if elements > room:
            old = tensor.as_strided([room], [1])
            new = self.moved(tensor.new_empty(elements), defined=False)
            new[:room], self.shadow(new)[:room] = old, self.shadow(old)
            rebind(tensor, new)

    def shadow(self, tensor: torch.Tensor) -> torch.Tensor:
        """The undefined bits of each element, as an integer tensor that can be assigned to."""
        allocation = self.allocation_of(tensor)
        dtype = INTEGERS.get(tensor.element_size())
        if allocation is None or dtype is None:
            return torch.zeros(tensor.shape, dtype=dtype)
        start = tensor.untyped_storage().data_ptr() - allocation.address
        return _laid_out_like(tensor, allocation.undefined[start:], dtype)

    def has_junk(self, tensor: torch.Tensor) -> bool:
        if (allocation := self.allocation_of(tensor)) is None or not tensor.numel():
            return False
        first, size = _span(tensor, allocation)
        is_near = allocation.undefined[first : first + size].max()  # much quicker than torch
        return bool(is_near and self.shadow(tensor).count_nonzero())

    def first_junk(self, tensor: torch.Tensor) -> torch.Tensor:
        index = (self.shadow(tensor) != 0).flatten().byte().argmax()
        return tensor.detach()[tuple(map(int, np.unravel_index(int(index), tensor.shape)))]

    def explain_junk(self, element: torch.Tensor) -> Finding | None:
        """What read the junk that an element holds; None if simply nothing has written it."""
        allocation = self.allocation_of(element)
        cause = self.gpu.device.explain_junk(element.data_ptr())
        return cause or (self.junk_causes.get(allocation) if allocation else None)

    def home_of_junk(self, tensor: torch.Tensor) -> Allocation:
        allocation = self.allocation_of(tensor)
        assert allocation
        return self.junk_homes.get(allocation, allocation)

    def show(self, tensor: torch.Tensor, to: str) -> None:
        """Its values are about to be looked at."""
        with private.no_function_modes(), private.no_dispatch_modes():
            if self.gpu.runs_a_program and self.has_junk(tensor):
                cause = self.explain_junk(self.first_junk(tensor))
                self.gpu.junk_reaches(to, self.home_of_junk(tensor), cause)

    def footprint(self, tensor: torch.Tensor, use: int, is_exact: bool) -> Footprint | None:
        """Unless it `is_exact`, it includes the gaps between the elements."""
        if (allocation := self.allocation_of(tensor)) is None or not tensor.numel():
            return None
        (first, size), width = _span(tensor, allocation), tensor.element_size()
        if not is_exact or tensor.is_contiguous():
            return Footprint.of_range(allocation, first, size, use)
        uses, strides = np.zeros(size, np.uint8), [width * step for step in tensor.stride()]
        np.lib.stride_tricks.as_strided(uses, (*tensor.shape, width), (*strides, 1))[...] = use
        return Footprint(allocation, first, uses)


def rebind(tensor: torch.Tensor, to: torch.Tensor) -> None:
    tensor.set_(to.untyped_storage(), to.storage_offset(), to.shape, to.stride())


def _span(tensor: torch.Tensor, allocation: Allocation) -> tuple[int, int]:
    """The offset of its first byte, and how many there are up to its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr() - allocation.address, (last + 1) * tensor.element_size()


def _laid_out_like(tensor: torch.Tensor, memory: Any, dtype: torch.dtype) -> torch.Tensor:
    storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
    return torch.empty(0, dtype=dtype).set_(
        storage, tensor.storage_offset(), tensor.shape, tensor.stride()
    )
