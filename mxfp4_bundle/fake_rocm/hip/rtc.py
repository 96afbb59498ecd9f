"""hiprtc: compiles source at run time. Its methods return a hiprtcResult, or None for success."""

import ctypes
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from mxfp4_bundle.base.cache import cached
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.fake_rocm.hip.failures import BuildFailure
from mxfp4_bundle.fake_rocm.hip.pointers import store, text_at, texts_at
from mxfp4_bundle.fake_rocm.hip.reporter import Reporter
from mxfp4_bundle.fake_rocm.hip.units import TranslationUnit

_INVALID_INPUT, _COMPILATION, _NAME_NOT_VALID = 3, 6, 10
_BUILT_IN_HEADERS = ["hip/hip_runtime.h", "hip/hip_fp16.h", "hip/hip_bf16.h"]
# hiprtc has no <stdint.h>, so sources define these themselves, not always as glibc does.
_OWN_INTEGER = re.compile(r"\b(?:typedef\s[\w\s]+\s|using\s+)(u?int(?:8|16|32|64|ptr)_t)\s*[;=]")


@dataclass
class Program:
    name: str
    source: str
    headers: dict[str, str]
    lowered: dict[str, ctypes.Array[ctypes.c_char] | None] = field(default_factory=dict)
    code: bytes = b""
    log: bytes = b""


class RuntimeCompiler:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._programs: dict[int, Program] = {}

    def create(self, out: int, source: int, name: int, count: int, texts: int, names: int) -> int:
        headers = dict(zip(texts_at(names, count), texts_at(texts, count), strict=True))
        if not source or any(os.path.isabs(key) or ".." in key.split("/") for key in headers):
            return _INVALID_INPUT
        program = Program(text_at(name) or "program", text_at(source), headers)
        self._programs[id(program)] = program
        store(out, id(program))
        return 0

    def add_name(self, handle: int, expression: int) -> None:
        self._programs[handle].lowered[text_at(expression)] = None

    def compile(self, handle: int, count: int, options: int) -> int:
        program = self._programs[handle]
        flags = (
            " ".join(texts_at(options, count))
            .replace("--gpu-architecture", "--offload-arch")
            .split()
        )
        flags += [f"-D{name}=own_{name}" for name in _OWN_INTEGER.findall(program.source)]
        if program.headers:
            flags.append(f"-I{_header_folder(program.headers)}")
        # A pointer to each named entity instantiates it, and its relocation tells us the symbol.
        pointers = (
            f"\n__device__ __attribute__((used)) void* __name_{index} = (void*)({expression});"
            for index, expression in enumerate(program.lowered)
        )
        try:
            unit = TranslationUnit(program.name, program.source + "".join(pointers), flags)
            unit.headers += _BUILT_IN_HEADERS
            code = unit.device_code()
        except BuildFailure as failure:
            program.log = self._reporter.failed_build(failure)[0].encode(errors="replace")
            return _COMPILATION
        program.code = code.path.read_bytes() if unit.has_device_code else unit.note().to_bytes()
        for index, expression in enumerate(program.lowered):
            program.lowered[expression] = ctypes.create_string_buffer(
                _pointee(code, f"__name_{index}")
            )
        return 0

    def lowered_name(self, handle: int, expression: int, out: int) -> int:
        name = self._programs[handle].lowered.get(text_at(expression))
        if name is None:
            return _NAME_NOT_VALID
        store(out, ctypes.addressof(name))
        return 0

    def code(self, handle: int, out: int, size: int) -> None:
        _hand_over(self._programs[handle].code, out, size)

    def log(self, handle: int, out: int, size: int) -> None:
        _hand_over(self._programs[handle].log, out, size)


def _hand_over(data: bytes, out: int, size: int) -> None:
    store(size, len(data))
    if out:
        ctypes.memmove(out, data, len(data))


def _header_folder(headers: dict[str, str]) -> Path:
    def build(folder: Path) -> None:
        for name, text in headers.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(os.fsencode(text))

    return cached("rtc-headers", [headers], build)


def _pointee(code: CodeObject, pointer: str) -> bytes:
    target = dict(code.relocations).get(code.symbols[pointer][0])
    names = (name for name, (address, size) in code.symbols.items() if address == target and size)
    return next(names, "").encode()
