"""The GPU's kernel for each of torch's operators: the CPU's, as a stream's work on its bytes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.emulator.memory import Footprint, Use
from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.streams.trail import Work
from mxfp4_bundle.fake_rocm.torch_gpu import downloads, rounding
from mxfp4_bundle.fake_rocm.torch_gpu.backend import TorchBackend, Wish
from mxfp4_bundle.fake_rocm.torch_gpu.memory import (
    CPU,
    Aliases,
    TensorMemory,
    copied,
    mapped,
    move_bytes,
    plain_torch,
    tensors_in,
)
from mxfp4_bundle.fake_rocm.torch_gpu.native import current_stream
from mxfp4_bundle.fake_rocm.torch_gpu.operators import Operator
from mxfp4_bundle.fake_rocm.torch_gpu.undefined import UndefinedBits

Tensors = list[torch.Tensor]

_IN_CPP = {"aten::empty.memory_format", "aten::empty_strided"}
# torch writes these once for all devices, but they then ask which device it is.
_ALSO = {"aten::copy_", "aten::convolution", "aten::convolution_backward"}
_MOVE_STORAGE = {"set_", "resize_"}
_TOUCH_NO_VALUES = {"_efficientzerotensor", "is_set_to"}
_OTHER_LAYOUTS = ("Sparse", "SparseCsr", "Quantized")

_CPU_KEYS = private.DispatchKeySet(private.DispatchKey.CPU)
_operator = functools.cache(Operator)


class StoppedError(RuntimeError):
    """As a GPU's error does, it comes out at the next call after the launch."""


