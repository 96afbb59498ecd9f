"""Compiles source files for the host and for gfx950, and links them with our HIP runtime."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from mxfp4_bundle.base.cache import cached, digest
from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.fake_rocm.hip import flags as sorted_flags
from mxfp4_bundle.fake_rocm.hip import torch_cpp
from mxfp4_bundle.fake_rocm.hip.failures import BuildFailure
from mxfp4_bundle.fake_rocm.hip.library import runtime_library
from mxfp4_bundle.fake_rocm.hip.notes import Note
from mxfp4_bundle.toolchain.compiler import find_compiler, run_tool
from mxfp4_bundle.toolchain.device import (
    SOURCE_NAME,
    compile_device,
    compile_to_assembly,
    compile_to_bitcode,
    device_folder,
)
from mxfp4_bundle.toolchain.hip_command import (
    LIST_HEADERS,
    excusing_what_we_lack,
    header_flags,
    hip_command,
    included_names,
    precompiled,
    prelude_headers,
    toolchain_key,
    user_headers,
)

T = TypeVar("T")


class TranslationUnit:
    """One source file, with the flags that hipcc would get for it."""

    def __init__(
        self,
        path: str,
        source: str,
        flags: Sequence[str],
        is_hip: bool = True,
        sees_torch: bool = True,
    ) -> None:
        folder, self.name = os.path.split(path)
        self.source, self.is_hip = source, is_hip
        self.flags = sorted_flags.with_our_folders(flags)
        # The folder is often a new temporary one, so it enters the cache key only if it must.
        if folder and any(Path(folder, name).is_file() for name in included_names(source)):
            self.flags.append(f"-iquote{folder}")
        self.flags = torch_cpp.without_its_paths(self.flags) if sees_torch else self.flags
        texts = [source, *user_headers(source, self.flags).values()] if sees_torch else []
        everything = "\n".join(texts)
        self.uses_torch = torch_cpp.is_used(everything)
        self.headers = [torch_cpp.PRECOMPILED_HEADER] if self.uses_torch else []
        if self.uses_torch or torch_cpp.needs_include_paths(everything):
            self.flags += self._attempt(lambda: torch_cpp.compile_flags(everything))

    @classmethod
    def of_file(cls, path: Path, flags: Sequence[str]) -> "TranslationUnit":
        """Its line table and `__FILE__` have the file's own path."""
        source = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
        name = os.path.abspath(path)
        # Headers often name torch's behind an #if, so the search paths decide.
        sees_torch = any(flag.rstrip("/").endswith("/torch/include") for flag in flags)
        flags = [
            f"-iquote{os.path.dirname(name)}",
            *flags,
            f"-ffile-prefix-map={SOURCE_NAME}={name}",
        ]
        unit = cls(name, source, flags, sees_torch=sees_torch)
        unit.name = name
        return unit

    @property
    def has_device_code(self) -> bool:
        return self.is_hip and sorted_flags.targets_our_gpu(self.flags)

    def device_code(self) -> CodeObject:
        flags = sorted_flags.for_device(self.flags)
        return self._attempt(lambda: compile_device(self.source, flags, self.headers))

    def assembly(self) -> bytes:
        flags = sorted_flags.for_device(self.flags)
        return self._attempt(lambda: compile_to_assembly(self.source, flags, self.headers))

    def host_object(self) -> Path:
        return self._attempt(lambda: self._host_object(self.note(), []))

    def whole_object(self) -> Path:
        """One that holds its device code, and the lines of its host code."""
        note = replace(self.note(), folder="")
        if self.has_device_code and "-fgpu-rdc" in self.flags:
            flags = [
                *sorted_flags.for_device(self.flags),
                "-fgpu-rdc",
                "-Xclang",
                f"-cuid={self._cuid}",
            ]
            bitcode = self._attempt(lambda: compile_to_bitcode(self.source, flags, self.headers))
            note = replace(note, code=bitcode, is_relocatable=True)
        elif self.has_device_code:
            code = self.device_code()
            arrays = [[address, *span] for address, span in code.shared_arrays.items()]
            note = replace(note, code=code.path.read_bytes(), shared_arrays=arrays)
        # Optimising torch's headers takes long, and Python names the lines there.
        own = [] if self.uses_torch else sorted_flags.for_program(self.flags)
        return self._attempt(lambda: self._host_object(note, own))

    def note(self) -> Note:
        note = Note(self.name, sorted_flags.architectures(self.flags))
        if not self.has_device_code:
            return note
        folder = device_folder(self.source, sorted_flags.for_device(self.flags), self.headers)
        return replace(note, folder=str(folder))

    @property
    def _cuid(self) -> str:
        """Both passes name symbols after it, which no other file of the program may share."""
        return digest([self.source, self.name, self.flags])

    def _host_object(self, contents: Note, own_flags: Sequence[str]) -> Path:
        flags = [*sorted_flags.for_host(self.flags, self.uses_torch), *own_flags]
        source, note = self.source, contents.to_bytes()
        if contents.is_relocatable:
            flags += ["-Xclang", "-fgpu-rdc"]
            # Clang then leaves the module's handle for ROCm's link step to define.
            hashed = int.from_bytes(hashlib.md5(self._cuid.encode()).digest()[:8], "little")
            source += f'\nasm(".comm __hip_gpubin_handle_{hashed:x}, 8, 8");\n'
            # A file that has only device functions would register nothing.
            source += f"__device__ char __mxfp4_{hashed:x};\n"
        # Plain C++ is compiled as HIP too, to share torch's precompiled header.
        plain = torch_cpp.INCLUDE / "plain_cpp.h"
        extra = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", "note"]
        if not self.is_hip:
            extra = ["-include", str(plain), "-Wno-c++11-narrowing"]
        command = [*hip_command("host", flags), *extra, "-Xclang", f"-cuid={self._cuid}"]

        def build(folder: Path) -> None:
            (folder / SOURCE_NAME).write_text(source, encoding="utf-8", errors="surrogateescape")
            (folder / "note").write_bytes(note)
            headers = prelude_headers(source, self.headers)
            with excusing_what_we_lack():
                prelude = precompiled(hip_command("host", header_flags(flags)), headers)
                run_tool(
                    [*command, *prelude, *LIST_HEADERS, "-c", SOURCE_NAME, "-o", "host.o"], folder
                )

        key = [toolchain_key(), command, source, note, plain.read_bytes()]
        return cached("host", [*key, user_headers(source, flags)], build) / "host.o"

    def _attempt(self, step: Callable[[], T]) -> T:
        try:
            return step()
        except BundleError as error:
            is_unjudged = isinstance(error, UnjudgedError)
            raise BuildFailure(str(error), is_unjudged, self.source, self.name) from None


