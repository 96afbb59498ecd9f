"""Imports a submission as the leaderboard's runner does, and explains its exceptions."""

import importlib.util
import re
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding

Entry = Callable[[tuple[Any, ...]], Any]

_RUNNER_MODULES = str(Path(__file__).parents[1] / "problems/mxfp4/runner_modules")
# What torch says when the fault lies with this machine and not with the file.
_NOT_HERE = (
    *("not compiled with CUDA", "not implemented for", "Could not run 'aten::"),
    *("not linked with support for cuda", "dummy base class", "storage that is not resizable"),
    *("'torch._C' has no attribute '_cuda", "Cannot access accelerator device"),
    *("Cannot initialize CUDA", "__cuda_array_interface__"),
)
# Programs, libraries and folders that the runner has.
_RUNNERS_FILES = re.compile(r"/opt/rocm|/home/runner|aiter|\b(lib)?(roc|hip|hsa|amd)[\w.-]*['\":]")


def load_entry(path: Path) -> Entry:
    """`custom_kernel`, or a library's `mxfp4_mm` adapted to the same arguments."""
    if _RUNNER_MODULES not in sys.path:
        sys.path.insert(0, _RUNNER_MODULES)
    module = sys.modules["submission"] = types.ModuleType("submission")
    module.__file__ = str(path)
    module.__spec__ = importlib.util.spec_from_file_location("submission", path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    if hasattr(module, "custom_kernel"):
        return module.custom_kernel
    if hasattr(module, "mxfp4_mm"):
        return lambda data: module.mxfp4_mm(data[0], data[3], data[4])
    raise AttributeError("the file defines no custom_kernel")


def running_line() -> str:
    """The submission's innermost line on the stack."""
    for frame, line in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == "submission":
            return f"{Path(frame.f_code.co_filename).name}:{line}"
    return ""


def explain(error: BaseException, path: Path) -> Finding:
    """An exception from the file as a `crash`, or as `unsupported` if the runner might differ."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    if isinstance(error, SyntaxError) and error.filename == str(path) and error.lineno:
        lines.append(error.lineno)
    where = f"{path.name}:{lines[-1]}" if lines else path.name
    message = f"{type(error).__name__}: {error}"[:6000]
    if isinstance(error, UnjudgedError):
        return Finding("unsupported", str(error), where=where)
    if isinstance(error, ModuleNotFoundError):
        return Finding(
            "unsupported", f"needs the module {error.name}, which is not here", where=where
        )
    return Finding("unsupported" if _is_local(error) else "crash", message, where=where)


def _is_local(error: BaseException) -> bool:
    """Whether it comes of what this machine lacks, or of a gap in a stand-in."""
    if any("/torch/cuda/" in frame.filename for frame in traceback.extract_tb(error.__traceback__)):
        return True
    if isinstance(error, OSError) and _RUNNERS_FILES.search(str(error)):
        return True
    if isinstance(error, AttributeError) and type(error.obj).__module__.endswith(".torch_cuda"):
        return True
    return any(words in str(error) for words in _NOT_HERE)
