"""How a library builds and loads its HIP source."""

import contextlib
import ctypes
import fcntl
import os
import shutil
import sys
import tempfile
from pathlib import Path

import torch
from torch.utils import cpp_extension

from mxfp4_bundle.emitted.compiling import build_hip


def load_hip(name: str, source: str, flags: list[str]) -> ctypes.CDLL:
    """Loads the source, compiled once. After that it needs no compiler and writes nothing."""
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root()
    folder = Path(root, f"{name}-{sys.implementation.cache_tag}-{torch.__version__}")
    finished = str(folder / "finished.so")
    with contextlib.suppress(OSError):
        return ctypes.CDLL(finished)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        turn = (folder / "turn").open("a")
    except OSError:  # a read-only cache that lacks it
        with tempfile.TemporaryDirectory() as scratch:
            return ctypes.CDLL(build_in(Path(scratch), name, source, flags))
    with turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # workers that start together build one at a time
        with contextlib.suppress(OSError):
            return ctypes.CDLL(finished)
        (folder / "lock").unlink(missing_ok=True)  # torch's own, from a build that was killed
        built = build_in(folder, name, source, flags)
        Path(shutil.copy(built, folder / "draft.so")).replace(finished)
        return ctypes.CDLL(built)


def build_in(folder: Path, name: str, source: str, flags: list[str]) -> str:
    """Compiles in this folder, names any missing tool, and leaves the environment as it was."""
    before = os.environ.get("PYTORCH_ROCM_ARCH")
    try:
        return str(build_hip(name, source, flags, build_directory=str(folder)))
    except Exception as error:
        rocm = cpp_extension.ROCM_HOME
        tools = {
            "ROCm's hipcc": rocm and shutil.which("hipcc", path=os.path.join(rocm, "bin")),
            "a ROCm build of torch": torch.version.hip,
            "ninja": shutil.which("ninja"),
            "a C++ compiler": shutil.which(os.environ.get("CXX", "c++")),
        }
        if all(tools.values()) or str(error).startswith("Error building"):
            raise  # a compiler ran, and has said what is wrong
        missing = " and ".join(tool for tool, found in tools.items() if not found)
        cause = f"the library's first import compiles it, which needs {missing}"
        raise RuntimeError(cause) from error
    finally:
        del os.environ["PYTORCH_ROCM_ARCH"]
        if before is not None:
            os.environ["PYTORCH_ROCM_ARCH"] = before
