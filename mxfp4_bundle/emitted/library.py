"""How a library builds and launches."""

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

IS_LIBRARY = True
COUNTER_SUPPLY = 1 << 22
SPARE_COUNTERS: dict[torch.device, torch.Tensor] = {}  # zeros
QUEUES_COUNTERS: dict[tuple[torch.device, int, int], torch.Tensor] = {}


def load_hip(name: str, source: str, flags: list[str]) -> ctypes.CDLL:
    """Once it is built, it loads with no compiler and writes nothing."""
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
    """The environment is left as it was."""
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


def current_queue(device: torch.device | None = None) -> int:
    return torch.cuda.current_stream(device).cuda_stream


def flydsl_queue() -> object:
    """Here, as the next is, since a submission must not hold the word that these need."""
    import flydsl.expr

    return flydsl.expr.Stream(current_queue())


def flydsl_launch_options(queue: object) -> dict[str, object]:
    return {"stream": queue}


def zeroed_counters(count: int, device: torch.device) -> torch.Tensor:
    """Kernels leave their counters zero, so calls on one stream can use the same ones in turn.

    A captured call gets its own, since its graph may be replayed on any stream.
    """
    is_captured = torch.cuda.is_current_stream_capturing()
    key = device, current_queue(device), count
    if not is_captured and key in QUEUES_COUNTERS:
        return QUEUES_COUNTERS[key]
    if not is_captured and device not in SPARE_COUNTERS:
        SPARE_COUNTERS[device] = torch.zeros(COUNTER_SUPPLY, dtype=torch.int32, device=device)
        torch.cuda.current_stream(device).synchronize()
    spare = SPARE_COUNTERS.get(device)
    if spare is None or len(spare) < count:
        return torch.zeros(count, dtype=torch.int32, device=device)
    counters, SPARE_COUNTERS[device] = spare[:count], spare[count:]
    if not is_captured:
        QUEUES_COUNTERS[key] = counters
    return counters
