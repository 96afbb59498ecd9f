"""Compiles HIP source for gfx950."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from mxfp4_bundle.base.cache import cached, digest, entry
from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.codeobject.code_object import CodeObject, assemble, reader_version
from mxfp4_bundle.toolchain import scale_registers, scale_selectors
from mxfp4_bundle.toolchain.compiler import (
    ARCH,
    CompileError,
    find_compiler,
    find_hip,
    run_tool,
    run_tool_with_log,
)
from mxfp4_bundle.toolchain.hip_command import (
    excusing_what_we_lack,
    header_flags,
    hip_command,
    options,
    precompiled,
    prelude_headers,
    toolchain_key,
    user_headers,
)

SOURCE_NAME = "main.hip"
_SUPPORT = Path(__file__).with_name("device_support.c")


# Tuning options of AMD's LLVM. They change no result, so a clang that lacks one goes without.
_TUNING_OPTIONS = {"amdgpu-coerce-illegal-types", "amdgpu-mfma-vgpr-form"}


def compile_device(source: str, flags: Sequence[str], headers: Sequence[str] = ()) -> CodeObject:
    """Compile as `hipcc flags` would. `headers` are precompiled and included first."""

    def build(folder: Path) -> None:
        (folder / SOURCE_NAME).write_text(source, encoding="utf-8", errors="surrogateescape")
        with excusing_what_we_lack():
            prelude = precompiled(
                hip_command("device", header_flags(flags)), prelude_headers(source, headers)
            )
            command = [*hip_command("device", flags), *prelude, *_device_libraries(flags)]
            command += ["-gline-tables-only", "-S", "-o", "-", SOURCE_NAME]
            assembly = _generate(command, folder)
            if scale_registers.has_scalar_scale(assembly):
                assembly = _with_vector_scales(command, folder)
        try:
            assemble(assembly, folder)
        except CompileError as error:
            raise CompileError(_at_source_lines(str(error), assembly)) from None

    return CodeObject.from_folder(cached("device", _key(source, flags, headers), build))


def device_folder(source: str, flags: Sequence[str], headers: Sequence[str] = ()) -> Path:
    """Where `compile_device` will leave its result, for `CodeObject.from_folder`."""
    return entry("device", _key(source, flags, headers))


def _key(source: str, flags: Sequence[str], headers: Sequence[str]) -> list[object]:
    inputs = [hip_command("device", flags), list(headers), source, user_headers(source, flags)]
    return [toolchain_key(), reader_version(), _own_version(), *inputs]


@functools.cache
def _own_version() -> str:
    return digest(
        Path(name).read_bytes() for name in (__file__, scale_registers.__file__, _SUPPORT)
    )


def _generate(command: list[str], folder: Path) -> str:
    """Tuning options that this clang lacks are taken out of `command`, for later runs too."""
    is_affected = scale_selectors.compiler_is_affected()
    dumping = scale_selectors.DUMP_MACHINE_CODE if is_affected else ()
    try:
        assembly, dump = run_tool_with_log([*command, *dumping], folder)
    except BundleError as error:
        if unknown := re.search(r"Unknown command line argument '(-+([\w-]+)[^']*)'", str(error)):
            if unknown[2] not in _TUNING_OPTIONS or unknown[1] not in command:
                compiler = find_compiler().description
                raise UnjudgedError(f"{compiler} does not know -mllvm {unknown[1]}") from None
            at = command.index(unknown[1])
            del command[at - 1 : at + 1]
            return _generate(command, folder)
        if "# Machine code" in str(error):
            run_tool(command, folder)  # fails again, with no dump among the diagnostics
        raise
    return scale_selectors.restored(assembly, dump) if is_affected else assembly


def _with_vector_scales(command: list[str], folder: Path) -> str:
    """Stop at the optimised IR, amend it, and generate code from that."""
    module = scale_registers.in_vector_registers(run_tool([*command, "-emit-llvm"], folder))
    (folder / "main.ll").write_text(module, encoding="utf-8")
    tuning = [option for option in options(command) if option[0].startswith(("-mllvm", "-O"))]
    backend = [*find_compiler().clang, "--target=amdgcn-amd-amdhsa", f"-mcpu={ARCH}", "-nogpulib"]
    backend += [*(word for option in tuning for word in option), "-Xclang", "-disable-llvm-passes"]
    assembly = _generate([*backend, "-fPIC", "-S", "-o", "-", "main.ll"], folder)
    if scale_registers.has_scalar_scale(assembly):
        raise UnjudgedError("cannot make this clang keep an MFMA's scales in vector registers")
    return assembly


def _at_source_lines(diagnostics: str, assembly: str) -> str:
    """The assembler rejects inline assembly by its place in the output. Name the source's."""
    lines = assembly.split("\n")

    def source_line(place: re.Match[str]) -> str:
        marks = (
            re.match(r"\s*\.loc\s.*; ([^:]+:\d+)", line) for line in lines[int(place[1]) - 1 :: -1]
        )
        return next((mark[1] for mark in marks if mark), place[0])

    return re.sub(r"^code\.s:(\d+):\d+", source_line, diagnostics, flags=re.M)


def _device_libraries(flags: Sequence[str]) -> list[str]:
    """The control constants come after their users."""
    support, bitcode = _support_bitcode(flags), find_hip().bitcode
    return [
        word
        for library in (bitcode / "ocml.bc", bitcode / "ockl.bc", support)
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
        cached("support", [find_compiler().identity, _own_version(), controls], build)
        / "support.bc"
    )
