"""Keeps "GPU" tensors in the emulator's memory. torch itself computes on them as CPU tensors."""

import contextlib
import ctypes
import math
import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.places import running_line
from mxfp4_bundle.emulator import Allocation
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.torch_junk import (
    INTEGERS,
    changed_bits,
    rehearse,
    tensors_in,
    written_by,
)

GPU = torch.device("cuda", 0)

_UNINITIALIZED = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
}
_COPIES = {"clone", "contiguous", "to", "_to_copy", "copy_", "reshape", "cat", "constant_pad_nd"}
_UNDISPATCHED = {"tensor", "new_tensor", "__deepcopy__"}  # these allocate out of our sight
_OVERWRITES = {"zero_", "fill_", "copy_"}
_PRODUCTS = {
    "mm",
    "addmm",
    "bmm",
    "baddbmm",
    "addbmm",
    "mv",
    "addmv",
    "dot",
    "matmul",
    "linear",
    "einsum",
    "tensordot",
    "_scaled_mm",
    "_scaled_mm_v2",
    "_int_mm",
    "convolution",
}


class TensorMemory:
    """Moves tensors into allocations, and tracks which of their bits are defined."""

    def __init__(self, gpu: EmulatedGpu) -> None:
        self.gpu = gpu
        self.is_on_host = False  # whether the operation in progress makes host tensors
        self.is_gpu_default = False
        # For junk that came through torch, of which the emulator knows no origin.
        self.junk_causes: MutableMapping[Allocation, Finding] = weakref.WeakKeyDictionary()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Within this, code sees a GPU."""
        was_on_host, self.is_on_host = self.is_on_host, False
        try:
            with _Devices(self), _Operations(self):
                yield
        finally:
            self.is_on_host = was_on_host

    def allocation_of(self, tensor: torch.Tensor) -> Allocation | None:
        with torch._C.DisableTorchFunction():
            if not tensor.is_cpu or not torch._C._has_storage(tensor):
                return None
            return self.gpu.device.allocation_at(tensor.untyped_storage().data_ptr())

    def is_on_gpu(self, tensor: torch.Tensor) -> bool:
        # An empty tensor has no memory to tell by.
        return self.allocation_of(tensor) is not None or tensor.numel() == 0

    def moved(
        self, tensor: torch.Tensor, name: str = "", defined: bool = True, is_input: bool = False
    ) -> torch.Tensor:
        """A tensor of the same layout in a new allocation: a copy, or poison if not `defined`."""
        storage = tensor.untyped_storage()
        if not storage.nbytes():
            return tensor
        name = name or f"the {str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)} tensor"
        allocation = self.gpu.device.allocate(storage.nbytes(), name, defined, is_input)
        if defined and not tensor.is_meta:  # which stands for zeros
            ctypes.memmove(allocation.address, storage.data_ptr(), storage.nbytes())
        owner = allocation.data[:]  # torch keeps it alive as long as the storage
        weakref.finalize(owner, self.gpu.device.free, allocation).atexit = False
        return _laid_out_like(tensor, owner, tensor.dtype)

    def grow(self, tensor: torch.Tensor, elements: int) -> None:
        """Makes room for `resize_`, since an allocation cannot grow in place."""
        room = tensor.untyped_storage().nbytes() // tensor.element_size() - tensor.storage_offset()
        if elements > room:
            old = tensor.as_strided([room], [1])
            new = self.moved(tensor.new_empty(elements), defined=False)
            new[:room], self.shadow(new)[:room] = old, self.shadow(old)
            _rebind(tensor, new)

    def shadow(self, tensor: torch.Tensor) -> torch.Tensor:
        """The undefined bits of each element, as an integer tensor that can be assigned to."""
        allocation = self.allocation_of(tensor)
        dtype = INTEGERS.get(tensor.element_size())
        if allocation is None or dtype is None:
            return torch.zeros(tensor.shape, dtype=dtype)
        start = tensor.untyped_storage().data_ptr() - allocation.address
        return _laid_out_like(tensor, allocation.undefined[start:], dtype)

    def has_junk(self, tensor: torch.Tensor) -> bool:
        return self.allocation_of(tensor) is not None and bool(self.shadow(tensor).count_nonzero())

    def explain_junk(self, element: torch.Tensor) -> Finding | None:
        """What read the junk that an element holds; None if simply nothing has written it."""
        allocation = self.allocation_of(element)
        cause = self.gpu.device.explain_junk(element.data_ptr())
        return cause or (self.junk_causes.get(allocation) if allocation else None)


def _rebind(tensor: torch.Tensor, to: torch.Tensor) -> None:
    tensor.set_(to.untyped_storage(), to.storage_offset(), to.shape, to.stride())


def _laid_out_like(tensor: torch.Tensor, memory: Any, dtype: torch.dtype) -> torch.Tensor:
    storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
    return torch.empty(0, dtype=dtype).set_(
        storage, tensor.storage_offset(), tensor.shape, tensor.stride()
    )


class _Devices(TorchFunctionMode):
    """Answers Python's questions about devices, and turns its requests for a GPU into CPU ones."""

    def __init__(self, memory: TensorMemory) -> None:
        super().__init__()
        self._memory = memory

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        memory, kwargs = self._memory, dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if name == "__get__":
            name = getattr(func.__self__, "__name__", "")
        answers = {"device": GPU, "is_cuda": True, "is_cpu": False, "get_device": 0}
        if (
            name in answers
            and args
            and isinstance(args[0], torch.Tensor)
            and memory.is_on_gpu(args[0])
        ):
            return answers[name]
        if name in ("pin_memory", "record_stream"):
            return args[0]

        wanted = kwargs.get("device")
        if name in ("cuda", "cpu"):
            func, args, kwargs, wanted = torch.Tensor.to, args[:1], {}, name
        elif name == "to" and len(args) > 1 and isinstance(args[1], torch.Tensor):
            wanted = "cuda" if memory.is_on_gpu(args[1]) else "cpu"
        elif name == "to" and len(args) > 1 and not isinstance(args[1], torch.dtype):
            wanted, args = args[1], (args[0], "cpu", *args[2:])
        kwargs.pop("pin_memory", None)
        if wanted is None:
            inputs = tensors_in(args, kwargs)
            on_gpu = any(map(memory.is_on_gpu, inputs)) if inputs else memory.is_gpu_default
        else:
            on_gpu = isinstance(wanted, int) or str(wanted).startswith(("cuda", "hip"))
            if on_gpu and "device" in kwargs:
                kwargs["device"] = "cpu"

        was_on_host, memory.is_on_host = memory.is_on_host, not on_gpu
        try:
            result = func(*args, **kwargs)
            misplaced = (
                (wanted is not None or name in _UNDISPATCHED)
                and isinstance(result, torch.Tensor)
                and memory.is_on_gpu(result) != on_gpu
            )
            return result.clone() if misplaced else result
        finally:
            memory.is_on_host = was_on_host


