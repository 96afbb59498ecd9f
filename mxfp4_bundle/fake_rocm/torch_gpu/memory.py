"""Tensors as the emulator's memory: where they lie, and CPU tensors over the same bytes."""

import contextlib
import ctypes
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from mxfp4_bundle.emulator.memory import Allocation, Footprint, Use
from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.torch_gpu.backend import TorchBackend, Wish

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# Autograd's keys, autocast's, and those of modes and transforms.
_ABOVE_BACKENDS = functools.reduce(
    operator.or_,
    (
        private.DispatchKeySet(getattr(private.DispatchKey, name))
        for name in (
            *("Python", "PythonTLSSnapshot", "PreDispatch", "PythonDispatcher"),
            *("AutogradFunctionality", "AutogradOther", "ADInplaceOrView", "Functionalize"),
            *("AutocastCPU", "AutocastCUDA", "FuncTorchDynamicLayerFrontMode"),
            *("FuncTorchDynamicLayerBackMode", "FuncTorchVmapMode"),
        )
    ),
)


@contextlib.contextmanager
def plain_torch() -> Iterator[None]:
    """Within this, no mode, subclass, transform, autocast or profiler sees torch's operations."""
    with private.no_function_modes(), private.no_dispatch_keys(_ABOVE_BACKENDS):
        private.record_functions(False)
        try:
            yield
        finally:
            private.record_functions(True)


def tensors_in(*trees: Any) -> list[torch.Tensor]:
    found = []
    for tree in trees:
        if isinstance(tree, torch.Tensor):
            found.append(tree)
        elif isinstance(tree, list | tuple | dict) and tree:
            found += tensors_in(*(tree.values() if isinstance(tree, dict) else tree))
    return found


def mapped(change: Callable[[torch.Tensor], Any], tree: Any) -> Any:
    """The same lists, tuples and dicts, with each tensor changed."""
    if isinstance(tree, torch.Tensor):
        return change(tree)
    if isinstance(tree, dict):
        return {key: mapped(change, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple) and not isinstance(tree, torch.Size):
        return (list if isinstance(tree, list) else tuple)(mapped(change, each) for each in tree)
    return tree


def extent(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    if tensor.is_contiguous():
        return tensor.numel() * tensor.element_size()
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def laid_out_like(tensor: torch.Tensor, storage: Any, dtype: torch.dtype) -> torch.Tensor:
    blank = torch.empty(0, dtype=dtype, device=storage.device)
    return blank.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


class Aliases:
    """Makes CPU tensors of GPU tensors' bytes. Those of one storage share theirs too."""

    def __init__(self) -> None:
        self._storages: dict[int, torch.UntypedStorage] = {}

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_cuda:
            return tensor
        storage = tensor.untyped_storage()
        if not tensor.numel():  # as an `out` is, which then may grow
            return torch.empty_strided(
                tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CPU
            )
        if not (address := storage.data_ptr()):
            raise RuntimeError("a tensor has elements, but its storage has no memory")
        if address not in self._storages:
            self._storages[address] = private.storage_at(address, CPU, storage.nbytes())
        alias = laid_out_like(tensor, self._storages[address], tensor.dtype)
        private.set_conjugate(alias, tensor.is_conj())
        private.set_negative(alias, tensor.is_neg())
        return alias


class TensorMemory:
    """Its methods take GPU tensors and their aliases alike."""

    def __init__(self, gpu: EmulatedGpu, backend: TorchBackend) -> None:
        self.gpu, self._backend = gpu, backend

    def allocation_of(self, tensor: torch.Tensor) -> Allocation | None:
        is_dense = tensor.layout == torch.strided and not tensor.is_meta and tensor.numel()
        return self.gpu.device.allocation_at(tensor.data_ptr()) if is_dense else None

    def allocated(self, like: torch.Tensor, wish: Wish) -> torch.Tensor:
        """A GPU tensor with the same shape and strides."""
        self._backend.next.wish = wish
        try:
            return torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=GPU)
        finally:
            self._backend.next.wish = Wish()

    def following(self, storage: torch.UntypedStorage, resize: Callable[[], Any]) -> Any:
        """For something that may move a storage by the CPU's means, which lose what is defined."""
        old, size = storage.data_ptr(), storage.nbytes()
        with self.gpu.queues.lock:
            result = resize()
            source, new = map(self.gpu.device.allocation_at, (old, storage.data_ptr()))
            if source and new and new is not source:
                size = min(size, new.size)
                new.undefined[:size] = source.undefined[old - source.address :][:size]
        return result

    def footprint(
        self, tensor: torch.Tensor, use: Use, pick: Callable[[torch.Tensor], Any] | None = None
    ) -> Footprint | None:
        """`pick` selects, from any tensor of this shape, the elements that are used."""
        if not (allocation := self.allocation_of(tensor)):
            return None
        first, width = tensor.data_ptr() - allocation.address, tensor.element_size()
        if tensor.is_contiguous() and not (pick and tensor.dim()):
            return Footprint.of_range(allocation, use, first, tensor.numel() * width)
        axes = [
            (step * width, size) for size, step in zip(tensor.shape, tensor.stride(), strict=True)
        ]
        if pick:
            steps = (torch.arange(size, device=CPU) * step for step, size in axes)
            starts = first + np.asarray(sum(map(pick, torch.meshgrid(*steps, indexing="ij"))))
        else:
            starts = np.array([first])
            for step, size in sorted(axis for axis in axes if axis[0]):
                if step == width and len(starts) == 1:  # it continues the one run
                    width *= size
                else:
                    starts = np.add.outer(np.arange(size) * step, starts).ravel()
        return Footprint.of_pieces(allocation, use, starts, width) if starts.size else None


def copied(tensor: torch.Tensor) -> torch.Tensor:
    """Even of a one-byte type that torch cannot copy."""
    if tensor.element_size() > 1:
        return tensor.clone()
    return tensor.view(torch.uint8).clone().view(tensor.dtype)


def move_bytes(destination: torch.Tensor, source: torch.Tensor) -> None:
    """Between CPU tensors of one shape and type, even a type that torch cannot copy."""
    if destination.stride() == source.stride():
        ctypes.memmove(destination.data_ptr(), source.data_ptr(), source.numel() and extent(source))
    else:
        destination.copy_(source)
