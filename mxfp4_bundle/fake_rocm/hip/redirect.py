"""Sends a submission that calls hipcc, or opens HIP's libraries itself, to our stand-ins."""

import ctypes
import ctypes.util
import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

from mxfp4_bundle.fake_rocm import patching
from mxfp4_bundle.fake_rocm.hip import rocm
from mxfp4_bundle.fake_rocm.hip.library import runtime_library
from mxfp4_bundle.fake_rocm.hip.reporter import Reporter

_HIPCC = re.compile(r"/opt/rocm[^/\s]*/(?:hip/)?bin/hipcc\b")
_OUR_LIBRARY = re.compile(r"lib(amdhip64|hiprtc)\.so[.\d]*")
_ROCM_LIBRARY = re.compile(r"lib(hip|roc|hsa|amd)")
_ROCM_PROGRAM = re.compile(r"/opt/rocm|(.*/)?(amdclang|rocm|hipconfig|clang-offload-bundler)")


def install(reporter: Reporter) -> None:
    os.environ.update(rocm.environment())
    _redirect_programs(Path(os.environ["ROCM_PATH"], "bin/hipcc"), reporter)
    _redirect_libraries(reporter)


def _redirect_programs(stand_in: Path, reporter: Reporter) -> None:
    start, wait, system = subprocess.Popen.__init__, subprocess.Popen.wait, os.system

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
        reporter.childrens_failures()
        return status

    def redirected_system(command: Any) -> int:
        status = system(in_shell(os.fsdecode(command)))
        reporter.childrens_failures()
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