class _Operations(TorchDispatchMode):
    """Sees every operation, from Python or C++, and places its results."""

    def __init__(self, memory: TensorMemory) -> None:
        super().__init__()
        self._memory = memory

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func.namespace not in ("aten", "prim", "prims", "profiler"):
            return self._run_custom_op(func, args, kwargs)
        if kwargs.get("device") is not None and kwargs["device"].type == "cuda":
            kwargs["device"] = torch.device("cpu")
        with torch._C.DisableTorchFunction():
            return self._run(func, args, kwargs)

    def _run_custom_op(self, func: Any, args: Any, kwargs: Any) -> Any:
        runs_on_gpu = torch._C._dispatch_has_computed_kernel_for_dispatch_key(func.name(), "CUDA")
        keys = DispatchKeySet(DispatchKey.CUDA if runs_on_gpu else DispatchKey.CPU)
        with self._memory.active(), torch._C._EnableTorchFunction():
            return func.redispatch(keys, *args, **kwargs)

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        memory, name = self._memory, func.overloadpacket.__name__
        if name.rstrip("_") in _PRODUCTS:
            memory.gpu.stand_in(f"torch.{name}", is_gemm=True)
        if name == "resize_" and not memory.is_on_host:
            memory.grow(args[0], math.prod(args[1]))
        if memory.is_on_host or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if func._schema.is_mutable:
            memory.gpu.activity.torch_kernels.append(f"torch.{name}")
            return self._run_in_place(func, args, kwargs)

        result = func(*args, **kwargs)
        known = {t.untyped_storage().data_ptr() for t in tensors_in(args, kwargs)}
        fresh = [t for t in tensors_in(result) if t.untyped_storage().data_ptr() not in known]
        if not fresh:
            return result

        def place(tensor: torch.Tensor) -> torch.Tensor:
            is_fresh = tensor.is_cpu and any(tensor is other for other in fresh)
            return memory.moved(tensor, defined=name not in _UNINITIALIZED) if is_fresh else tensor

        result = tree_map_only(torch.Tensor, place, result)
        if name not in _UNINITIALIZED:
            memory.gpu.activity.torch_kernels.append(f"torch.{name}")
            if source := self._junk_among(func, args, kwargs):
                rehearsals = rehearse(func, args, kwargs, memory.shadow)
                self._mark(tensors_in(result), rehearsals, self._cause(func, source[0]))
        return result

    def _run_in_place(self, func: Any, args: Any, kwargs: Any) -> Any:
        memory = self._memory
        source = self._junk_among(func, args, kwargs)
        cause = self._cause(func, source[0]) if source else None
        rehearsals = rehearse(func, args, kwargs, memory.shadow) if source else []
        empty = [tensor for tensor in tensors_in(kwargs) if not tensor.numel()]
        result = func(*args, **kwargs)
        for tensor in empty:  # an `out` that torch has grown
            _rebind(tensor, memory.moved(tensor))
        self._mark(written_by(func, args, result), rehearsals, cause)
        return result

    def _junk_among(self, func: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
        """The tensors that the operation reads, and that hold junk."""
        name = func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags or name.endswith("_like"):
            return []
        outs = {argument.name for argument in func._schema.arguments if argument.is_out}
        keywords = [value for key, value in kwargs.items() if key not in outs]
        read = tensors_in(args[1:] if name in _OVERWRITES else args, keywords)
        return [tensor for tensor in read if self._memory.has_junk(tensor)]

    def _cause(self, func: Any, source: torch.Tensor) -> Finding | None:
        memory, name = self._memory, func.overloadpacket.__name__
        place = tuple(memory.shadow(source).nonzero()[0].tolist())
        cause = memory.explain_junk(source[place])
        if cause or name in _COPIES:
            return cause
        owner = memory.allocation_of(source)
        message = f"torch.{name} reads elements of {owner and owner.name} that nothing has written"
        return Finding("uninitialized", message, where=running_line())

    def _mark(
        self,
        results: list[torch.Tensor],
        rehearsals: list[list[torch.Tensor]],
        cause: Finding | None,
    ) -> None:
        for index, result in enumerate(results):
            allocation = self._memory.allocation_of(result)
            if allocation is None or result.element_size() not in INTEGERS:
                continue
            rehearsed = [tensors[index] for tensors in rehearsals]
            self._memory.shadow(result)[...] = changed_bits(result, rehearsed) if rehearsed else 0
            if cause:
                self._memory.junk_causes[allocation] = cause
