"""Sees each of torch's operations, from Python or C++, and does it as the GPU's stream would."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.places import running_line
from mxfp4_bundle.emulator.memory import READ, WRITTEN
from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.streams import Work
from mxfp4_bundle.fake_rocm.torch_gpu import widening
from mxfp4_bundle.fake_rocm.torch_gpu.junk import (
    INTEGERS,
    changed_bits,
    mutated_by,
    rehearse,
    tensors_in,
    written_by,
)
from mxfp4_bundle.fake_rocm.torch_gpu.memory import TensorMemory, rebind

_UNINITIALIZED = {
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"),
}
_COPIES = {"clone", "contiguous", "to", "_to_copy", "copy_", "reshape", "cat", "constant_pad_nd"}
_OVERWRITES = {"zero_", "fill_", "copy_"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "equal", "isclose", "allclose"}
_TELL_THE_HOST = {"_local_scalar_dense", "equal", "allclose", "is_nonzero", "item"}
_SIZED_BY_VALUES = {"nonzero", "masked_select", "_unique2", "unique_consecutive", "bincount"}


class StoppedError(RuntimeError):
    """As a GPU's error does, it comes out at the next call after the launch."""


class Operations(private.TorchDispatchMode):
    def __init__(
        self, memory: TensorMemory, active: Callable[[TensorMemory], AbstractContextManager[None]]
    ) -> None:
        super().__init__()
        self._memory, self._gpu, self._active = memory, memory.gpu, active

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        # Such a subclass, as a fake tensor is, has its own idea of devices.
        if any(each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in types):
            return NotImplemented
        if func.namespace not in ("aten", "prim", "prims", "profiler"):
            return self._run_custom_op(func, args, kwargs)
        if kwargs.get("device") is not None and kwargs["device"].type == "cuda":
            kwargs["device"] = torch.device("cpu")
        with private.no_function_modes():
            return self._submit(func, args, kwargs)

    def _run_custom_op(self, func: Any, args: Any, kwargs: Any) -> Any:
        key = private.DispatchKey
        tensors = tensors_in(args, kwargs)
        if any(tensor.is_meta for tensor in tensors):
            return func(*args, **kwargs)
        wants_cpu = tensors and not any(map(self._memory.is_on_gpu, tensors))
        has = {each: private.has_kernel(func.name(), each) for each in ("CPU", "CUDA")}
        chosen = key.CUDA if has["CUDA"] and not (wants_cpu and has["CPU"]) else key.CPU
        with self._active(self._memory), private.with_function_modes():
            return func.redispatch(private.DispatchKeySet(chosen), *args, **kwargs)

    def _submit(self, func: Any, args: Any, kwargs: Any) -> Any:
        memory, queues, name = self._memory, self._gpu.queues, func.overloadpacket.__name__
        on_gpu, stream = memory.placement.on_gpu, queues.current.stream
        if name == "resize_" and memory.is_on_gpu(args[0]):
            memory.grow(args[0], math.prod(args[1]))
        if (func.is_view and name not in _COPIES) or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        given = tensors_in(args, kwargs)
        resident = [tensor for tensor in given if memory.is_on_gpu(tensor)]
        if (not on_gpu and not resident) or str(kwargs.get("device")) == "meta":
            return func(*args, **kwargs)
        if self._gpu.runs_a_program and self._gpu.activity.is_cut_short:
            raise StoppedError("the emulated GPU has stopped at an earlier finding")

        is_download = (
            not on_gpu and not name.endswith("_like") and not name.startswith("new_")
        ) or (name == "copy_" and not memory.is_on_gpu(args[0]))
        is_upload = name in _COPIES and any(t.dim() and not memory.is_on_gpu(t) for t in given)
        waits = is_download or is_upload or name in _TELL_THE_HOST or name in _SIZED_BY_VALUES
        is_async = kwargs.get("non_blocking") or (name == "copy_" and args[2:] == (True,))
        if queues.capture_on(stream) and name not in _UNINITIALIZED and (is_async or not waits):
            return self._capture(func, args, kwargs, stream)
        if waits and queues.capture_on(stream):
            queues.synchronize(stream)  # which refuses
        if is_download or name in _TELL_THE_HOST or name in _COMPARISONS:
            for tensor in resident:
                memory.show(tensor, f"torch.{name}" if name in _COMPARISONS else "the host")
        result = self._run(func, args, kwargs, stream)
        if waits and not is_async:
            queues.synchronize(stream)
        return result

    def _capture(self, func: Any, args: Any, kwargs: Any, stream: int) -> Any:
        """Only a replay does the work. Until then, what the operation makes is undefined."""
        memory, is_mutable = self._memory, private.schema_of(func).is_mutable
        if is_mutable:
            mutated = mutated_by(func, args, kwargs)[: len(private.schema_of(func).returns)]
            result = tuple(mutated) if len(mutated) > 1 else next(iter(mutated), None)
        else:
            result = private.tree_map_only(
                torch.Tensor, lambda t: memory.moved(t, defined=False), _blank(func, args, kwargs)
            )
        # A graph holds addresses, so what later happens to these objects must not matter.
        kept_args, kept_kwargs, outputs = private.tree_map_only(
            torch.Tensor, torch.Tensor.detach, (args, kwargs, [] if is_mutable else result)
        )

        def step(on: int) -> None:
            with private.no_function_modes(), private.no_dispatch_modes(), memory.placing(True):
                fresh = self._run(func, kept_args, kept_kwargs, on)
                for output, values in zip(tensors_in(outputs), tensors_in(fresh), strict=False):
                    self._run(torch.ops.aten.copy_.default, (output, values), {}, on, counts=False)

        self._gpu.queues.submit(stream, step)
        return result

    def _run(self, func: Any, args: Any, kwargs: Any, stream: int, counts: bool = True) -> Any:
        memory, name = self._memory, func.overloadpacket.__name__
        if name.rstrip("_") in widening.PRODUCTS:
            self._gpu.stand_in(f"torch.{name}", is_gemm=True)
        read = _read_by(func, args, kwargs)
        if not memory.placement.on_gpu:
            result, written = widening.call(func, args, kwargs), []
        elif private.schema_of(func).is_mutable:
            result = self._run_in_place(func, args, kwargs, read)
            written = written_by(func, args, result)
        else:
            result, written = self._run_anew(func, args, kwargs, read)
        if name in _UNINITIALIZED:
            return result
        if written and counts:
            self._gpu.activity.torch_kernels[f"torch.{name}"] += 1
            self._gpu.activity.torch_bytes += sum(tensor.nbytes for tensor in (*read, *written))
        queues = self._gpu.queues
        is_exact = not queues.streams.is_alone(stream)
        uses = [*((t, READ) for t in read), *((t, WRITTEN) for t in written)]
        footprints = (memory.footprint(tensor, use, is_exact) for tensor, use in uses)
        queues.did(stream, Work(f"torch.{name}", running_line()), filter(None, footprints))
        return result

    def _run_anew(
        self, func: Any, args: Any, kwargs: Any, read: list[torch.Tensor]
    ) -> tuple[Any, list[torch.Tensor]]:
        memory, name = self._memory, func.overloadpacket.__name__
        result = widening.call(func, args, kwargs)
        known = {_address(t) for t in tensors_in(args, kwargs)} - {0}
        placed: list[torch.Tensor] = []

        def place(tensor: torch.Tensor) -> torch.Tensor:
            if not tensor.is_cpu or not private.has_storage(tensor) or _address(tensor) in known:
                return tensor
            placed.append(memory.moved(tensor, defined=name not in _UNINITIALIZED))
            return placed[-1]

        result = private.tree_map_only(torch.Tensor, place, result)
        if placed and (source := next(filter(memory.has_junk, read), None)) is not None:
            rehearsals = rehearse(widening.call, func, args, kwargs, memory.shadow)
            self._mark(tensors_in(result), rehearsals, self._origin(name, source))
        return result, placed

    def _run_in_place(self, func: Any, args: Any, kwargs: Any, read: list[torch.Tensor]) -> Any:
        memory, name = self._memory, func.overloadpacket.__name__
        source = next(filter(memory.has_junk, read), None)
        origin = None if source is None else self._origin(name, source)
        rehearsals = rehearse(widening.call, func, args, kwargs, memory.shadow) if origin else []
        growing = [t for t in tensors_in(kwargs) if not t.numel() and memory.is_on_gpu(t)]
        for tensor in growing:  # an `out` that torch may resize, which an allocation cannot be
            rebind(tensor, tensor.new_empty(tensor.shape))
        result = widening.call(func, args, kwargs)
        for tensor in growing:
            rebind(tensor, memory.moved(tensor))
        self._mark(written_by(func, args, result), rehearsals, origin)
        return result

    def _origin(self, name: str, source: torch.Tensor) -> tuple[Any, Finding | None]:
        """Where the junk in an operand was first left, and what first computed with it."""
        memory = self._memory
        home, cause = memory.home_of_junk(source), memory.explain_junk(memory.first_junk(source))
        if cause or name in _COPIES:
            return home, cause
        message = f"torch.{name} reads elements of {home.name} that nothing has written"
        return home, Finding("uninitialized", message, where=running_line())

    def _mark(
        self,
        results: list[torch.Tensor],
        rehearsals: list[list[torch.Tensor]],
        origin: tuple[Any, Finding | None] | None,
    ) -> None:
        memory = self._memory
        for index, result in enumerate(results):
            allocation = memory.allocation_of(result)
            if allocation is None or result.element_size() not in INTEGERS:
                continue
            rehearsed = [tensors[index] for tensors in rehearsals]
            if rehearsed:
                memory.shadow(result)[...] = changed_bits(result, rehearsed)
            elif memory.has_junk(result):
                memory.shadow(result).zero_()
            if origin and origin[0] is not allocation:
                memory.junk_homes[allocation] = origin[0]
            if origin and origin[1]:
                memory.junk_causes[allocation] = origin[1]


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if private.has_storage(tensor) else 0


def _read_by(func: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    name = func.overloadpacket.__name__
    if name.endswith("_like") or name.startswith("new_"):
        return []
    is_filled = name.endswith("_") and torch.Tag.nondeterministic_seeded in func.tags
    outs = {argument.name for argument in private.schema_of(func).arguments if argument.is_out}
    keywords = [value for key, value in kwargs.items() if key not in outs]
    return tensors_in(args[1:] if name in _OVERWRITES or is_filled else args, keywords)


def _blank(func: Any, args: Any, kwargs: Any) -> Any:
    """A result of the right layout, although the operands may hold no values yet."""
    try:
        return widening.call(func, args, kwargs)
    except (RuntimeError, IndexError):
        args, kwargs = private.tree_map_only(torch.Tensor, lambda t: t.to("meta"), (args, kwargs))
        return func(*args, **kwargs)
