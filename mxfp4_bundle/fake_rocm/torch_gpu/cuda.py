"""The bindings that `torch.cuda` is written on, which a GPU build of torch has in C++."""

import importlib
import itertools
import weakref
from collections.abc import Callable, MutableMapping
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import torch

from mxfp4_bundle.base import hardware
from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.library import HIP_VERSION
from mxfp4_bundle.fake_rocm.streams.captures import Graph, Mode
from mxfp4_bundle.fake_rocm.torch_gpu import native
from mxfp4_bundle.fake_rocm.torch_gpu.backend import Pool, TorchBackend
from mxfp4_bundle.fake_rocm.torch_gpu.memory import GPU

_CUDA = 1  # as a DeviceType
_pool_ids = itertools.count(1)


class _Properties(SimpleNamespace):
    """A class of this module's, so that a missing field is known to be a gap in the stand-in."""


_PROPERTIES = _Properties(
    name="AMD Instinct MI355X",
    gcnArchName="gfx950:sramecc+:xnack-",
    is_integrated=0,
    is_multi_gpu_board=0,
    major=9,
    minor=5,
    multi_processor_count=hardware.COMPUTE_UNITS,
    max_threads_per_block=hardware.MAX_WORKGROUP_THREADS,
    max_threads_per_multi_processor=hardware.SIMDS_PER_CU
    * hardware.WAVES_PER_SIMD
    * hardware.LANES,
    warp_size=hardware.LANES,
    total_memory=hardware.MEMORY_BYTES,
    regs_per_multiprocessor=hardware.REGISTERS_PER_SIMD_LANE
    * hardware.LANES
    * hardware.SIMDS_PER_CU,
    L2_cache_size=hardware.L2_BYTES,
    shared_memory_per_block=hardware.LDS_BYTES,
    shared_memory_per_multiprocessor=hardware.LDS_BYTES,
)


class _Stream(torch.Stream):
    priority: int

    def __new__(cls, priority: int = 0, stream_ptr: int | None = None, **packed: Any) -> Self:
        if stream_ptr is not None:
            packed = {"stream_id": stream_ptr, "device_index": 0, "device_type": _CUDA}
        self = super().__new__(cls, **packed or {"device": GPU, "priority": priority})
        self.priority = priority
        return self

    @property
    def cuda_stream(self) -> int:
        return self.stream_id

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1


class _Event(torch.Event):
    backend: ClassVar[TorchBackend]
    _is_timed: bool

    def __new__(cls, external: bool = False, **options: bool) -> Self:
        self = super().__new__(cls, GPU, **options)
        self._is_timed = options.get("enable_timing", False)
        return self

    def elapsed_time(self, end: Any) -> float:
        """torch.Event's own takes no subclass."""
        if not (self._is_timed and end._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self.event_id and end.event_id):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        first, last = map(self.backend.event_nanoseconds, (self.event_id, end.event_id))
        return 1e-6 * (last - first)

    @property
    def cuda_event(self) -> int:
        return self.event_id


