"""Makes `torch.cuda` describe one MI355X whose work is always already finished."""

import contextlib
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.places import running_line
from mxfp4_bundle.fake_rocm.tensors import GPU, TensorMemory

_MEMORY_BYTES = 288 * 10**9


class _Properties(SimpleNamespace):
    """A class of this module's, so that a missing field is known to be a gap in the stand-in."""


_PROPERTIES = _Properties(
    name="AMD Instinct MI355X",
    gcnArchName="gfx950:sramecc+:xnack-",
    major=9,
    minor=5,
    multi_processor_count=hardware.COMPUTE_UNITS,
    max_threads_per_multi_processor=hardware.SIMDS_PER_CU
    * hardware.WAVES_PER_SIMD
    * hardware.LANES,
    warp_size=hardware.LANES,
    total_memory=_MEMORY_BYTES,
    L2_cache_size=hardware.L2_BYTES,
    shared_memory_per_block=hardware.LDS_BYTES,
    shared_memory_per_multiprocessor=hardware.LDS_BYTES,
)


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _Context(contextlib.nullcontext[None]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()


class _Stream(_Context):
    cuda_stream = 0
    device = GPU
    synchronize = wait_stream = wait_event = _returning(None)
    query = _returning(True)

    def record_event(self, event: "_Event | None" = None) -> "_Event":
        return event or _Event()


class _Event(_Context):
    synchronize = wait = _returning(None)
    query = _returning(True)
    _time = 0.0

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: "_Event") -> float:
        return 1000 * (end._time - self._time)


class _Generator(torch.Generator):
    def __new__(cls, device: Any = None) -> "_Generator":
        return super().__new__(cls)


def install(memory: TensorMemory) -> None:
    def refuse_graphs(*args: Any, **kwargs: Any) -> NoReturn:
        """Reported as well as raised: a file that catches it takes a path the runner would not."""
        memory.gpu.report("unsupported", reason := "graph capture is not modelled", running_line())
        raise UnjudgedError(reason)

    nothing = (
        "synchronize",
        "empty_cache",
        "init",
        "set_device",
        "set_stream",
        "manual_seed",
        "manual_seed_all",
        "reset_peak_memory_stats",
    )
    # Each is a function of its own, or torch._dynamo refuses to be imported.
    replacements: dict[str, Any] = {name: _returning(None) for name in nothing} | {
        "is_available": _returning(True),
        "is_bf16_supported": _returning(True),
        "is_current_stream_capturing": _returning(False),
        "is_initialized": _returning(True),
        "memory_allocated": _returning(0),
        "memory_reserved": _returning(0),
        "max_memory_allocated": _returning(0),
        "device_count": _returning(1),
        "current_device": _returning(0),
        "get_device_name": _returning(_PROPERTIES.name),
        "get_device_capability": _returning((_PROPERTIES.major, _PROPERTIES.minor)),
        "get_device_properties": _returning(_PROPERTIES),
        "get_arch_list": _returning(["gfx950"]),
        "mem_get_info": _returning((_MEMORY_BYTES, _MEMORY_BYTES)),
        "current_stream": _returning(_Stream()),
        "default_stream": _returning(_Stream()),
        "device": _Context,
        "device_of": _Context,
        "stream": _Context,
        "Stream": _Stream,
        "Event": _Event,
        "graph": refuse_graphs,
        "make_graphed_callables": refuse_graphs,
    }
    for name, value in replacements.items():
        setattr(torch.cuda, name, value)

    setattr(torch.cuda.CUDAGraph, "__new__", refuse_graphs)  # noqa: B010 (annotations name the class)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _returning(0))
    for name in ("preferred_blas_library", "preferred_linalg_library"):
        setattr(torch.backends.cuda, name, _returning(None))
    vars(torch.accelerator)["synchronize"] = _returning(None)
    vars(torch._C).setdefault("_cuda_getCurrentRawStream", _returning(0))

    def set_default_device(device: Any) -> None:
        memory.is_gpu_default = device is not None and str(device) != "cpu"

    def compile_eagerly(function: Any = None, **options: Any) -> Any:
        memory.gpu.note("torch.compile was skipped, and the function ran as written")
        return function or (lambda later: later)

    patches: dict[str, Any] = {
        "Generator": _Generator,
        "set_default_device": set_default_device,
        "get_default_device": lambda: GPU if memory.is_gpu_default else torch.device("cpu"),
        "compile": compile_eagerly,
    }
    for name, value in patches.items():
        setattr(torch, name, value)
    torch.version.hip, torch.version.cuda = "7.1.0", None
