"""Sorts a hipcc command line's flags among the device pass, the host pass and the link."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.toolchain.headers import find_hip
from mxfp4_bundle.toolchain.hip_command import Option, options

_ARCHITECTURE = re.compile(r"--(?:offload-arch|amdgpu-target|cuda-gpu-arch)=(.*)")
_LINKING = re.compile(r"-[lL]|-Wl,|-Xlinker|-(z|s|rdynamic|(no-)?pie|static-lib\S+)$")
# Flags about files, targets and linking, which we arrange ourselves.
_NOT_FOR_COMPILING = re.compile(
    rf"{_ARCHITECTURE.pattern}|{_LINKING.pattern}|-[Mox]|-(c|S|v|g\d?|-?shared|pthread)$"
    r"|--?save-temps|--genco|--(cuda|offload)-device-only|--(no-)?gpu-bundle-output|--hip-link"
    r"|--(no-)?offload-compress|--(rocm|hip)-path|-parallel-jobs|-f(no-)?gpu-rdc|-fopenmp|-flto"
    r"|-f(PIC|pic|PIE|pie)$|-Xoffload-linker|-fdiagnostics-color|-fcolor-diagnostics"
    r"|--emit-static-lib|-?-rtlib|-?-unwindlib|-fuse-ld|--offload-new-driver|--offload-jobs"
    r"|-g(gdb|dwarf|z)|-Werror|-Rpass|-f(no-)?sanitize|--coverage|-f(profile-arcs|test-coverage)"
)
# What only the GPU's pass knows, and what we choose ourselves for the host's.
_NOT_FOR_HOST = re.compile(
    r"-mllvm|-[OgRw]|-W(?!no-)|--(no-)?(gpu|hip|cuda|offload)|-f(no-)?(gpu-(?!default)|hip|cuda|offload)"
    r"|-m(no-)?(unsafe-fp|cumode|wavefront|code-object|amdgpu|xnack|sramecc|printf|tgsplit|cpu=gfx)"
)
_OPTIMISING = re.compile(r"-f(no-)?(.*(math|unroll|vectorize|inline)|fp-|denormal|approx|honor)")
_RUNTIMES = {"-fopenmp": "-lgomp", "--coverage": "-lgcov"}  # for objects that g++ has made
_IN_OUR_RUNTIME = re.compile(r"-l(amdhip64|hiprtc|c10_hip|torch_hip)$")
# One of these that is missing is left out, which is no fault unless the program calls it.
_ROCM_LIBRARY = re.compile(r"-l((?:hip|roc|hsa|amd_comgr|cuda|MIOpen|rccl).*)")
_ROCMS_HEADERS = re.compile(r"^(-I|-isystem|)/opt/rocm[-.\d]*/include(?=/|$)")
_RUNNERS_AITER = re.compile(rf"^(-I|-isystem|){aiter_kernels.ON_THE_RUNNER}(?=/|$)")


def with_our_folders(flags: Sequence[str]) -> list[str]:
    """Search paths in /opt/rocm lead to the headers in use. Those in the runner's aiter lead to the
    checkout, or without one to no header."""
    checkout = aiter_kernels.named_checkout() or os.devnull
    flags = [_ROCMS_HEADERS.sub(lambda path: f"{path[1]}{find_hip().include}", f) for f in flags]
    return [_RUNNERS_AITER.sub(lambda path: f"{path[1]}{checkout}", flag) for flag in flags]


def architectures(flags: Sequence[str]) -> list[str]:
    found = filter(None, map(_ARCHITECTURE.match, flags))
    return [name for flag in found for name in flag[1].split(",") if name]


def targets_our_gpu(flags: Sequence[str]) -> bool:
    """With no architecture named, hipcc builds for the GPU that it finds."""
    names = {name.partition(":")[0] for name in architectures(flags)}
    return not names or bool(names & {ARCH, "native"})


def for_device(flags: Sequence[str]) -> list[str]:
    return [word for option in _for_side("device", flags) for word in option]


def for_host(flags: Sequence[str], uses_torch: bool = False) -> list[str]:
    """With torch's headers it is not optimised at all, so that builds share them precompiled."""
    kept = (option for option in _for_side("host", flags) if not _NOT_FOR_HOST.match(option[0]))
    kept = (option for option in kept if not (uses_torch and _OPTIMISING.match(option[0])))
    return [*(word for option in kept for word in option), "-O0", "-fPIC", "-w"]


def _for_side(side: str, flags: Sequence[str]) -> Iterator[Option]:
    own_headers = os.path.realpath(find_hip().include)
    for option in options(flags):
        if option[0].startswith("-Xarch_"):
            yield from _for_side(side, option[1:] if option[0] == f"-Xarch_{side}" else [])
        elif not _NOT_FOR_COMPILING.match(option[0]):
            folder = re.fullmatch(r"(?:-I|-isystem)(.*)", option[0])
            if not folder or os.path.realpath(folder[1]) != own_headers:
                yield option


def for_program(flags: Sequence[str]) -> list[str]:
    """More for the host pass of a program, whose own loops take time and whose lines are named."""
    levels = [flag for flag in flags if re.fullmatch(r"-O\w*", flag)]
    return [["-O3", *levels][-1], "-gline-tables-only", "-gdwarf-4"]


def for_link(flags: Sequence[str]) -> list[str]:
    """The flags for the linker and the files among them, in their order."""
    kept = [each for each in options(flags) if _LINKING.match(each[0]) or each[0][:1] != "-"]
    folders = [Path(option[0][2:]) for option in kept if option[0].startswith("-L")]

    def is_needed(flag: str) -> bool:
        rocms = _ROCM_LIBRARY.match(flag)
        is_there = not rocms or any(any(each.glob(f"lib{rocms[1]}.*")) for each in folders)
        return is_there and not _IN_OUR_RUNTIME.match(flag)

    runtimes = [library for flag, library in _RUNTIMES.items() if flag in flags]
    return [*(word for option in kept if is_needed(option[0]) for word in option), *runtimes]
