"""Makes `torch.cuda` describe one MI355X."""

import contextlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from mxfp4_bundle.base import hardware
from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm.torch_gpu.memory import GPU, TensorMemory

_MEMORY_BYTES = 288 * 10**9


class _Properties(SimpleNamespace):
    """A class of this module's, so that a missing field is known to be a gap in the stand-in."""


_PROPERTIES = _Properties(
    name="AMD Instinct MI355X",
    gcnArchName="gfx950:sramecc+:xnack-",
    is_integrated=0,
    major=9,
    minor=5,
    multi_processor_count=hardware.COMPUTE_UNITS,
    max_threads_per_multi_processor=hardware.SIMDS_PER_CU
    * hardware.WAVES_PER_SIMD
    * hardware.LANES,
    warp_size=hardware.LANES,
    total_memory=_MEMORY_BYTES,
    regs_per_multiprocessor=hardware.REGISTERS_PER_SIMD_LANE
    * hardware.LANES
    * hardware.SIMDS_PER_CU,
    L2_cache_size=hardware.L2_BYTES,
    shared_memory_per_block=hardware.LDS_BYTES,
    shared_memory_per_multiprocessor=hardware.LDS_BYTES,
)


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _Context(contextlib.nullcontext[None]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()


class _Generator(torch.Generator):
    def __new__(cls, device: Any = None) -> "_Generator":
        return super().__new__(cls)


def install(memory: TensorMemory) -> None:
    generator = torch.default_generator
    answers = {
        **dict.fromkeys(("empty_cache", "init", "set_device", "reset_peak_memory_stats")),
        **dict.fromkeys(("is_available", "is_bf16_supported", "is_initialized"), True),
        **dict.fromkeys(("memory_allocated", "memory_reserved", "current_device"), 0),
        **dict.fromkeys(("max_memory_allocated", "max_memory_reserved"), 0),
        "device_count": 1,
        "get_device_name": _PROPERTIES.name,
        "get_device_capability": (_PROPERTIES.major, _PROPERTIES.minor),
        "get_device_properties": _PROPERTIES,
        "get_arch_list": ["gfx950"],
        "mem_get_info": (_MEMORY_BYTES, _MEMORY_BYTES),
    }
    # Each is a function of its own, or torch._dynamo refuses to be imported.
    patching.replace(torch.cuda, **{name: _returning(value) for name, value in answers.items()})
    patching.replace(
        torch.cuda,
        device=_Context,
        device_of=_Context,
        make_graphed_callables=lambda *args, **kwargs: memory.gpu.refuse(
            "torch.cuda.make_graphed_callables is not modelled"
        ),
        # The CPU's generator draws the GPU's numbers too.
        default_generators=(generator,),
        manual_seed=lambda seed: generator.manual_seed(seed),
        manual_seed_all=lambda seed: generator.manual_seed(seed),
        get_rng_state=lambda device=None: generator.get_state(),
        set_rng_state=lambda state, device=None: generator.set_state(state),
    )
    patching.replace(
        torch.cuda.nvtx, **{n: _returning(0) for n in ("range_push", "range_pop", "mark")}
    )
    libraries = ("preferred_blas_library", "preferred_linalg_library")
    patching.replace(torch.backends.cuda, **{name: _returning(None) for name in libraries})
    patching.provide(private.bindings, **{private.CLEAR_WORKSPACES: _returning(None)})
    patching.replace(torch.version, hip="7.1.0", cuda=None)

    def set_default_device(device: Any) -> None:
        memory.is_gpu_default = device is not None and str(device) != "cpu"

    def compile_eagerly(function: Any = None, **options: Any) -> Any:
        memory.gpu.note("torch.compile was skipped, and the function ran as written")
        return function or (lambda later: later)

    patching.replace(
        torch,
        Generator=_Generator,
        set_default_device=set_default_device,
        get_default_device=lambda: GPU if memory.is_gpu_default else torch.device("cpu"),
        compile=compile_eagerly,
    )

    @patching.around(torch.autocast, "__init__")
    def autocast(
        original: Any, self: Any, device_type: str, dtype: Any = None, *rest: Any, **named: Any
    ) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.float16
        original(self, device_type, dtype, *rest, **named)
