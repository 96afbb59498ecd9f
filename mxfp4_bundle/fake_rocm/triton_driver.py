"""A Triton driver for gfx950 whose launches go to the emulator. Triton's own JIT does the rest."""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import torch
import triton.testing
from triton.backends.amd import driver as amd
from triton.backends.compiler import GPUTarget

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.codeobject.source_map import as_written
from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.torch_gpu.memory import GPU
from mxfp4_bundle.fake_rocm.torch_gpu.native import current_stream
from mxfp4_bundle.toolchain.binaries import load_binary

_LOADED_BINARIES = 32  # the others are read from the cache again
_FLOATS = {"fp16": "<e", "fp32": "<f", "f32": "<f", "fp64": "<d"}
_PROPERTIES = {
    "arch": f"{ARCH}:sramecc+:xnack-",
    "cooperativeLaunch": 1,
    "max_num_regs": hardware.REGISTERS_PER_SIMD_LANE * hardware.LANES * hardware.SIMDS_PER_CU,
    "max_shared_mem": hardware.LDS_BYTES,
    "max_threads_per_sm": hardware.WAVES_PER_SIMD * hardware.LANES * hardware.SIMDS_PER_CU,
    "multiprocessor_count": hardware.COMPUTE_UNITS,
    "warpSize": hardware.LANES,
}


class Driver:
    def __init__(self, gpu: EmulatedGpu) -> None:
        self.gpu = gpu
        self.utils = self
        private.hide_from_dynamo(Driver.load_binary, Launcher.launch)
        self.assembly: dict[bytes, str] = {}  # by binary; with it, no disassembler is needed
        self.functions: dict[int, tuple[bytes, str]] = {}
        self.code_of = functools.lru_cache(_LOADED_BINARIES)(self._load)

    def _load(self, binary: bytes) -> CodeObject:
        code = load_binary(binary, self.assembly.get(binary))
        code.source_names = as_written
        return code

    def launcher_cls(self, source: Any, metadata: Any) -> "Launcher":
        return Launcher(self, list(source.signature.values()), metadata)

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[int, ...]:
        handle, kernel = len(self.functions) + 1, self.code_of(binary).kernels[name]
        self.functions[handle] = binary, name
        return handle, handle, kernel.vgprs, kernel.scratch_bytes // 4, kernel.max_threads

    def unload_module(self, module: int) -> None:
        """Findings may still refer to it."""

    def get_device_properties(self, device: int) -> dict[str, Any]:
        return dict(_PROPERTIES)

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("hip", ARCH, hardware.LANES)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        """There is only one."""

    def get_current_stream(self, device: int | None = None) -> int:
        return current_stream()

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return torch.cuda.get_device_capability()

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_active_torch_device(self) -> torch.device:
        return GPU

    def map_python_to_cpp_type(self, name: str) -> str:
        return amd.ty_to_cpp(name)

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        self.gpu.note_timing(
            "the file timed its own kernels, and got the emulator's times, not a GPU's"
        )

    def clear_cache(self, cache: None) -> None:
        """The emulator has no cache to clear."""


class Launcher:
    """Also has the parts of the runner's launcher that files call in order to skip Python."""

    profile_scratch_size, profile_scratch_align = 0, 1

    def __init__(self, driver: Driver, signature: list[Any], metadata: Any) -> None:
        self._driver = driver
        self._signature = signature
        self._scratch_bytes = getattr(metadata, "global_scratch_size", 0)
        self.launch_cooperative_grid = metadata.launch_cooperative_grid

    def __call__(self, x: int, y: int, z: int, queue: int, function: int, *rest: Any) -> None:
        self.launch(self.launch_cooperative_grid, x, y, z, queue, function, None, *rest)

    def launch(
        self,
        is_cooperative: bool,
        x: int,
        y: int,
        z: int,
        queue: int,
        function: int,
        profile_scratch: Any,
        packed_metadata: tuple[int, ...],
        launch_metadata: Any,
        on_enter: Any,
        on_exit: Any,
        *values: Any,
    ) -> None:
        gpu, (binary, name) = self._driver.gpu, self._driver.functions[function]
        code = self._driver.code_of(binary)
        if len(values) != len(self._signature):
            raise TypeError(f"{name} takes {len(self._signature)} arguments, not {len(values)}")
        grid = (x.__index__(), y.__index__(), z.__index__())
        if 0 in grid:
            return
        size = self._scratch_bytes * x * y * z
        scratch = torch.empty(size, dtype=torch.uint8, device=GPU) if size else None
        arguments = bytearray()
        # Triton appends two pointers, to its global scratch and to its profiler's.
        leaves = [*_leaves(self._signature, values), ("*", scratch), ("*", 0)]
        for slot, (kind, value) in zip(code.kernels[name].explicit_arguments, leaves, strict=True):
            arguments = arguments.ljust(slot.offset, b"\0") + _encode(kind, value, slot.size)
        waves, _, shared = packed_metadata[:3]
        if on_enter:
            on_enter(launch_metadata)
        block = (waves * hardware.LANES, 1, 1)
        gpu.launch(code, name, grid, block, shared, bytes(arguments), queue or 0)
        if on_exit:
            on_exit(launch_metadata)


def _leaves(signature: Iterable[Any], values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """The type and value of each argument that reaches the kernel."""
    for kind, value in zip(signature, values, strict=True):
        if isinstance(kind, tuple):
            yield from _leaves(kind, value)
        elif kind.startswith("tensordesc"):
            base, *numbers = amd.make_tensordesc_arg(value, None, None)
            yield from [("*", base), *(("i64", number) for number in numbers)]
        elif kind != "constexpr":
            yield kind, value


def _encode(kind: str, value: Any, size: int) -> bytes:
    if kind == "bf16":
        return struct.pack("<f", value)[2:]
    if kind in _FLOATS:
        return struct.pack(_FLOATS[kind], value)
    if kind.startswith("*") and not isinstance(value, int):
        if isinstance(value, torch.Tensor) and not (value.is_cuda or value.is_pinned()):
            raise ValueError("a pointer argument cannot be accessed from Triton (cpu tensor?)")
        value = 0 if value is None else value.data_ptr()
    return (value.__index__() % 256**size).to_bytes(size, "little")
