"""The code that a process has loaded. native/launches.cpp calls these methods as `module_NAME`."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.codeobject.code_object import CodeObject, Kernel
from mxfp4_bundle.codeobject.demangle import display_name
from mxfp4_bundle.codeobject.elf import BinaryError, WrongArchitectureError, binary_size
from mxfp4_bundle.codeobject.host_lines import file_at, forget_files
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip import notes
from mxfp4_bundle.fake_rocm.hip.pointers import Memory, store, text_at
from mxfp4_bundle.fake_rocm.hip.reporter import Reporter
from mxfp4_bundle.fake_rocm.hip.status import HipError, Status
from mxfp4_bundle.toolchain.binaries import load_binary
from mxfp4_bundle.toolchain.device import link_bitcode


@dataclass(eq=False)
class Module:
    code: CodeObject | None
    absence: str = ""  # why there is no code
    is_vendor_code: bool = False
    bitcode: bytes = b""  # relocatable code that is yet to be linked
    library: str = ""  # the program or shared library whose other parts it is linked with


class Modules:
    def __init__(self, gpu: EmulatedGpu, reporter: Reporter) -> None:
        self._gpu, self._reporter = gpu, reporter
        # A handle is the address of a host stub or variable, or the id of the object kept here.
        self._modules: dict[int, Module] = {}
        self._names: dict[int, tuple[Module, str]] = {}
        self._on_use: dict[Module, list[Callable[[CodeObject], None]]] = {}

    def register_binary(self, out: int, image: int) -> None:
        forget_files()  # a new library may lie where a closed one did
        self._add(out, self._read(image))

    def register_name(self, module: int, handle: int, name: int) -> None:
        self._names[handle] = self._module(module), text_at(name)

    def register_managed(self, module: int, pointer: int, first: int, name: int, size: int) -> None:
        """A `__managed__` variable is reached through a pointer, on both sides."""
        device, symbol = self._gpu.device, text_at(name)
        memory = device.allocate(size, f"the variable {display_name(symbol)}", is_pinned=True)
        ctypes.memmove(memory.address, first, size)
        store(pointer, memory.address)
        self._on_use.setdefault(self._module(module), []).append(
            lambda code: store(device.symbol_address(code, symbol), memory.address)
        )

    def load_data(self, out: int, image: int) -> None:
        if not image:
            raise HipError(Status.INVALID_VALUE, "a module was loaded from a null pointer")
        module = self._read(image)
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

    def function(self, out: int, handle: int, name: int) -> None:
        function = module, symbol = self._module(handle), text_at(name)
        if not module.code or symbol not in module.code.kernels:
            raise HipError(Status.NOT_FOUND)
        self._names[id(function)] = function
        store(out, id(function))

    def variable_by_name(self, handle: int, name: int, address: int, size: int) -> None:
        self._locate(self._module(handle), text_at(name), address, size)

    def variable(self, shadow: int, address: int, size: int) -> None:
        if shadow not in self._names:
            raise HipError(Status.INVALID_SYMBOL)
        self._locate(*self._names[shadow], address, size)

    def describe(self, function: int, out: int) -> None:
        kernel = self.kernel(function)[1]
        store(out, kernel.lds_bytes, kernel.scratch_bytes, kernel.vgprs, kernel.max_threads)

    def kernel(self, function: int) -> tuple[CodeObject, Kernel, bool]:
        """With whether it is AMD's own."""
        status = Status.INVALID_DEVICE_FUNCTION
        if function not in self._names:
            raise HipError(status, f"{function:#x} is not a kernel of any loaded module")
        module, name = self._names[function]
        if not (code := self._code(module)):
            raise HipError(Status.NO_BINARY_FOR_GPU, f"{display_name(name)} has {module.absence}")
        if name not in code.kernels:
            raise HipError(status, f"{display_name(name)} is missing from the {ARCH} code")
        return code, code.kernels[name], module.is_vendor_code

    def _locate(self, module: Module, name: str, address: int, size: int) -> None:
        if not (code := self._code(module)) or name not in code.symbols:
            raise HipError(Status.NOT_FOUND)
        store(address, self._gpu.device.symbol_address(code, name))
        store(size, code.symbols[name][1])

    def _code(self, module: Module) -> CodeObject | None:
        """Relocatable code is linked at its first use, when all of its parts have registered."""
        if module.bitcode:
            parts = [each for each in self._modules.values() if each.bitcode]
            parts = [each for each in parts if each.library == module.library]
            try:
                code = self._reporter.name_lines(link_bitcode([each.bitcode for each in parts]))
            except UnjudgedError:
                raise
            except BundleError as error:
                raise HipError(
                    Status.INVALID_IMAGE, f"device code does not link: {error}"
                ) from None
            for part in parts:
                part.code, part.bitcode = code, b""
        if module.code:
            for action in self._on_use.pop(module, []):
                action(module.code)
        return module.code

    def _add(self, out: int, module: Module) -> None:
        self._modules[id(module)] = module
        store(out, id(module))

    def _module(self, handle: int) -> Module:
        if handle not in self._modules:
            raise HipError(Status.INVALID_HANDLE)
        return self._modules[handle]

    def _read(self, image: int) -> Module:
        memory = Memory(image)
        if memory[0:4] == notes.MARK[:4] and (text := ctypes.string_at(image)).startswith(
            notes.MARK
        ):
            return self._from_note(notes.Note.from_bytes(text), file_at(image)[0])
        try:
            binary = memory[0 : binary_size(memory)]
            code = load_binary(binary)
        except WrongArchitectureError as error:
            return Module(None, str(error))
        except BinaryError as error:
            raise HipError(Status.INVALID_IMAGE, f"cannot load a module: {error}") from None
        return Module(self._reporter.name_lines(code), is_vendor_code=aiter_kernels.is_amds(binary))

    def _from_note(self, note: notes.Note, library: str) -> Module:
        if note.is_relocatable:
            return Module(None, bitcode=note.code, library=library)
        if note.code:
            code = load_binary(note.code)
            code.shared_arrays = {at: (first, end) for at, first, end in note.shared_arrays}
        elif note.folder:
            code = CodeObject.from_folder(Path(note.folder))
        else:
            built = ", ".join(note.architectures)
            if "gfx9-4-generic" in built or "spirv" in built:
                raise UnjudgedError(f"code for {built} is not modelled; build for {ARCH}")
            return Module(None, f"no {ARCH} code: it was built for {built} only")
        return Module(self._reporter.name_lines(code, note.name))
