"""A real GPU."""

import contextlib
import fcntl
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.submission import explain, import_file
from mxfp4_bundle.base.cache import lent
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.scratch import holding
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.isolation.installs import InstallGuard
from mxfp4_bundle.problems.problem import Entry, Problem
from mxfp4_bundle.problems.trial import Role

DEVICE = "cuda"  # ROCm's torch calls it that too

_HIP = re.compile(r"""#\s*include\s*[<"]hip/|__builtin_amdgcn|hipLaunchKernel|libamdhip64""")
# A kernel's own doing on any GPU, however much torch's message goes on to speak of CUDA.
_DEVICE_FAULT = re.compile(
    r"(?:an )?illegal memory access.*|misaligned address|unspecified launch failure"
    r"|device-side assert triggered"
)
_FOR_GFX950 = re.compile(r"gfx950|amdgcn|waves_per_eu|matrix_instr_nonkdim|(import|from) aiter")


class RealGpu(Backend):
    name = "gpu"

    def __init__(self, gpu: GpuInfo) -> None:
        self.gpu, self.torch_device, self.has_real_gfx950 = gpu, DEVICE, gpu.is_gfx950
        self.gpu_type = DEVICE
        self._text = ""  # of the file
        self._activity = Activity()
        _keep_build_caches()
        self._installs = InstallGuard(lambda reason: self._activity.refuse(reason))

    def watch(self, action: Callable[[], Any]) -> Activity:
        activity = self._activity = Activity()
        torch.cuda.synchronize()
        try:
            with self._installs.watching():
                activity.result = action()
            torch.cuda.synchronize()
        except BaseException as error:  # SystemExit is a fault of the file's too
            if not activity.is_cut_short:
                activity.findings.append(self._explain(error))
            activity.is_cut_short = self.is_spoiled = True
        return activity

    @contextlib.contextmanager
    def referencing(self) -> Iterator[None]:
        self._activity = Activity()
        with self._installs.watching():
            yield
        torch.cuda.synchronize()

    def load(self, path: Path, problem: Problem) -> Activity:
        self._text = path.read_text(errors="replace")

        def load() -> Entry:
            if not self.gpu.is_amd and _HIP.search(self._text):
                raise UnjudgedError(f"the file has HIP kernels, which {self.gpu} cannot run")
            with _extensions_folder(self._text):
                return problem.entry_of(import_file(path))

        activity = self.watch(load)
        self.is_spoiled = False  # a new process would only fail in the same way
        return activity

    def copy_of(self, values: torch.Tensor, role: Role) -> torch.Tensor:
        """By its bytes, because torch has few operations on FP4."""
        copy = role.bytes_of(values).clone(memory_format=torch.contiguous_format)
        storage, like = copy.untyped_storage(), role.placed(values)
        layout = like.storage_offset(), like.shape, like.stride()
        return values.new_empty(0).set_(storage, *layout)

    def _explain(self, error: BaseException) -> Finding:
        finding = explain(error)
        if isinstance(error, torch.OutOfMemoryError):
            return replace(finding, kind="unsupported")
        if fault := _DEVICE_FAULT.search(finding.message):
            return replace(finding, kind="crash", message=f"the GPU faulted: {fault[0]}")
        if finding.kind == "crash" and not self.gpu.is_gfx950 and _FOR_GFX950.search(self._text):
            cause = f"the file is written for gfx950, so the cause may be {self.gpu}"
            return replace(finding, kind="unsupported", message=f"{cause}: {finding.message}")
        return finding


def _keep_build_caches() -> None:
    """The child's home is a scratch folder, where every run would compile from nothing."""
    for variable, name in (("TRITON_CACHE_DIR", "triton"), ("TORCHINDUCTOR_CACHE_DIR", "inductor")):
        os.environ.setdefault(variable, str(lent("gpu", [name])))
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])


@contextlib.contextmanager
def _extensions_folder(text: str) -> Iterator[None]:
    """One for each file, as torch keys builds by name alone and waits for ever on a dead lock."""
    folder = lent("gpu", ["extensions", text, torch.__version__])
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
    with holding(folder / "building", fcntl.LOCK_EX):
        for dead in folder.glob("*/lock"):
            dead.unlink(missing_ok=True)
        yield