class _Graph:
    gpu: ClassVar[EmulatedGpu]
    backend: ClassVar[TorchBackend]
    _shared_pools: ClassVar[MutableMapping[Any, Pool]] = weakref.WeakValueDictionary()
    _captured: Graph | None = None
    _has_graph_exec = True

    def __new__(cls, keep_graph: bool = False) -> Self:
        return super().__new__(cls)

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        self._pool_id, self._origin = pool or _new_pool_id(), native.current_stream()
        shared = self._shared_pools.setdefault(self._pool_id, Pool(self.backend.orphans))
        self.gpu.queues.captures.begin(
            Graph(self._origin, Mode[capture_error_mode.upper()], shared)
        )

    def capture_end(self) -> None:
        self._captured = self.gpu.queues.captures.end(native.current_stream())

    def instantiate(self) -> None:
        """A replay needs nothing more."""

    capture_end_pre, capture_end_post = capture_end, instantiate  # later releases take two steps

    def replay(self) -> None:
        if self._captured is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        self.gpu.queues.replay(self._captured, native.current_stream())

    def reset(self) -> None:
        self._captured = None

    def pool(self) -> tuple[int, int]:
        return self._pool_id

    def pools(self) -> list[tuple[int, int]]:
        return [self._pool_id]

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Each replay draws anew from any generator."""


def _new_pool_id() -> tuple[int, int]:
    return 0, next(_pool_ids)


def _returning(value: Any) -> Callable[..., Any]:
    """Each is a function of its own, or torch._dynamo refuses to be imported."""
    return lambda *args, **kwargs: value


def _exchange_device(index: int) -> int:
    if index > 0:
        raise RuntimeError("HIP error: invalid device ordinal")
    return min(index, 0)


def install(gpu: EmulatedGpu, backend: TorchBackend) -> None:
    _Graph.gpu, _Graph.backend, _Event.backend = gpu, backend, backend
    bindings, accelerator = private.bindings, torch.accelerator
    functions: dict[str, Callable[..., Any]] = {
        "getDeviceCount": lambda: 1,
        "getDevice": lambda: 0,
        "getArchFlags": lambda: hardware.ARCH,
        "getCompiledVersion": lambda: 701,
        "getAllocatorBackend": lambda: "native",
        "hasPrimaryContext": lambda device: True,
        "isInBadFork": lambda: False,
        "setDevice": lambda index: _exchange_device(index),
        "exchangeDevice": lambda index: _exchange_device(index),
        "maybeExchangeDevice": lambda index: _exchange_device(index),
        "getCurrentRawStream": lambda device: native.current_stream(),
        "getCurrentStream": lambda device: (native.current_stream(), 0, _CUDA),
        "getDefaultStream": lambda device: (0, 0, _CUDA),
        "getStreamFromExternal": lambda handle, device: (handle, 0, _CUDA),
        "setStream": lambda stream_id, *_, **__: native.library().set_stream(stream_id),
        "isCurrentStreamCapturing": lambda: backend.is_capturing(native.current_stream()),
        "synchronize": lambda: gpu.queues.synchronize(),
        "emptyCache": lambda: accelerator.empty_cache(),
        "memoryStats": lambda device: private.memory_stats(0),
        "resetPeakMemoryStats": lambda device: accelerator.reset_peak_memory_stats(0),
        "resetAccumulatedMemoryStats": lambda device: accelerator.reset_accumulated_memory_stats(0),
        **{name: _returning(None) for name in ("init", "sleep", "ipc_collect")},
        **{name: _returning(None) for name in ("clearCublasWorkspaces", "setMemoryFraction")},
    }
    for name in [name for name in vars(bindings) if name.startswith("_cuda_")]:
        delattr(bindings, name)  # a GPU build's would go to a driver
    vars(bindings).update({f"_cuda_{name}": each for name, each in functions.items()})
    vars(bindings).update(
        _CudaStreamBase=_Stream,
        _CudaEventBase=_Event,
        _CUDAGraph=_Graph,
        _graph_pool_handle=_new_pool_id,
        _host_emptyCache=_returning(None),
        _accelerator_emptyHostCache=_returning(None),  # which needs an allocator that caches
        _has_cuda=True,
        _has_cudnn=False,
    )
    patching.replace(torch.version, hip=HIP_VERSION, cuda=None)
    # These two made their classes on the bases that torch had when it was imported.
    for module in map(importlib.reload, (torch.cuda.streams, torch.cuda.graphs)):
        made = {
            k: v for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        }
        vars(torch.cuda).update({name: made[name] for name in made.keys() & vars(torch.cuda)})
    patching.replace(
        torch.cuda,
        _cudart=_Properties(cudaMemGetInfo=lambda device: accelerator.get_memory_info(0)),
        _cached_device_count=1,
        _exchange_device=functions["exchangeDevice"],
        _maybe_exchange_device=functions["maybeExchangeDevice"],
        _is_in_bad_fork=functions["isInBadFork"],
        default_generators=(torch.Generator(GPU),),
    )
    vars(torch.cuda).update(_get_device_properties=_returning(_PROPERTIES))
    torch.cuda.init()
    patching.replace(
        torch.cuda.nvtx, **{n: _returning(0) for n in ("range_push", "range_pop", "mark")}
    )
    libraries = ("preferred_blas_library", "preferred_linalg_library")
    patching.replace(torch.backends.cuda, **{name: _returning(None) for name in libraries})
