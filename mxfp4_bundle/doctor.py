"""What this machine has of the things that the commands use."""

import contextlib
import importlib.metadata
import os
from collections.abc import Callable
from dataclasses import dataclass

from mxfp4_bundle.backends import probe as real_gpu
from mxfp4_bundle.base import eviction
from mxfp4_bundle.base.cache import cache_dir
from mxfp4_bundle.base.errors import INSTALL_EXTRA, BundleError, UnjudgedError
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.fake_rocm.hip.rocm import shared_python
from mxfp4_bundle.leaderboard import submit
from mxfp4_bundle.toolchain import compiler
from mxfp4_bundle.toolchain.binaries import NO_DISASSEMBLER
from mxfp4_bundle.toolchain.headers import find_hip


@dataclass(frozen=True)
class Check:
    name: str
    found: bool
    detail: str  # what was found, or how to get it
    enables: str


def examine() -> list[Check]:
    emulating = "verify, profile and tune"
    return [
        _check("compiler", lambda: compiler.find_compiler().description, emulating),
        _check("code generator", _generator, "the runner's own registers and scheduling"),
        _check("HIP headers", lambda: find_hip().description, "compiling HIP kernels"),
        _check("ROCm's headers", _rocms_headers, "rocPRIM, hipCUB and the rest of HIP"),
        _check("libstdc++", _libstdcxx, f"torch's GPU, and so {emulating}"),
        _check("libpython", _libpython, "run, for programs in C++"),
        _check("torch", lambda: _version("torch"), f"bench, {emulating}"),
        _check("Triton", _triton, "running Triton kernels"),
        _check("disassembler", _disassembler, "emulating code that comes only as a binary"),
        _check("AMD's code objects", _code_objects, "aiter_asm, and emulating aiter's GEMM"),
        _check("GPU", _gpu, "bench, verify --device gpu, and measurements in tune"),
        _check("popcorn", _popcorn, "submit"),
        _check("cache", _cache, emulating),
    ]


def _check(name: str, find: Callable[[], str], enables: str) -> Check:
    try:
        return Check(name, True, find(), enables)
    except (BundleError, OSError) as error:
        return Check(name, False, str(error), enables)
    except ModuleNotFoundError as error:
        return Check(name, False, f"needs {error.name}: {INSTALL_EXTRA}", enables)


def _rocms_headers() -> str:
    if not (rocm := find_hip().rocm):
        raise UnjudgedError(find_hip().advice)
    return str(rocm)


def _libpython() -> str:
    if not shared_python().is_file():
        raise UnjudgedError("install python3-dev, or use a Python that has its shared library")
    return str(shared_python())


def _libstdcxx() -> str:
    if not compiler.find_compiler().has_libstdcxx:
        raise UnjudgedError("install g++")
    return "GCC's, with its headers"


def _version(package: str) -> str:
    """ROCm's builds go by other names, so this asks which distribution holds the package."""
    if not compiler.package_folder(package):
        raise UnjudgedError(INSTALL_EXTRA)
    for name in (package, f"{package}-rocm", f"pytorch-{package}-rocm"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(name)
    return str(compiler.package_folder(package))


def _triton() -> str:
    version = _version("triton")
    is_runners = version.startswith(f"{compiler.RUNNERS_TRITON}.")
    return version if is_runners else f"{version}; the leaderboard's is {compiler.RUNNERS_TRITON}"


def _generator() -> str:
    found = compiler.find_compiler()
    if not found.runners_llvm and "ROCm" not in found.description:
        advice = "" if compiler.find_runners_llvm() else f"; {compiler.INSTALL_RUNNERS_LLVM}"
        raise UnjudgedError(f"{found.description} stands in for the runner's{advice}")
    return found.generator


def _disassembler() -> str:
    if not (found := compiler.find_runners_llvm() or compiler.find_objdump()):
        raise UnjudgedError(NO_DISASSEMBLER)
    return str(found)


def _code_objects() -> str:
    kernels = list(aiter_kernels.find_kernels().values())
    return f"{len(kernels)} kernels in {kernels[0].path.parent}"


def _gpu() -> str:
    gpu = real_gpu.require_gpu("the emulator stands in for one")
    return str(gpu) if gpu.is_gfx950 else f"{gpu}: not a gfx950, so for Triton and torch code only"


def _popcorn() -> str:
    if not (program := submit.find_popcorn()):
        raise UnjudgedError(submit.INSTALL)
    return program


def _cache() -> str:
    folder = cache_dir()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UnjudgedError(f"cannot write to {folder}; set MXFP4_BUNDLE_CACHE to another folder")
    size, limit = eviction.size_of(folder), eviction.limit_bytes()
    return f"{folder}, {size / 1e6:,.0f} MB of {limit / 1e6:,.0f}"