class Operations:
    def __init__(
        self, memory: TensorMemory, undefined: UndefinedBits, backend: TorchBackend
    ) -> None:
        self._memory, self._undefined, self._backend, self._gpu = (
            memory,
            undefined,
            backend,
            memory.gpu,
        )

    def register(self) -> None:
        # The kernels stay for as long as the library does, and that holds this object through them.
        library = self._library = torch.library.Library("aten", "IMPL")
        has, names = private.has_kernel, {n for n in private.operator_names() if n[:6] == "aten::"}
        for name in names - _IN_CPP:
            if has(name, "CPU") or name in _ALSO or not private.has_computed_kernel(name, "CPU"):
                library.impl(name, functools.partial(self.kernel, name), "CUDA")
            elif has(name, "CUDA"):  # which leaves it to the composite of other operators
                library.impl(name, functools.partial(self.as_on_cpu, name), "CUDA")
            for layout in _OTHER_LAYOUTS:
                if has(name, f"{layout}CPU") or has(name, f"{layout}CUDA"):
                    library.impl(name, functools.partial(self.refuse, name), f"{layout}CUDA")

    def refuse(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        self._gpu.refuse(f"{name} is not modelled for sparse or quantized tensors on the GPU")

    def as_on_cpu(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """For code that touches no values itself, and so serves any device."""
        return _operator(name).op.redispatch(_CPU_KEYS, *args, **kwargs)

    def kernel(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        operator = _operator(name)
        if operator.op.is_view or operator.name in _TOUCH_NO_VALUES:
            return self.as_on_cpu(name, *args, **kwargs)
        if operator.name in _MOVE_STORAGE:
            given = [each for each in args if isinstance(each, torch.UntypedStorage)]
            storage = given[0] if given else tensors_in(args)[-1].untyped_storage()
            return self._memory.following(storage, lambda: self.as_on_cpu(name, *args, **kwargs))
        with self._gpu.queues.lock, plain_torch():
            if operator.name == "record_stream":
                address = args[0].untyped_storage().data_ptr()
                return self._backend.record_stream(address, args[1].stream_id)
            if self._gpu.runs_a_program and self._gpu.activity.is_cut_short:
                raise StoppedError("the emulated GPU has stopped at an earlier finding")
            operator.require_one_device(args, kwargs)
            stream, waits = current_stream(), operator.waits(args, kwargs)
            if waits and self._gpu.queues.captures:
                self._gpu.queues.synchronize(stream, f"torch.{operator.name}, which synchronizes,")
            try:
                result = self._submit(operator, args, kwargs, stream)
            except NotImplementedError as error:
                self._gpu.refuse(str(error)[:1000])
            if waits:
                self._gpu.queues.synchronize(stream)
            if operator.name == "copy_" and args[0].is_cpu:
                downloads.watch([args[0]])
            return result

    def _submit(self, operator: Operator, args: Any, kwargs: Any, stream: int) -> Any:
        alias, mutated = Aliases(), operator.mutated(args, kwargs)
        on_host = {k: CPU if k == "device" else v for k, v in kwargs.items()}
        call = _Call(operator, *mapped(alias, (args, on_host)))
        work, returned = Work(f"torch.{operator.name}", running_line()), []

        def place(result: Any, written: Tensors, is_defined: bool = True) -> Tensors:
            """Finds room on the GPU for what was written on the host, and returns its aliases."""
            homes = [
                self._resized(old, values) if old is not None else self._new(values, is_defined)
                for values, old in zip(written, [*mutated, *[None] * len(written)], strict=False)
            ]
            by_id = dict(zip(map(id, written), homes, strict=True))
            returned.append(mapped(lambda tensor: by_id[id(tensor)], result))
            return list(map(Aliases(), homes))

        if stream not in self._gpu.queues.captures:
            self._gpu.submit(stream, work, lambda: self._run(call, place))
            return returned[0]
        # Only a replay does the work. A graph holds addresses, and no tensor.
        homes = place(*call.sketch(), is_defined=False)
        call.forget_host_tensors(self._memory)
        held = list(filter(None, map(self._memory.allocation_of, tensors_in(call.given, homes))))

        def replay() -> list[Footprint]:
            for freed in (allocation for allocation in held if allocation.is_freed):
                message = f"{work.name} in a graph uses {freed.name}, which has been freed"
                self._gpu.report("out-of-bounds", message, work.where)
                return []
            with plain_torch():
                return self._run(call, lambda result, written: homes)

        self._gpu.submit(stream, work, replay)
        return returned.pop()

    def _run(self, call: "_Call", place: Callable[[Any, Tensors], Tensors]) -> list[Footprint]:
        operator, undefined, activity = call.operator, self._undefined, self._gpu.activity
        name, read = operator.name, operator.read(*call.given)
        if name.rstrip("_") in rounding.PRODUCTS:
            self._gpu.stand_in(f"torch.{name}", is_gemm=True)
        if operator.tells_the_host:
            undefined.use(read, "torch.equal" if name == "equal" else "the host")
        with call.drawing():
            followed = [] if operator.tells_the_host else read
            taint = undefined.rehearse(name, lambda given: call.run(given)[1], call.given, followed)
            result, written = call.run(call.given)
        homes = place(result, written)
        for home, values in zip(homes, written, strict=True):
            if home.data_ptr() != values.data_ptr():
                move_bytes(home, values)
        undefined.mark(homes, taint)
        if any(map(self._memory.allocation_of, homes)):
            activity.torch_kernels[f"torch.{name}"] += 1
            activity.torch_bytes += sum(tensor.nbytes for tensor in (*read, *homes))
        args = call.given[0]
        pick, is_in_place = operator.pick(args), name.endswith("_")
        footprints = [
            self._memory.footprint(tensor, use, pick if index == 0 and is_picked else None)
            for use, tensors, is_picked in (
                (Use.READ, read, True),
                (Use.WRITTEN, homes, is_in_place),
            )
            for index, tensor in enumerate(tensors)
        ]
        return list(filter(None, footprints))

    def _new(self, values: torch.Tensor, is_defined: bool) -> torch.Tensor:
        if values.layout != torch.strided or values.is_quantized or values.is_nested:
            raise NotImplementedError("sparse and quantized tensors are not modelled on the GPU")
        home = self._memory.allocated(values, Wish(is_defined))
        private.set_conjugate(home, values.is_conj())
        private.set_negative(home, values.is_neg())
        return home

    def _resized(self, out: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        if out.shape != values.shape:
            out.resize_(values.shape).as_strided_(values.shape, values.stride())
        return out


class _Call:
    """One use of an operator, with the CPU's aliases of its tensors."""

    def __init__(self, operator: Operator, args: Any, kwargs: Any) -> None:
        self.operator, self._generator = operator, None
        if operator.is_seeded:
            given = [g for g in (*args, *kwargs.values()) if isinstance(g, torch.Generator)]
            self._generator = given[0] if given else torch.cuda.default_generators[0]
            if (kind := self._generator.device.type) != "cuda":
                raise RuntimeError(
                    f"Expected a 'cuda' device type for generator but found '{kind}'"
                )
            args = [None if isinstance(each, torch.Generator) else each for each in args]
            kwargs = {k: None if isinstance(v, torch.Generator) else v for k, v in kwargs.items()}
        self.given = args, kwargs

    def run(self, given: Any) -> tuple[Any, Tensors]:
        """Its result, and all that it wrote: first the arguments, and then any new tensors."""
        args, kwargs = given
        try:
            result = rounding.call(self.operator, args, kwargs)
        except RuntimeError as error:
            if "not resizable" not in str(error):  # as an alias is, when it is given as `out`
                raise
            args, kwargs = self._with_copies_to_write(given)
            result = rounding.call(self.operator, args, kwargs)
        mutated = self.operator.mutated(args, kwargs)
        known = set(map(id, mutated))
        return result, mutated + [t for t in tensors_in(result) if id(t) not in known]

    def sketch(self) -> tuple[Any, Tensors]:
        """The same, with no effect and in layout alone, since its operands may hold no values."""
        try:
            with torch.random.fork_rng([]):
                return self.run(self._with_copies_to_write(self.given))
        except (RuntimeError, IndexError):
            return self.run(mapped(lambda tensor: tensor.to("meta"), self.given))

    def forget_host_tensors(self, memory: TensorMemory) -> None:
        """A CPU scalar goes into a graph by its value, and pinned memory by its address."""
        is_copy = self.operator.name == "copy_"
        self.given = mapped(
            lambda t: t.detach() if is_copy or memory.allocation_of(t) else t.clone(), self.given
        )

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        """Within this, the CPU's default generator stands for the GPU's."""
        if self._generator is None:
            yield
            return
        with torch.random.fork_rng([]):
            torch.set_rng_state(self._generator.get_state())
            yield
            self._generator.set_state(torch.get_rng_state())

    def _with_copies_to_write(self, given: Any) -> Any:
        mutated = set(map(id, self.operator.mutated(*given)))
        return mapped(lambda tensor: copied(tensor) if id(tensor) in mutated else tensor, given)
