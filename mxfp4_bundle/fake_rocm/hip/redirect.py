"""Sends a submission that calls hipcc, or opens HIP's libraries itself, to our stand-ins."""

import ctypes
import ctypes.util
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import mxfp4_bundle
from mxfp4_bundle.base import hardware, scratch
from mxfp4_bundle.base.cache import cache_dir, cached
from mxfp4_bundle.fake_rocm import patching
from mxfp4_bundle.fake_rocm.hip import hipcc
from mxfp4_bundle.fake_rocm.hip.library import runtime_library
from mxfp4_bundle.fake_rocm.hip.reporter import Reporter
from mxfp4_bundle.fake_rocm.hip.units import BuildFailure
from mxfp4_bundle.toolchain.compiler import find_hip, find_rocm, pinned_compiler

_HIPCC = re.compile(r"/opt/rocm[^/\s]*/(?:hip/)?bin/hipcc\b")
_OUR_LIBRARY = re.compile(r"lib(amdhip64|hiprtc)\.so[.\d]*")
_ROCM_LIBRARY = re.compile(r"lib(hip|roc|hsa|amd)")
_ROCM_PROGRAM = re.compile(r"/opt/rocm|(.*/)?(amdclang|rocm|hipconfig|clang-offload-bundler)")
HIP_VERSION = "7.1.25424"
_ROCMINFO = f"""Agent 1
  Name:                    {hardware.ARCH}
  Marketing Name:          AMD Instinct MI355X
  Device Type:             GPU
  Chip ID:                 30115(0x75a3)
  Compute Unit:            {hardware.COMPUTE_UNITS}
  Wavefront Size:          {hardware.LANES}(0x40)"""


def stand_in_rocm() -> Path:
    """A folder laid out like /opt/rocm, with our programs, our runtime and AMD's headers."""
    package_root = str(Path(mxfp4_bundle.__file__).parent.parent)
    command = shlex.join([sys.executable, "-P", "-m", hipcc.__name__])
    run_hipcc = (
        f"unset {scratch.PROGRAM_VARIABLE}\n"
        f"export MXFP4_BUNDLE_CACHE={shlex.quote(str(cache_dir()))}\n"
        f"export PYTHONPATH={shlex.quote(package_root)}${{PYTHONPATH:+:$PYTHONPATH}}\n"
        f'exec {command} "$@"'
    )
    scripts = {
        "bin/hipcc": run_hipcc,
        "bin/hipconfig": f'case "$1" in --version|-v) printf {HIP_VERSION};; *) exit 1;; esac',
        "bin/rocm_agent_enumerator": f"echo {hardware.ARCH}",
        "bin/rocminfo": f"echo {shlex.quote(_ROCMINFO)}",
        "llvm/bin/ld.lld": f'exec {shlex.join(map(str, pinned_compiler().lld))} "$@"',
    }

    def build(folder: Path) -> None:
        for name, text in scripts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"#!/bin/sh\n{text}\n", encoding="utf-8")
            (folder / name).chmod(0o755)
        (folder / "include").symlink_to(find_hip().include)
        (folder / "amdgcn").mkdir()
        (folder / "amdgcn/bitcode").symlink_to(find_hip().bitcode)
        (folder / "lib").mkdir()
        for name in ("amdhip64", "hiprtc", "c10_hip", "torch_hip"):
            (folder / f"lib/lib{name}.so").symlink_to(runtime_library())

    return cached("rocm", [scripts, runtime_library(), find_hip().include], build)


def install(reporter: Reporter) -> None:
    rocm = stand_in_rocm()
    if real := find_rocm():
        os.environ["ROCM_HOME"] = str(real)  # where the toolchain looks after ROCM_PATH
    os.environ["ROCM_PATH"] = os.environ["HIP_PATH"] = str(rocm)
    os.environ["PATH"] = f"{rocm / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    os.environ["MXFP4_BUNDLE_CACHE"] = str(cache_dir())  # in case the file changes HOME
    _redirect_programs(rocm / "bin/hipcc", reporter)
    _redirect_libraries(reporter)


def _redirect_programs(stand_in: Path, reporter: Reporter) -> None:
    # A file with no name leaves nothing behind, however this process ends.
    failures = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
    os.environ[hipcc.FAILURES_VARIABLE] = f"/proc/{os.getpid()}/fd/{failures.fileno()}"
    start, wait, system = subprocess.Popen.__init__, subprocess.Popen.wait, os.system

    def report_failures() -> None:
        for line in failures.readlines():
            reporter.failed_build(BuildFailure(**json.loads(line)))

    def in_shell(command: str) -> str:
        return _HIPCC.sub(lambda _: shlex.quote(str(stand_in)), command)

    def redirected_start(self: Any, args: Any, *rest: Any, **named: Any) -> None:
        is_one = isinstance(args, str | bytes | os.PathLike)
        words = [os.fsdecode(word) for word in ([args] if is_one else args)]
        words = [
            str(stand_in) if _HIPCC.fullmatch(word) and not named.get("shell") else in_shell(word)
            for word in words
        ]
        try:
            start(self, words[0] if is_one else words, *rest, **named)
        except FileNotFoundError:
            if _ROCM_PROGRAM.match(words[0]) or words[0].startswith(str(stand_in.parent.parent)):
                reporter.report(
                    "unsupported", f"ROCm's {Path(words[0]).name} is not available here"
                )
            raise

    def reporting_wait(self: Any, timeout: float | None = None) -> int:
        status = wait(self, timeout)
        report_failures()
        return status

    def redirected_system(command: Any) -> int:
        status = system(in_shell(os.fsdecode(command)))
        report_failures()
        return status

    patching.replace(subprocess.Popen, __init__=redirected_start, wait=reporting_wait)
    patching.replace(os, system=redirected_system)


def _redirect_libraries(reporter: Reporter) -> None:
    open_library, find_library = ctypes.CDLL.__init__, ctypes.util.find_library

    def redirected_open(self: Any, name: Any, *rest: Any, **named: Any) -> None:
        file = os.path.basename(os.fsdecode(name)) if name else ""
        try:
            ours = _OUR_LIBRARY.fullmatch(file)
            open_library(self, str(runtime_library()) if ours else name, *rest, **named)
        except OSError:
            if _ROCM_LIBRARY.match(file) and not os.path.exists(name):
                reporter.report("unsupported", f"ROCm's {file} is not available here")
            raise

    def redirected_find(name: str) -> str | None:
        file = f"lib{name}.so"
        return file if _OUR_LIBRARY.fullmatch(file) else find_library(name)

    patching.replace(ctypes.CDLL, __init__=redirected_open)
    patching.replace(ctypes.util, find_library=redirected_find)
