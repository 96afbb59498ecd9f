"""The stand-in for `hipcc` and for ROCm's `clang++`.

HIP source is compiled for gfx950 and for the host, programs and libraries are linked with our
runtime, and the rest goes to the clang at hand.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.fake_rocm.hip import flags as sorted_flags
from mxfp4_bundle.fake_rocm.hip import notes
from mxfp4_bundle.fake_rocm.hip.failures import ROCM_SYMBOL, BuildFailure
from mxfp4_bundle.fake_rocm.hip.library import HIP_VERSION
from mxfp4_bundle.fake_rocm.hip.units import TranslationUnit, libraries_for
from mxfp4_bundle.toolchain.compiler import SEARCH_VARIABLES, CompileError, find_compiler, run_tool
from mxfp4_bundle.toolchain.device import device_libraries
from mxfp4_bundle.toolchain.hip_command import PRELUDE, excusing_what_we_lack, hip_command, options

_HIP_SUFFIXES = {"clang++": (".hip", ".cu"), "hipcc": (".hip", ".cu", ".cpp", ".cc", ".cxx")}
_DEVICE_ONLY = {"--genco", "--cuda-device-only", "--offload-device-only"}
# With these there is no object for the emulator to run, so one pass of clang is all it takes.
_ONE_PASS = {"-E", "-M", "-MM", "-fsyntax-only", "-emit-llvm", "--cuda-host-only"}
_ONE_PASS |= {"--offload-host-only"}


@dataclass
class CommandLine:
    words: list[str]  # without -x and -o
    sources: list[str]  # those of the words that are HIP files
    output: str | None

    @classmethod
    def parse(cls, driver: str, arguments: list[str]) -> "CommandLine":
        line, language = cls([], [], None), "none"
        for option in options([word for each in arguments for word in _expanded(each)]):
            first = option[0]
            if first.startswith("-o") and not first.startswith("-openmp"):
                line.output = option[-1] if first == "-o" else first[2:]
            elif first.startswith("-x") and (language := first[2:]) == "hip":
                continue
            else:
                line.words += option
            is_by_name = language == "none" and first.endswith(_HIP_SUFFIXES[driver])
            if (first == "-" or first[:1] != "-") and (language == "hip" or is_by_name):
                line.sources.append(first)
        return line

    @property
    def flags(self) -> list[str]:
        return [w for each in options(self.words) if re.match("-.", each[0]) for w in each]

    @property
    def naming(self) -> list[str]:
        return ["-o", self.output] if self.output else []

    def has(self, *flags: str) -> bool:
        return any(flag in self.words for flag in flags)


def _expanded(argument: str) -> list[str]:
    """hipcc joins its arguments and hands them to a shell, which splits "-mllvm -x"."""
    if argument.startswith("@") and os.path.isfile(argument[1:]):
        return shlex.split(os.fsdecode(Path(argument[1:]).read_bytes()))
    return shlex.split(argument) if argument.startswith("-mllvm ") else [argument]


def main(driver: str, *arguments: str) -> int:
    appended = (os.environ.get(f"HIPCC_{each}_FLAGS_APPEND", "") for each in ("COMPILE", "LINK"))
    words = [*arguments, *(" ".join(appended).split() if driver == "hipcc" else [])]
    for name in filter(os.environ.get, SEARCH_VARIABLES):  # clang runs in the cache's folder
        os.environ[name] = os.pathsep.join(map(os.path.abspath, os.environ[name].split(os.pathsep)))
    try:
        _run(driver, CommandLine.parse(driver, words))
        return 0
    except BuildFailure as error:
        failure = error
    except OSError as error:
        failure = BuildFailure(f"{driver}: error: {error.filename}: {error.strerror}", False)
    except BundleError as error:
        is_unjudged = isinstance(error, UnjudgedError) or bool(ROCM_SYMBOL.search(str(error)))
        failure = BuildFailure(f"{driver}: {error}", is_unjudged)
    print(failure.spelled, file=sys.stderr)
    failure.tell_parent()
    return 1


def _run(driver: str, line: CommandLine) -> None:
    has_files = any(option[0][:1] != "-" or option[0] == "-" for option in options(line.words))
    if line.has("--version") and driver == "hipcc":
        print(f"HIP version: {HIP_VERSION}-0 (a stand-in)", flush=True)
    if line.has("-emit-pch"):
        raise UnjudgedError("a project's own precompiled headers are not modelled")
    for flag in (flag for flag in line.flags if flag.startswith("-fsanitize=")):
        BuildFailure(f"{flag} is not modelled, so the build went without it", True).tell_parent()
    if line.sources and line.has(*_ONE_PASS):
        for source in line.sources:
            _one_pass(source, line, [*_pass_flags(line.flags), *line.naming])
    elif line.sources and line.has("-c", "-S", *_DEVICE_ONLY):
        if line.output and len(line.sources) > 1:
            raise CompileError("error: cannot specify -o when generating multiple output files")
        for source in line.sources:
            _compile(source, line)
    elif line.has(*_DEVICE_ONLY) or any("amdgcn-amd" in word for word in line.words):
        raise UnjudgedError(
            "only HIP source is compiled for the GPU, and not assembly or LLVM's IR"
        )
    elif not has_files or line.has("-c", "-S", *_ONE_PASS):
        compiler = find_compiler()
        clang = [*compiler.clang, *compiler.system_flags, "-Qunused-arguments"]
        _pass_on([*clang, *line.words, *line.naming])
    else:
        _link(line)


def _pass_flags(flags: list[str]) -> list[str]:
    """Those that choose what one pass writes."""
    chosen = (each for each in options(flags) if re.match(r"-M|-[cS]$|-mllvm", each[0]))
    return [word for option in chosen for word in option]


def _one_pass(source: str, line: CommandLine, more: list[str]) -> None:
    flags = line.flags if source == "-" else TranslationUnit.of_file(Path(source), line.flags).flags
    flags = [word for word in flags if word not in _ONE_PASS]
    more = [*more, *(flag for flag in ("-E", "-fsyntax-only", "-emit-llvm") if line.has(flag))]
    if line.has(*_DEVICE_ONLY):
        command = hip_command("device", sorted_flags.for_device(flags))
        command += [*device_libraries(flags), "--no-gpu-bundle-output"]
    else:
        command = hip_command("host", sorted_flags.for_host(flags))
    _pass_on([*command, "-include", PRELUDE, *more, source])


def _pass_on(command: list[str]) -> None:
    """Runs clang on our own input and output."""
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    with excusing_what_we_lack():
        if done.returncode:
            raise CompileError(done.stderr.strip())
    print(done.stderr, end="", file=sys.stderr)


def _compile(source: str, line: CommandLine) -> None:
    unit = _unit(source, line)
    if line.has("-S"):
        suffix, content = ".s", unit.assembly()
    elif not line.has(*_DEVICE_ONLY):
        suffix, content = ".o", unit.whole_object().read_bytes()
    elif unit.has_device_code:
        suffix, content = ".hsaco", unit.device_code().path.read_bytes()
    else:
        suffix, content = ".hsaco", unit.note().to_bytes()
    if line.output == "-":
        sys.stdout.buffer.write(content)
        return
    output = Path(line.output or Path(source).stem + suffix)
    if output.is_file():
        output.unlink()
    output.write_bytes(content)
    _list_headers(source, line, output)


def _unit(source: str, line: CommandLine) -> TranslationUnit:
    return TranslationUnit.of_file(Path("/dev/stdin" if source == "-" else source), line.flags)


def _list_headers(source: str, line: CommandLine, output: Path) -> None:
    """For -MD. Without them, make and ninja would keep an object whose header has changed."""
    if line.has("-MD", "-MMD"):
        given = [word for each in options(line.flags) if each[0][:2] == "-M" for word in each]
        more = [{"-MD": "-M", "-MMD": "-MM"}.get(word, word) for word in given]
        more += [] if line.has("-MF") else ["-MF", str(output.with_suffix(".d"))]
        more += [] if line.has("-MT", "-MQ") else ["-MQ", str(output)]
        _one_pass(source, line, more)


def _link(line: CommandLine) -> None:
    units = {source: _unit(source, line) for source in line.sources}
    words = [str(units[word].whole_object()) if word in units else word for word in line.words]
    output, compiler = Path(line.output or "a.out"), find_compiler()
    if output.is_file():
        output.unlink()  # a loaded library must not be overwritten
    if line.has("--emit-static-lib"):
        run_tool(["ar", "rcsD", output, *(word for word in words if word.endswith(".o"))])
        return
    # Files in other languages are compiled on the way.
    flags = [*sorted_flags.for_host(line.flags), *["-v"] * line.has("-v")]
    flags += ["-shared"] * line.has("-shared", "--shared")
    libraries = libraries_for(words, any(unit.uses_torch for unit in units.values()))
    if line.has("-fgpu-rdc"):
        libraries = _with_device_libraries(libraries)
    compiler.link([*flags, *libraries], output, is_verbose=line.has("-v"))
    for source in line.sources:
        _list_headers(source, line, output)


def _with_device_libraries(words: list[str]) -> list[str]:
    """The linker would leave out an archive's member of which only device code is used."""
    folders = [Path(word[2:]) for word in words if word.startswith("-L")]

    def whole(word: str) -> list[str]:
        named = [folder / f"lib{word[2:]}.a" for folder in folders] if word[:2] == "-l" else []
        files = (file for file in [*named, Path(word)] if file.suffix == ".a" and file.is_file())
        is_ours = any(notes.MARK in file.read_bytes() for file in files)
        return ["-Wl,--whole-archive", word, "-Wl,--no-whole-archive"] if is_ours else [word]

    return [each for word in words for each in whole(word)]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