def compile_units(units: Sequence[TranslationUnit]) -> list[Path]:
    """Run every pass at once, and return the host objects."""
    with ThreadPoolExecutor(max(2, len(os.sched_getaffinity(0)))) as pool:
        devices = [pool.submit(unit.device_code) for unit in units if unit.has_device_code]
        hosts = [pool.submit(unit.host_object) for unit in units]
        for device in devices:
            device.result()
        return [host.result() for host in hosts]


def libraries_for(flags: Sequence[str], uses_torch: bool) -> list[str]:
    """What to link with so that HIP calls go to our runtime."""
    runtime = runtime_library()
    own = [str(runtime), f"-Wl,--enable-new-dtags,-rpath,{runtime.parent}"]
    return [*sorted_flags.for_link(flags), *own, *(torch_cpp.link_flags() if uses_torch else [])]


def link(name: str, objects: Sequence[Path], flags: Sequence[str], uses_torch: bool) -> Path:
    """A shared library, in the cache."""
    compiler, libraries = find_compiler(), libraries_for(flags, uses_torch)

    def build(folder: Path) -> None:
        compiler.link_shared([*objects, *libraries], folder / f"{name}.so")

    key = [compiler.identity, name, libraries, *(path.read_bytes() for path in objects)]
    try:
        return cached("linked", key, build) / f"{name}.so"
    except BundleError as error:
        raise BuildFailure(str(error), isinstance(error, UnjudgedError)) from None
