"""Sorts a hipcc command line's flags among the device pass, the host pass and the link."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.toolchain.headers import find_hip
from mxfp4_bundle.toolchain.hip_command import options

_ARCHITECTURE = re.compile(r"--(?:offload-arch|amdgpu-target|cuda-gpu-arch)=(.*)")
_LINKING = re.compile(r"-[lL]|-Wl,|-Xlinker|-(z|s|rdynamic|(no-)?pie|static-lib\S+)$")
# Flags about files, targets and linking, which we arrange ourselves.
_NOT_FOR_COMPILING = re.compile(
    rf"{_ARCHITECTURE.pattern}|{_LINKING.pattern}|-[Mox]|-(c|S|v|g\d?|-?shared|pthread)$"
    r"|--?save-temps|--genco|--(cuda|offload)-device-only|--(no-)?gpu-bundle-output|--hip-link"
    r"|--(no-)?offload-compress|--(rocm|hip)-path|-parallel-jobs|-f(no-)?gpu-rdc|-fopenmp|-flto"
    r"|-f(PIC|pic|PIE|pie)$|-Xarch_host|-Xoffload-linker|-fdiagnostics-color|-fcolor-diagnostics"
    r"|--emit-static-lib|-?-rtlib|-?-unwindlib|-fuse-ld|--offload-new-driver|--offload-jobs"
    r"|-g(gdb|dwarf|z)|-Werror|-Rpass"
)
# The host pass takes only what decides whether the source compiles, and what it means.
_FOR_HOST = re.compile(
    r"-[DUI]|-i|-std=|-Wno-|-m(arch|avx|f16c|fma|sse|bmi)"
    r"|-f(ms-extensions|constexpr|template|bracket|(un)?signed-char|visibility|file-prefix)"
    r"|-f(no-)?(exceptions|rtti|char8_t|strict-aliasing|wrapv)"
)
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
    own_headers = os.path.realpath(find_hip().include)
    kept: list[str] = []
    for option in options(flags):
        folder = re.fullmatch(r"(?:-I|-isystem)(.*)", option[0])
        if _NOT_FOR_COMPILING.match(option[0]):
            continue
        if not folder or os.path.realpath(folder[1]) != own_headers:
            kept += option[1:] if option[0] == "-Xarch_device" else option
    return kept


def for_host(flags: Sequence[str]) -> list[str]:
    kept = (option for option in options(for_device(flags)) if _FOR_HOST.match(option[0]))
    return [*(word for option in kept for word in option), "-O0", "-fPIC", "-w"]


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

    return [word for option in kept if is_needed(option[0]) for word in option]
