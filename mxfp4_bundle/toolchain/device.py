"""Compiles HIP source for gfx950."""

import re
from collections.abc import Sequence
from pathlib import Path

from mxfp4_bundle.base.cache import cached, entry, stamp
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.codeobject.code_object import CodeObject
from mxfp4_bundle.codeobject.source_map import SOURCE_NAME
from mxfp4_bundle.toolchain import repairs
from mxfp4_bundle.toolchain.binaries import assemble, link_object, own_version, runners_llvm
from mxfp4_bundle.toolchain.compiler import CompileError, find_compiler, run_tool
from mxfp4_bundle.toolchain.headers import find_hip
from mxfp4_bundle.toolchain.hip_command import (
    LIST_HEADERS,
    excusing_what_we_lack,
    header_flags,
    hip_command,
    options,
    precompiled,
    prelude_headers,
    toolchain_key,
    user_headers,
)
from mxfp4_bundle.toolchain.shared_arrays import save_arrays

_SUPPORT = Path(__file__).with_name("device_support.c")
_UNKNOWN_OPTION = re.compile(r"Unknown command line argument '(-+([\w-]+)[^']*)'")
_IN_ASSEMBLY = re.compile(
    r"^(?:error: )?(?:code\.s|<inline asm>):\d+:\d+: (?:error: )?(?P<cause>.*)\n(?P<quoted>.*)",
    re.M,
)
_ONLY_IR = ("-emit-llvm", "-Xclang", "-disable-llvm-passes")
# Tuning options of AMD's LLVM. They change no result, so an LLVM that lacks one goes without.
_TUNING_OPTIONS = {"amdgpu-coerce-illegal-types", "amdgpu-mfma-vgpr-form"}


def compile_device(source: str, flags: Sequence[str], headers: Sequence[str] = ()) -> CodeObject:
    """Compile as `hipcc flags` would. `headers` are precompiled and included first."""

    def build(folder: Path) -> None:
        try:
            if find_compiler().runners_llvm:
                _generate(source, flags, headers, folder / "code.o")
                link_object(folder)
                save_arrays(folder, folder / "code.o.lds")
            else:
                _generate(source, flags, headers, folder / "code.s")
                assemble((folder / "code.s").read_text(encoding="utf-8"), folder)
        except CompileError as error:
            if not _IN_ASSEMBLY.search(str(error)):
                raise
            assembly = compile_to_assembly(source, flags, headers).decode(errors="replace")
            raise CompileError(_at_source_lines(str(error), assembly)) from None

    return CodeObject.from_folder(cached("device", _key(source, flags, headers), build))


def compile_to_assembly(source: str, flags: Sequence[str], headers: Sequence[str] = ()) -> bytes:
    def build(folder: Path) -> None:
        _generate(source, flags, headers, folder / "code.s")

    return (cached("assembly", _key(source, flags, headers), build) / "code.s").read_bytes()


def compile_to_bitcode(source: str, flags: Sequence[str], headers: Sequence[str] = ()) -> bytes:
    """Relocatable device code, as `-fgpu-rdc` gives: it may call functions of other files."""

    def build(folder: Path) -> None:
        (folder / SOURCE_NAME).write_text(source, encoding="utf-8", errors="surrogateescape")
        with excusing_what_we_lack():
            command = _front_end(source, flags, headers, _without_mllvm(flags))
            run_tool([*command, "-c", *_ONLY_IR, "-o", "code.bc", SOURCE_NAME], folder)

    return (cached("bitcode", _key(source, flags, headers), build) / "code.bc").read_bytes()


def link_bitcode(parts: Sequence[bytes]) -> CodeObject:
    """One code object from the relocatable code of several files."""

    def keep(folder: Path) -> None:
        for index, part in enumerate(parts):
            (folder / f"{index}.bc").write_bytes(part)

    files = sorted(cached("parts", parts, keep).glob("*.bc"))
    option = ("-Xclang", "-mlink-bitcode-file", "-Xclang")
    return compile_device("", [word for file in files for word in (*option, str(file))])


def device_folder(source: str, flags: Sequence[str], headers: Sequence[str] = ()) -> Path:
    """Where `compile_device` will leave its result, for `CodeObject.from_folder`."""
    return entry("device", _key(source, flags, headers))


def _key(source: str, flags: Sequence[str], headers: Sequence[str]) -> list[object]:
    inputs = [hip_command("device", flags), list(headers), source, user_headers(source, flags)]
    llvm = find_compiler().runners_llvm
    return [toolchain_key(), llvm and stamp(llvm), own_version(), *inputs]


