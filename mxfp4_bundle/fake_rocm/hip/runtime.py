"""The Python half of the stand-in HIP runtime. native/runtime.cpp calls these methods by name."""

import atexit
import ctypes
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.base.places import running_line
from mxfp4_bundle.codeobject.code_object import CodeObject, Kernel
from mxfp4_bundle.codeobject.demangle import display_name
from mxfp4_bundle.codeobject.elf import BinaryError, WrongArchitectureError, binary_size
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.library import runtime_library
from mxfp4_bundle.fake_rocm.hip.memory import MemoryCalls
from mxfp4_bundle.fake_rocm.hip.ordering import Ordering, stream_of
from mxfp4_bundle.fake_rocm.hip.pointers import Memory, store, text_at, word_at
from mxfp4_bundle.fake_rocm.hip.reporter import Reporter
from mxfp4_bundle.fake_rocm.hip.rtc import RuntimeCompiler
from mxfp4_bundle.fake_rocm.hip.status import HipError, Status
from mxfp4_bundle.fake_rocm.hip.units import NOTE_MARK
from mxfp4_bundle.fake_rocm.streams.captures import CaptureError
from mxfp4_bundle.toolchain.binaries import load_binary

_Handler = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int
)
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3  # the keys of a launch's `extra` list


@dataclass
class Module:
    code: CodeObject | None
    absence: str = ""  # why there is no code
    is_vendor_code: bool = False


