"""The clang command line that stands for hipcc, for the device pass and for the host pass."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mxfp4_bundle.base.cache import cached
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.codeobject.source_map import SYSTEM_PREFIX
from mxfp4_bundle.toolchain.compiler import CompileError, find_compiler, run_tool
from mxfp4_bundle.toolchain.headers import INCLUDE, find_hip, own_headers_digest

PRELUDE = "mxfp4_prelude.h"
# For the cache, which checks every header that a compile read. The driver drops -MD for a device.
LIST_HEADERS = tuple(
    word
    for option in ("-dependency-file", "headers.d", "-MT", "out", "-sys-header-deps")
    for word in ("-Xclang", option)
)

# Options whose value is the next word.
_TWO_WORDS = {"-mllvm", "-Xclang", "-include", "-Xarch_device", "-Xarch_host", "-Xlinker"}
_TWO_WORDS |= {"-o", "-MF", "-MT", "-MQ", "-Xoffload-linker", "-imacros", "-target", "-z"}
_JOINABLE = {"-D", "-U", "-I", "-L", "-l", "-x", "-isystem", "-iquote", "-idirafter"}
_SEARCH_PATH = re.compile(r"(-I|-L|-isystem|-iquote|-idirafter)(.+)")
_INCLUDE_LINE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.M)
_ASKED_FOR = re.compile(r'__has_include\s*\(\s*[<"]([^>"\n]+)[>"]')
# A precompiled header is shared by compiles that differ only in these.
_LEAVES_HEADERS_ALONE = re.compile(
    r"-[WRILlg]|-w$|-mllvm|-iquote|-f(no-)?(unroll-loops|vectorize|slp-vectorize)$"
    r"|-ffile-prefix-map|-Xclang (-cuid=|-mlink-bitcode-file|/.*\.bc$)"
    r"|-[DU](?!_|NDEBUG|HIP|OCML|USE_|C10_|AT_|PYBIND11|Py_|TORCH_(?!EXTENSION_NAME))"
)

# Headers that ROCm or torch for ROCm has, and that may be missing here.
_ROCM_HEADER = re.compile(
    r"'((?:hip|roc|ck|hsa|amd|rccl|miopen|thrust|cuda|aiter|opus|omp\.|ATen/|c10/|THH/)[^']*)' file"
)
# Names that ROCm's newer clang, or the full form of a header that we stand in for, may have.
_ROCM_NAME = re.compile(
    r"(?:undeclared identifier|unknown type name|unknown builtin) '(__\w+)'"
    r"|no matching function for call to '(__(?:amd|hip)_cvt\w+)'"
    r"|'(?:const )?(__hip_fp8(?:x\d)?_e\w+|__hip_cvt_\w+_to_fp8\w*)"
    r"|no \w+ named '(\w+)' in (?:namespace )?'(?:at|c10)::(?:cuda|hip)"
)
# More that only the basic headers may be short of: an overload for bf16, or a newer call.
_BEYOND_BASIC = re.compile(
    r"undeclared identifier '(hip(?:rtc)?[A-Z]\w+|HIPRT_\w+|make_bfloat162)'"
    r"|no matching function for call to '(\w+)'(?s:.*)amd_hip_fp16\.h.*from '__hip_bfloat16"
)

Option = tuple[str, ...]


def options(flags: Sequence[str]) -> Iterator[Option]:
    """Group each flag with its value, and make search paths absolute."""
    words = iter(flags)
    for word in words:
        if word in _TWO_WORDS:
            value = next(words, "")
            is_file = word in ("-include", "-imacros") and os.path.isfile(value)
            yield word, os.path.abspath(value) if is_file else value
            continue
        if word.startswith(("-Wp,-D", "-Wp,-U", "-Wp,-I")):
            yield from options(word.split(",")[1:])
            continue
        if word.startswith("-mllvm="):
            yield tuple(word.split("=", 1))
            continue
        if word in _JOINABLE:
            word += next(words, "")
        path = _SEARCH_PATH.fullmatch(word)
        yield (path[1] + os.path.abspath(path[2]) if path else word,)


def hip_command(side: str, flags: Sequence[str]) -> list[str]:
    """The command for `side` (device or host), without input, output and prelude."""
    compiler = find_compiler()
    chosen = [word for option in options(flags) for word in option]
    if (hip := find_hip()).refusal:
        raise UnjudgedError(hip.refusal)
    # The wrappers of standard headers must come before those, and the rest after the compiler's.
    wrappers = [f"-isystem{hip.clang_headers}/cuda_wrappers", f"-idirafter{hip.clang_headers}"]
    system_folders = [str(hip.include), str(INCLUDE / "prelude")]
    hidden = [
        *system_folders,
        *([str(hip.clang_headers)] if hip.clang_headers else []),
        *(word.removeprefix("-isystem") for word in chosen if word.startswith("-isystem")),
        *("/usr/include", "/usr/lib", str(Path(compiler.clang[0]).parent)),
    ]
    return [
        *compiler.clang,
        *compiler.system_flags,
        *("-xhip", f"--cuda-{side}-only", f"--offload-arch={ARCH}", "-nogpuinc", "-nogpulib"),
        *("-fhip-new-launch-api", "-fuse-cuid=none", "-D__HIP_PLATFORM_AMD__=1", "-O3"),
        # With C++20 modules on, a precompiled header's host and device overloads clash.
        *("-Xclang", "-fno-cxx-modules"),
        *("-Wno-unused-command-line-argument", "-fdebug-compilation-dir=."),
        *(f"-fdebug-prefix-map={folder}={SYSTEM_PREFIX}" for folder in hidden),
        *chosen,
        *(f"-isystem{folder}" for folder in system_folders),
        *(wrappers if hip.clang_headers and Path(compiler.clang[0]).name == "zig" else []),
    ]


def prelude_headers(source: str, wanted: Sequence[str]) -> list[str]:
    """What stands for clang's HIP wrapper, then `wanted`, or else AMD's main header if in use."""
    # A macro that the source sets first may change what that header says.
    opening = re.split(r"(?m)^\s*#\s*(?:define|undef)\s+_*(?:HIP|NDEBUG)", source, maxsplit=1)[0]
    main = {"hip/hip_runtime.h"}.intersection(included_names(opening))
    return [PRELUDE, *(wanted or main)]


def header_flags(flags: Sequence[str]) -> list[str]:
    """The flags that can change how a system header is parsed, without repeats or defaults."""
    last: dict[object, Option] = {}
    for option in options(flags):
        is_neutral = option[0] == "-include" or _LEAVES_HEADERS_ALONE.match(" ".join(option))
        if not is_neutral or _hides_headers(option[0]):
            setting = next((name for name in ("-O", "-std=") if option[0].startswith(name)), option)
            last.pop(setting, None)
            last[setting] = option
    # Only the order among -f flags, and among definitions of one macro, has a meaning.
    ordered = sorted(last.values(), key=lambda option: _family(option[0]))
    return [word for option in ordered if option != ("-O3",) for word in option]


def _family(flag: str) -> str:
    return f"-D{flag[2:].partition('=')[0]}" if flag[:2] in ("-D", "-U") else flag[:2]


def _hides_headers(flag: str) -> bool:
    """Whether it is a search path with its own copy of a library that we precompile."""
    return flag[:2] == "-I" and any(Path(flag[2:], each).is_dir() for each in ("pybind11", "hip"))


def precompiled(command: Sequence[str], headers: Sequence[str]) -> list[str]:
    """Flags that include `headers`, parsed once for this command and kept."""

    def build(folder: Path) -> None:
        includes = [word for header in headers for word in ("-include", header)]
        emit = ["-Xclang", "-emit-pch", "-Xclang", "-fno-pch-timestamp"]
        emit += ["-fpch-instantiate-templates", "-S", "-o", "headers.pch", *LIST_HEADERS]
        try:
            run_tool([*command, *includes, *emit, os.devnull], folder)
        except CompileError as error:
            if "In file included from" in str(error):  # not a bad flag, and not the user's code
                raise UnjudgedError(f"{headers[-1]} does not compile here:\n{error}") from None
            raise

    folder = cached("headers", [toolchain_key(), list(command), list(headers)], build)
    return ["-Xclang", "-include-pch", "-Xclang", str(folder / "headers.pch")]


@contextlib.contextmanager
def excusing_what_we_lack() -> Iterator[None]:
    """A compile that may have failed for want of a real ROCm says nothing about the source."""
    try:
        yield
    except CompileError as error:
        first = next((line for line in str(error).splitlines() if "error: " in line), "")
        hip, first_with_notes = find_hip(), "error: ".join(str(error).split("error: ")[:2])
        found = _ROCM_HEADER.search(first) or _ROCM_NAME.search(first)
        if found := found or (None if hip.rocm else _BEYOND_BASIC.search(first_with_notes)):
            name = found[found.lastindex or 0]
            raise UnjudgedError(
                f"{name} is not available with {find_compiler().description} and the headers of "
                f"{hip.description}, though a whole ROCm may have it"
                + f". {hip.advice}" * (not hip.rocm)
                + f"\n{first}"
            ) from None
        raise


def toolchain_key() -> object:
    """Stands for the compiler, AMD's files and our own headers in a cache key."""
    return find_compiler().identity, find_hip().identity, own_headers_digest()


def included_names(source: str) -> list[str]:
    return _INCLUDE_LINE.findall(source)


def _named_headers(source: str) -> list[str]:
    return [*included_names(source), *_ASKED_FOR.findall(source)]


def user_headers(source: str, flags: Sequence[str]) -> dict[str, str]:
    """The text of each header that `source` reaches through -I, -iquote, -include or its path."""
    grouped = list(options(flags))
    paths = filter(None, (_SEARCH_PATH.fullmatch(option[0]) for option in grouped))
    folders = [Path(path[2]) for path in paths if path[1] in ("-I", "-iquote")]
    forced = [option[1] for option in grouped if option[0] == "-include"]
    found: dict[str, str] = {}
    pending = [(Path("/"), name) for name in (*_named_headers(source), *forced)]
    while pending:
        beside, name = pending.pop()
        for path in (os.path.normpath(folder / name) for folder in (beside, *folders)):
            if path not in found and os.path.isfile(path):
                found[path] = Path(path).read_text(encoding="utf-8", errors="surrogateescape")
                pending += [(Path(path).parent, inner) for inner in _named_headers(found[path])]
    return found