def _generate(source: str, flags: Sequence[str], headers: Sequence[str], output: Path) -> None:
    folder, grouped = output.parent, list(options(flags))
    (folder / SOURCE_NAME).write_text(source, encoding="utf-8", errors="surrogateescape")
    is_front_end = find_compiler().runners_llvm is not None
    try:
        with excusing_what_we_lack():
            clangs = _without_mllvm(flags) if is_front_end else flags
            command = [*_front_end(source, flags, headers, clangs), *device_libraries(flags)]
            command += ["-S", "-o", "-", SOURCE_NAME]
            if not is_front_end:
                output.write_text(repairs.repaired_assembly(command, folder), encoding="utf-8")
                return
            module = run_tool([*command, *_ONLY_IR], folder)
        (folder / "main.ll").write_text(module, encoding="utf-8")
        words = (word for option in grouped for word in option)
        run_tool(runners_llvm("generate", "main.ll", output.name, *words), folder)
        (folder / "main.ll").unlink()
    except CompileError as error:
        generator = find_compiler().generator
        if str(error).startswith(("ParseIR", "VerifyModule")):
            advice = "`--compiler zig` uses clang's own generator"
            raise UnjudgedError(f"{generator} cannot read its IR; {advice}\n{error}") from None
        if not (unknown := _UNKNOWN_OPTION.search(str(error))):
            raise
        if unknown[2] not in _TUNING_OPTIONS or ("-mllvm", unknown[1]) not in grouped:
            raise UnjudgedError(f"{generator} does not know -mllvm {unknown[1]}") from None
        rest = [word for option in grouped if option != ("-mllvm", unknown[1]) for word in option]
        _generate(source, rest, headers, output)


def _front_end(
    source: str, flags: Sequence[str], headers: Sequence[str], clangs: Sequence[str]
) -> list[str]:
    """The device pass with its prelude. `clangs` are those of the flags that clang is to get."""
    for_headers = hip_command("device", header_flags(flags))
    prelude = precompiled(for_headers, prelude_headers(source, headers))
    return [*hip_command("device", clangs), *prelude, *LIST_HEADERS, "-gline-tables-only"]


def _without_mllvm(flags: Sequence[str]) -> list[str]:
    return [word for option in options(flags) if option[0] != "-mllvm" for word in option]


def _at_source_lines(diagnostics: str, assembly: str) -> str:
    """The assembler rejects inline assembly by its place in the output. Name the source's."""
    lines = [line.strip() for line in assembly.split("\n")]

    def source_line(error: re.Match[str]) -> str:
        quoted = error["quoted"].strip()
        before = lines[: lines.index(quoted)] if quoted in lines else []
        marks = (re.match(r"\.loc\s.*; ([^:]+:\d+)", line) for line in reversed(before))
        place = next((mark[1] for mark in marks if mark), "inline assembly")
        return f"{place}: error: {error['cause']}\n{error['quoted']}"

    return _IN_ASSEMBLY.sub(source_line, diagnostics)


def device_libraries(flags: Sequence[str]) -> list[str]:
    """Each supplies what is still missing, so our function comes first and our constants last."""
    support, bitcode = _support_bitcode(flags), find_hip().bitcode
    return [
        word
        for library in (support, bitcode / "ocml.bc", bitcode / "ockl.bc", support)
        for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library))
    ]


def _support_bitcode(flags: Sequence[str]) -> Path:
    def is_on(name: str, default: bool) -> bool:
        mentions = [flag for flag in flags if flag in (f"-f{name}", f"-fno-{name}")]
        return mentions[-1] == f"-f{name}" if mentions else default

    fast = is_on("fast-math", False)
    controls = {
        "FINITE_ONLY": is_on("finite-math-only", fast),
        "UNSAFE_MATH": is_on("unsafe-math-optimizations", fast),
        "FLUSH_DENORMALS": is_on("gpu-flush-denormals-to-zero", False),
        "EXACT_SQRT": is_on("hip-fp32-correctly-rounded-divide-sqrt", True),
    }

    def build(folder: Path) -> None:
        command = [*find_compiler().clang, "--target=amdgcn-amd-amdhsa", f"-mcpu={ARCH}"]
        command += ["-nogpulib", "-xc", "-O2", "-Xclang", "-mcode-object-version=none"]
        command += [f"-D{name}={int(value)}" for name, value in controls.items()]
        run_tool([*command, "-emit-llvm", "-c", _SUPPORT, "-o", "support.bc"], folder)

    return (
        cached("support", [find_compiler().identity, own_version(), controls], build) / "support.bc"
    )
