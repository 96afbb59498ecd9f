"""Imports a submission as the leaderboard's runner does, and explains its exceptions."""

import importlib.util
import re
import sys
import traceback
import types
from dataclasses import replace
from pathlib import Path

from mxfp4_bundle.base import locations
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.locations import count_as_users, is_users, users_lines
from mxfp4_bundle.base.shortage import shortage_behind
from mxfp4_bundle.fake_rocm import flydsl

# What torch says when the fault lies with this machine and not with the file.
_NOT_HERE = (
    *("Could not run 'aten::", "'torch._C' has no attribute '_", "CUDA driver", "NVIDIA driver"),
    *("not compiled with CUDA", "dummy base class", "does not use offset", "[Errno 14]"),
    *("without ATen_cuda library", "not implemented for generator", "_share_cuda_"),
)
# Programs, libraries and folders that the runner has.
_RUNNERS_FILES = re.compile(r"/opt/rocm|/home/runner|aiter|\b(lib)?(roc|hip|hsa|amd)[\w.-]*['\":]")


def import_file(path: Path) -> types.ModuleType:
    count_as_users(path)
    module = sys.modules["submission"] = types.ModuleType("submission")
    module.__file__ = str(path)
    module.__spec__ = importlib.util.spec_from_file_location("submission", path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def explain(error: BaseException) -> Finding:
    """An exception from the file as a `crash`, or as `unsupported` if the runner might differ."""
    lines = users_lines(traceback.walk_tb(error.__traceback__))
    if isinstance(error, SyntaxError) and is_users(error.filename or "<>") and error.lineno:
        lines.append((str(error.filename), error.lineno))
    where = locations.where(*lines[-1]) if lines else ""
    if shortage := shortage_behind(error):
        return Finding("unsupported", shortage, where=where)
    message = f"{type(error).__name__}: {error}"[:6000]
    if isinstance(error, UnjudgedError):
        return Finding("unsupported", str(error), where=where)
    if misfit := flydsl.misfit(error):
        return Finding("unsupported", misfit, where=where)
    if isinstance(error, ModuleNotFoundError):
        return Finding(
            "unsupported", f"needs the module {error.name}, which is not here", where=where
        )
    return Finding("unsupported" if _is_local(error) else "crash", message, where=where)


def _is_local(error: BaseException) -> bool:
    """Whether it comes of what this machine lacks, or of a gap in a stand-in."""
    frames = traceback.extract_tb(error.__traceback__)
    is_in_cuda = bool(frames) and "/torch/cuda/" in frames[-1].filename
    if is_in_cuda and isinstance(error, AttributeError | ImportError | NameError | TypeError):
        return True
    if isinstance(error, OSError) and _RUNNERS_FILES.search(str(error)):
        return True
    if isinstance(error, AttributeError) and ".torch_gpu." in type(error.obj).__module__:
        return True
    return any(words in str(error) for words in _NOT_HERE)


def add_cause(findings: list[Finding], error: BaseException) -> None:
    """A failed build was a warning while the file might yet have caught it."""
    if (warning := getattr(error, "finding", None)) in findings:
        findings.remove(warning)
        findings.append(replace(warning, severity="error"))
    else:
        findings.append(explain(error))
