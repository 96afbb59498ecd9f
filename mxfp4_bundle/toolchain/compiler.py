"""Finds clang, lld, the C++ library and a disassembler, and runs them."""

import functools
import importlib.machinery
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.cache import cached, lent, stamp
from mxfp4_bundle.base.errors import INSTALL_EXTRA, BundleError, UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.base.shortage import shortage_in

OLDEST_LLVM = 20  # the first release that knows gfx950
DEFAULT_ROCM = Path("/opt/rocm")
STANDS_IN_FOR = ".stands-in-for"  # a file in our stand-in for ROCm, which lists the real ones
RUNNERS_TRITON = "3.6"  # the one that comes with torch 2.10
RUNNERS_LLVM = "the runner's LLVM 20.0.0git (ROCm 7.1.0)"
_WHEEL = "7.1.0.555.43"
INSTALL_RUNNERS_LLVM = f"pip install rocm-llvm-python=={_WHEEL} (for Python up to 3.13)"
SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LIBRARY_PATH")

# What `zig c++` defines in place of libc++'s generated __config_site.
_LIBCXX_SETTINGS = (
    "ABI_VERSION=1",
    "ABI_NAMESPACE=__1",
    "HAS_THREADS=1",
    "HAS_MONOTONIC_CLOCK",
    "HAS_TERMINAL",
    "HAS_MUSL_LIBC=0",
    "DISABLE_VISIBILITY_ANNOTATIONS",
    "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0",
    "HAS_FILESYSTEM=1",
    "HAS_RANDOM_DEVICE",
    "HAS_LOCALIZATION",
    "HAS_UNICODE",
    "HAS_WIDE_CHARACTERS",
    "HAS_TIME_ZONE_DATABASE",
    "PSTL_BACKEND_SERIAL",
    "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
)


class CompileError(BundleError):
    """The source does not compile, assemble or link. The message holds the diagnostics."""


def run_tool(command: Sequence[str | Path], folder: Path | None = None) -> str:
    """Run a compiler or one of its kin in `folder`, and return its standard output."""
    return run_tool_with_log(command, folder)[0]


def run_tool_with_log(command: Sequence[str | Path], folder: Path | None) -> tuple[str, str]:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "ZIG_GLOBAL_CACHE_DIR": str(lent("zig", []))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise UnjudgedError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode and (shortage := shortage_in(done.stderr)):
        raise UnjudgedError(shortage)
    crash_marks = ("PLEASE submit a bug report", "clang frontend command failed")
    if done.returncode < 0 or any(mark in done.stderr for mark in crash_marks):
        raise UnjudgedError(
            f"{Path(command[0]).name} crashed or was killed (status {done.returncode})\n"
            + done.stderr[:2000]
        )
    if done.returncode:
        raise CompileError(done.stderr.strip() or done.stdout.strip())
    return done.stdout, done.stderr


@dataclass(frozen=True)
class Compiler:
    """A clang, as command prefixes, with the C++ library that it compiles against."""

    description: str
    clang: tuple[str, ...]
    lld: tuple[str, ...]
    system_flags: tuple[str, ...]  # the host target, and where system headers are
    link_command: tuple[str, ...]
    has_libstdcxx: bool
    runners_llvm: Path | None  # the library that generates code, if clang is only the front end

    @property
    def generator(self) -> str:
        """What makes gfx950 code, in words."""
        if self.runners_llvm:
            return f"{RUNNERS_LLVM}, behind {self.description}"
        return self.description

    @property
    def identity(self) -> object:
        """The part of a cache key that stands for this compiler."""
        searched = [
            (name, folder)
            for name in SEARCH_VARIABLES
            for folder in os.environ.get(name, "").split(os.pathsep)
            if folder and not (Path(folder).parent / STANDS_IN_FOR).is_file()
        ]
        return stamp(Path(self.clang[0])), self.system_flags, searched

    @property
    def assembler(self) -> list[str]:
        target = ["-triple", "amdgcn-amd-amdhsa", "-target-cpu", ARCH, "-mrelocation-model", "pic"]
        return [*self.clang, "-cc1as", *target, "-dwarf-version=5"]

    def link(self, inputs: Sequence[str | Path], output: Path, is_verbose: bool = False) -> None:
        libraries = ["-lstdc++", "-lm", "-pthread"] if self.has_libstdcxx else []
        log = run_tool_with_log([*self.link_command, "-o", output, *inputs, *libraries], None)[1]
        if is_verbose:
            print(log, file=sys.stderr)

    def link_shared(self, inputs: Sequence[str | Path], output: Path) -> None:
        """Into a draft cache folder, with a list of the libraries that it read."""
        listing = [f"-Wl,--dependency-file={output}.d"] if self.has_libstdcxx else []
        self.link(["-shared", *inputs, *listing], output)


@functools.cache
def package_folder(name: str) -> Path | None:
    """Where a package is installed, found without importing it."""
    try:
        spec = importlib.machinery.PathFinder.find_spec(name) or importlib.util.find_spec(name)
    except ValueError:  # a module made by hand stands in its place
        return None
    return Path(spec.origin).parent if spec and spec.origin else None


def rocm_folders() -> list[Path]:
    """Where a ROCm may be. Those that the environment names come first."""
    roots = []
    for root in filter(None, map(os.environ.get, ("ROCM_PATH", "ROCM_HOME"))):
        real = Path(root, STANDS_IN_FOR)
        roots += real.read_text("utf-8").splitlines() if real.is_file() else [root]
    return list(dict.fromkeys([*(Path(root).absolute() for root in roots), DEFAULT_ROCM]))


