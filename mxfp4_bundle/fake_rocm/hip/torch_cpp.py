"""Lets C++ written for torch on ROCm build against the installed torch."""

import functools
import re
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from mxfp4_bundle.base.cache import cached, stamp, tree_digest
from mxfp4_bundle.base.errors import INSTALL_EXTRA, UnjudgedError
from mxfp4_bundle.toolchain.compiler import find_compiler, package_folder
from mxfp4_bundle.toolchain.hip_command import included_names, options

INCLUDE = Path(__file__).with_name("include")
PRECOMPILED_HEADER = "torch_for_hip.h"

# include/torch_gpu_api.h serves these.
_REPLACED_HEADERS = (
    *(
        name.format(folder=gpu, GPU=gpu.upper())
        for gpu in ("hip", "cuda")
        for name in (
            "ATen/{folder}/{GPU}Context.h",
            "ATen/{folder}/{GPU}ContextLight.h",
            "ATen/{folder}/Exceptions.h",
            "c10/{folder}/{GPU}Exception.h",
            "c10/{folder}/{GPU}Functions.h",
            "c10/{folder}/{GPU}Guard.h",
            "c10/{folder}/{GPU}Stream.h",
        )
    ),
    "ATen/hip/impl/HIPGuardImplMasqueradingAsCUDA.h",
    "ATen/hip/impl/HIPStreamMasqueradingAsCUDA.h",
)
# Beyond tensors and bindings, these bring in the C++ frontend. Few sources have any use for it.
_UMBRELLA_HEADERS = ("torch/extension.h", "torch/torch.h", "torch/all.h", "torch/python.h")
_FRONTEND = re.compile(
    r"\b(?:nn|optim|jit|autograd|serialize|fft|special|nested|sparse|python|data)::"
    r"|torch::(?:save|load|pickle_\w+|OrderedDict|ExpandingArray|k(?:Sum|Mean|None))\b"
    r"|namespace torch::|include\s*[<\"]torch/script\.h"
)
_ITS_PATH = re.compile(r"-(I|isystem).*/torch/include(/torch/csrc/api/include)?")
_TORCH_INCLUDE = re.compile(r'^\s*#\s*include\s*[<"](?:torch|ATen|c10)/', re.M)


def is_used(source: str) -> bool:
    return bool(_TORCH_INCLUDE.search(source))


def needs_include_paths(source: str) -> bool:
    return any(name.startswith(("pybind11/", "Python.h")) for name in included_names(source))


def gpu_headers() -> list[Path]:
    """Search paths for what torch has only in a build for ROCm."""
    return [_headers(_REPLACED_HEADERS, "#include <torch_gpu_api.h>\n"), INCLUDE]


def without_its_paths(flags: Sequence[str]) -> list[str]:
    """`compile_flags` brings them back in one order, so builds share a precompiled header."""
    kept = (option for option in options(flags) if not _ITS_PATH.fullmatch(option[0]))
    return [word for option in kept for word in option]


def compile_flags(source: str) -> list[str]:
    """Search paths, the standard, and the macros that `source` clears before torch's headers."""
    if not find_compiler().has_libstdcxx:
        raise UnjudgedError("torch's C++ headers need the system's libstdc++: install g++")
    python = Path(sysconfig.get_path("include", scheme="posix_prefix"))
    if not (python / "Python.h").is_file():
        raise UnjudgedError("torch's C++ headers need Python.h: install python3-dev")
    torch = folder() / "include"
    umbrellas = _headers(() if _FRONTEND.search(source) else _UMBRELLA_HEADERS, "")
    folders = (umbrellas, *gpu_headers(), torch, torch / "torch/csrc/api/include", python)
    opening = _TORCH_INCLUDE.split(source, maxsplit=1)[0]
    cleared = re.findall(r"^\s*#\s*undef\s+(__HIP_NO_HALF_\w+)", opening, re.M)
    # The runner's torch takes C++17, but the headers of 2.14 and later need more.
    needs_more = "__cplusplus < 202002L" in (torch / "ATen/ATen.h").read_text(encoding="utf-8")
    return [
        *(f"-isystem{each}" for each in folders),
        *(f"-U{name}" for name in cleared),
        *["-std=c++20"] * needs_more,
    ]


def link_flags() -> list[str]:
    lib = folder() / "lib"
    return [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lc10", "-ltorch_cpu", "-ltorch_python"]


def version() -> object:
    return stamp(folder() / "version.py")


def folder() -> Path:
    if found := package_folder("torch"):
        return found
    raise UnjudgedError(f"torch is not installed: {INSTALL_EXTRA}")


@functools.cache
def _own_headers_digest() -> str:
    return tree_digest(INCLUDE, (".h",))


def _headers(names: tuple[str, ...], text: str) -> Path:
    """A folder of headers that all hold `text`.

    Its name changes with torch and with our headers, and so does every key that holds it.
    """

    def build(root: Path) -> None:
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)

    return cached("torch", [version(), _own_headers_digest(), names, text], build)
