"""HIP's launches. native/launches.cpp calls these methods as `launch_NAME`."""

import ctypes
import functools
import math
import struct

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.codeobject.code_object import Kernel
from mxfp4_bundle.emulator import Launch
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.modules import Modules
from mxfp4_bundle.fake_rocm.hip.ordering import stream_of
from mxfp4_bundle.fake_rocm.hip.pointers import word_at
from mxfp4_bundle.fake_rocm.hip.status import HipError, Status

_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3  # the keys of a launch's `extra` list


class Launches:
    def __init__(self, gpu: EmulatedGpu, modules: Modules) -> None:
        self._gpu, self._modules = gpu, modules
        self._grid_barrier = functools.cache(self._new_grid_barrier)

    def kernel(self, function: int, *words: int) -> None:
        gx, gy, gz, bx, by, bz, shared_bytes, queue, parameters, extra, is_cooperative = words
        grid, block, stream = (gx, gy, gz), (bx, by, bz), stream_of(queue)
        code, kernel, is_amds = self._modules.kernel(function)
        arguments = _buffer(kernel, extra) if extra else _packed(kernel, parameters)
        for each in kernel.arguments:
            if each.kind == "hidden_heap_v1" and "__ockl_dm_alloc" in code.symbols:
                raise UnjudgedError(f"malloc and new in {kernel.display_name} are not modelled")
            if each.kind == "hidden_multigrid_sync_arg" and is_cooperative:
                barrier = self._grid_barrier(stream, math.prod(grid), math.prod(block))
                arguments = arguments.ljust(each.offset, b"\0") + struct.pack("<Q", barrier)
        self._gpu.launch(code, kernel.name, grid, block, shared_bytes, arguments, stream, is_amds)
        if Launch(code, kernel, grid, block, shared_bytes).refusal():  # which has been reported
            raise HipError(Status.INVALID_CONFIGURATION)

    def _new_grid_barrier(self, stream: int, workgroups: int, threads: int) -> int:
        """ockl's `mg_info` for one grid, which serves launch after launch."""
        fields = struct.pack("<QIIQQ8xI20x", 0, 0, 1, 0, workgroups * threads, workgroups)
        return self._gpu.device.upload(fields, "the grid's barrier").address


def _explicit_size(kernel: Kernel) -> int:
    return max((item.offset + item.size for item in kernel.explicit_arguments), default=0)


def _packed(kernel: Kernel, parameters: int) -> bytes:
    """Lay out the values that an array of pointers points at."""
    block = bytearray(_explicit_size(kernel))
    for index, item in enumerate(kernel.explicit_arguments):
        if not parameters or not word_at(parameters, index):
            raise HipError(
                Status.INVALID_VALUE, f"{kernel.display_name} lacks argument {index + 1}"
            )
        value = ctypes.string_at(word_at(parameters, index), item.size)
        block[item.offset : item.offset + item.size] = value
    return bytes(block)


def _buffer(kernel: Kernel, extra: int) -> bytes:
    """The block that the caller laid out itself."""
    keys = [word_at(extra, index) for index in (0, 2, 4)] if word_at(extra) != _END else []
    if keys != [_BUFFER_POINTER, _BUFFER_SIZE, _END]:
        raise HipError(
            Status.INVALID_VALUE,
            f"the launch of {kernel.display_name} has a malformed `extra` list: "
            "it takes HIP_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END, in that order",
        )
    size = min(word_at(word_at(extra, 3)), kernel.kernarg_bytes)
    return ctypes.string_at(word_at(extra, 1), size).ljust(_explicit_size(kernel), b"\0")