def find_rocm() -> Path | None:
    """One with a compiler."""
    return next((root for root in rocm_folders() if (root / "llvm/bin/clang").is_file()), None)


def find_compiler() -> Compiler:
    """MXFP4_BUNDLE_COMPILER, else ROCm's clang, else ziglang's in front of the runner's LLVM."""
    return _find_compiler(os.environ.get("MXFP4_BUNDLE_COMPILER", ""), find_rocm(), _find_gcc())


def pinned_compiler() -> Compiler:
    """The release that the tests ran with, whichever compiles kernels."""
    has_zig = package_folder("ziglang")
    return _find_compiler("zig", None, _find_gcc()) if has_zig else find_compiler()


@functools.cache
def _find_compiler(chosen: str, rocm: Path | None, gcc: Path | None) -> Compiler:
    zig = package_folder("ziglang")
    if chosen and chosen != "zig":
        found = shutil.which(chosen)
        if not found:
            raise UnjudgedError(f"MXFP4_BUNDLE_COMPILER names {chosen!r}, which is not a program")
        clang: tuple[str, ...] = (os.path.abspath(found),)
        origin = chosen
    elif not chosen and rocm and _llvm_major(str(rocm / "llvm/bin/clang")) >= OLDEST_LLVM:
        clang, origin = (str(rocm / "llvm/bin/clang"),), "ROCm"
    elif zig:
        clang, origin = (str(zig / "zig"), "clang"), "ziglang"
    else:
        raise UnjudgedError(f"no compiler for {ARCH}: {INSTALL_EXTRA}, or install ROCm 7")
    if _llvm_major(*clang) < OLDEST_LLVM:
        raise UnjudgedError(f"{origin} cannot compile for {ARCH}: use clang {OLDEST_LLVM} or newer")

    target = f"{platform.machine()}-linux-gnu"
    flags = [f"--target={target}"]
    if zig and origin == "ziglang":
        flags += ["-resource-dir", str(zig / "lib")]
    if gcc:
        flags.append(f"--gcc-install-dir={gcc}")
        link = (*clang, *flags)
    elif zig:
        flags += _zig_library_flags(zig / "lib")
        link = (str(zig / "zig"), "c++", "-target", target, "-O2")
    else:
        raise UnjudgedError(f"no C++ standard library: install g++, or {INSTALL_EXTRA}")
    return Compiler(
        description=f"clang {_llvm_version(*clang)} ({origin})",
        clang=clang,
        lld=_find_lld(Path(clang[0]), zig),
        system_flags=tuple(flags),
        link_command=link,
        has_libstdcxx=gcc is not None,
        runners_llvm=find_runners_llvm() if origin == "ziglang" and not chosen else None,
    )


@functools.cache
def find_runners_llvm() -> Path | None:
    """The library in AMD's wheel, if the wheel is the runner's release."""
    for folder in map(Path, sys.path):
        library = folder / "rocm/llvm/librocmllvm.so"
        if (folder / f"rocm_llvm_python-{_WHEEL}.dist-info").is_dir() and library.is_file():
            return library
    return None


@functools.cache
def _find_gcc() -> Path | None:
    """The newest GCC that has its C++ headers. Clang's own choice may lack them."""
    installs = [
        library.parent
        for library in Path("/usr").glob(f"lib*/gcc/{platform.machine()}*/*/crtbeginS.o")
        if Path("/usr/include/c++", library.parent.name, "vector").is_file()
    ]
    return max(installs, key=lambda path: _numbers(path.name), default=None)


def _zig_library_flags(lib: Path) -> list[str]:
    family = "x86" if platform.machine() == "x86_64" else platform.machine()
    libc = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
    return [
        "-nostdlibinc",
        *(f"-isystem{lib / name}/include" for name in ("libcxx", "libcxxabi")),
        *(f"-idirafter{lib}/libc/include/{name}" for name in libc),
        *(f"-D_LIBCPP_{setting}" for setting in _LIBCXX_SETTINGS),
        "-D__GLIBC_MINOR__=28",
    ]


def _find_lld(clang: Path, zig: Path | None) -> tuple[str, ...]:
    if (beside := clang.resolve().with_name("ld.lld")).is_file():
        return (str(beside),)
    if zig:
        return str(zig / "zig"), "ld.lld"
    raise UnjudgedError(f"no ld.lld beside {clang}: install lld, or {INSTALL_EXTRA}")


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _llvm_version(*command: str) -> str:
    def ask(folder: Path) -> None:
        try:
            banner = run_tool([*command, "--version"])
        except CompileError:
            banner = ""
        found = re.search(r"(?:clang|LLVM) version (\d[\d.]*)", banner)
        (folder / "version").write_text(found[1] if found else "0")

    return (cached("version", [stamp(Path(command[0]))], ask) / "version").read_text()


def _llvm_major(*command: str) -> int:
    return _numbers(_llvm_version(*command))[0]


def find_objdump() -> Path | None:
    """An llvm-objdump that can disassemble gfx950, if there is one."""
    if chosen := os.environ.get("MXFP4_BUNDLE_OBJDUMP"):
        if not (found := shutil.which(chosen)):
            raise UnjudgedError(f"MXFP4_BUNDLE_OBJDUMP names {chosen!r}, which is not a program")
        return Path(found).absolute()
    rocm = find_rocm()
    names = [str(rocm / "llvm/bin/llvm-objdump")] if rocm else []
    names += ["llvm-objdump", *(f"llvm-objdump-{major}" for major in range(OLDEST_LLVM, 40))]
    for found in filter(None, map(shutil.which, names)):
        if _llvm_major(found) >= OLDEST_LLVM:
            return Path(found).absolute()
    return None
