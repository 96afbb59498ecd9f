"""Builds the shared library that takes the place of libamdhip64 and libhiprtc."""

import functools
import re
from pathlib import Path

from mxfp4_bundle.toolchain.headers import find_hip
from mxfp4_bundle.toolchain.native import build_library

HIP_VERSION = "7.1.25424"  # the runner's
_NATIVE = Path(__file__).with_name("native")
_NAME, ROCMS_NAME = "mxfp4_hip", "libamdhip64.so.7"
_DECLARATION = re.compile(r"^(?:hipError_t|hiprtcResult|int|const char\s?\*)\s+(hip\w+)\s*\(", re.M)


@functools.cache
def runtime_library(as_rocms: bool = False) -> Path:
    """`as_rocms` gives it the name and symbol version that a prebuilt library asks for."""
    include = find_hip().include
    headers = (
        include / "hip/hip_runtime_api.h",
        include / "hip/amd_detail/amd_hip_runtime_pt_api.h",
    )
    text = "".join(
        path.read_text(encoding="utf-8") for path in (*headers, include / "hip/hiprtc.h")
    )
    names = sorted(set(_DECLARATION.findall(text)))
    flags = [
        *("-O1", "-D__HIP_PLATFORM_AMD__", f"-isystem{include}"),
        "-DEVERY_HIP_FUNCTION=" + "".join(f"UNMODELLED({name})" for name in names),
        "-Wl,-Bsymbolic",  # a process may have both forms
        f"-Wl,-soname,{ROCMS_NAME if as_rocms else f'lib{_NAME}.so'}",
        f"-Wl,--version-script={_NATIVE / ('rocms_symbols.map' if as_rocms else 'symbols.map')}",
    ]
    return build_library(_NAME, sorted(_NATIVE.glob("*.cpp")), flags)