class Runtime:
    def __init__(self, gpu: EmulatedGpu, reporter: Reporter) -> None:
        self._gpu, self._reporter = gpu, reporter
        self._servers = {
            "rtc": RuntimeCompiler(reporter),
            "order": Ordering(gpu),
            "memory": MemoryCalls(gpu),
        }
        # A handle is the address of a host stub or variable, or the id of the object kept here.
        self._modules: dict[int, Module] = {}
        self._names: dict[int, tuple[Module, str]] = {}
        self._handler = _Handler(self.serve)

    def attach(self, as_rocms: bool = False) -> None:
        mode = ctypes.RTLD_LOCAL if as_rocms else ctypes.RTLD_GLOBAL
        library = ctypes.CDLL(str(runtime_library(as_rocms)), mode)
        library.mxfp4_attach(self._handler)
        atexit.register(self._detach, library)  # which also keeps the handler alive

    def _detach(self, library: ctypes.CDLL) -> None:
        library.mxfp4_attach(None)

    def serve(self, name: bytes, arguments: Any, count: int) -> int:
        """ctypes would print an exception and carry on, so each becomes a finding."""
        method = name.decode()
        try:
            prefix, _, rest = method.partition("_")
            server, action = (
                (self._servers[prefix], rest) if prefix in self._servers else (self, method)
            )
            with self._gpu.queues.lock:
                return getattr(server, action)(*arguments[:count]) or 0
        except CaptureError as error:  # only a warning, since the caller may have expected it
            self._gpu.report("launch", str(error), running_line(), "warning")
            return error.refusal
        except HipError as error:
            if error.finding:
                self._reporter.report("launch", error.finding)
            return error.status
        except UnjudgedError as error:
            self._reporter.report("unsupported", str(error))
            return Status.NOT_SUPPORTED
        except BaseException as error:
            self._reporter.report(
                "crash", f"{type(error).__name__} in a HIP call ({method}): {error}"
            )
            return Status.OUT_OF_MEMORY if isinstance(error, MemoryError) else Status.LAUNCH_FAILURE

    def unmodelled(self, name: int) -> None:
        raise UnjudgedError(f"{text_at(name)} is not modelled")

    def exiting(self) -> None:
        place = running_line()
        self._gpu.on_exit("C++ code called exit()" + f", from {place}" * bool(place))

    # Modules

    def register_binary(self, out: int, image: int) -> None:
        self._add(out, self._read_module(image))

    def register_name(self, module: int, handle: int, name: int) -> None:
        self._names[handle] = self._module(module), text_at(name)

    def load_data(self, out: int, image: int) -> None:
        if not image:
            raise HipError(Status.INVALID_VALUE, "a module was loaded from a null pointer")
        module = self._read_module(image)
        if not module.code:
            raise HipError(Status.NO_BINARY_FOR_GPU, f"cannot load a module: {module.absence}")
        self._add(out, module)

    def load_file(self, out: int, path: int) -> None:
        name = text_at(path)
        try:
            image = ctypes.create_string_buffer(Path(name).read_bytes())
        except OSError:
            if "aiter" in name or name.startswith("/opt/rocm"):
                raise UnjudgedError(f"{name} is on the runner, perhaps, but not here") from None
            raise HipError(Status.FILE_NOT_FOUND) from None
        if len(image) < 64 or binary_size(image.raw) > len(image):
            raise HipError(Status.INVALID_IMAGE, f"cannot load a module: {name} is cut short")
        self.load_data(out, ctypes.addressof(image))

    def module_function(self, out: int, handle: int, name: int) -> None:
        function = module, symbol = self._module(handle), text_at(name)
        if not module.code or symbol not in module.code.kernels:
            raise HipError(Status.NOT_FOUND)
        self._names[id(function)] = function
        store(out, id(function))

    def module_variable(self, handle: int, name: int, address: int, size: int) -> None:
        self._locate(self._module(handle), text_at(name), address, size)

    def variable(self, shadow: int, address: int, size: int) -> None:
        if shadow not in self._names:
            raise HipError(Status.INVALID_SYMBOL)
        self._locate(*self._names[shadow], address, size)

    def _locate(self, module: Module, name: str, address: int, size: int) -> None:
        if not module.code or name not in module.code.symbols:
            raise HipError(Status.NOT_FOUND)
        store(address, self._gpu.device.symbol_address(module.code, name))
        store(size, module.code.symbols[name][1])

    def _add(self, out: int, module: Module) -> None:
        self._modules[id(module)] = module
        store(out, id(module))

    def _module(self, handle: int) -> Module:
        if handle not in self._modules:
            raise HipError(Status.INVALID_HANDLE)
        return self._modules[handle]

    def _read_module(self, image: int) -> Module:
        memory = Memory(image)
        if memory[0:4] == NOTE_MARK[:4] and (text := ctypes.string_at(image)).startswith(NOTE_MARK):
            note = json.loads(text.removeprefix(NOTE_MARK))
            if "folder" not in note:
                built = ", ".join(note["architectures"])
                return Module(None, f"no {ARCH} code: it was built for {built} only")
            code = CodeObject.from_folder(Path(note["folder"]))
            return Module(self._reporter.name_lines(code, note["name"]))
        try:
            binary = memory[0 : binary_size(memory)]
            code = load_binary(binary)
        except WrongArchitectureError as error:
            return Module(None, str(error))
        except BinaryError as error:
            raise HipError(Status.INVALID_IMAGE, f"cannot load a module: {error}") from None
        return Module(self._reporter.name_lines(code), is_vendor_code=aiter_kernels.is_amds(binary))

    # Kernels

    def launch(self, function: int, *words: int) -> None:
        gx, gy, gz, bx, by, bz, shared_bytes, queue, parameters, extra = words
        code, kernel = self._kernel(function)
        arguments = _buffer(kernel, extra) if extra else _packed(kernel, parameters)
        grid, block, is_amds = (gx, gy, gz), (bx, by, bz), self._names[function][0].is_vendor_code
        self._gpu.launch(
            code, kernel.name, grid, block, shared_bytes, arguments, stream_of(queue), is_amds
        )

    def describe(self, function: int, out: int) -> None:
        _, kernel = self._kernel(function)
        store(out, kernel.lds_bytes, kernel.scratch_bytes, kernel.vgprs, kernel.max_threads)

    def _kernel(self, function: int) -> tuple[CodeObject, Kernel]:
        status = Status.INVALID_DEVICE_FUNCTION
        if function not in self._names:
            raise HipError(status, f"{function:#x} is not a kernel of any loaded module")
        module, name = self._names[function]
        if not module.code:
            raise HipError(Status.NO_BINARY_FOR_GPU, f"{display_name(name)} has {module.absence}")
        if name not in module.code.kernels:
            raise HipError(status, f"{display_name(name)} is missing from the {ARCH} code")
        return module.code, module.code.kernels[name]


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
