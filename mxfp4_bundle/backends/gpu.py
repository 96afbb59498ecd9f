"""A file on a real GPU, with the reference to hold it to. This runs in the child process."""

import contextlib
import fcntl
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.submission import Entry, explain, load_entry
from mxfp4_bundle.base.cache import cache_dir, entry
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.fake_rocm.gpu import Gpu
from mxfp4_bundle.fake_rocm.refusal import Refusal
from mxfp4_bundle.isolation.installs import InstallGuard
from mxfp4_bundle.problems.mxfp4.shape import LEADERBOARD_SEEDS, Shape

DEVICE = "cuda"  # ROCm's torch calls it that too
AITER, PLAIN = "aiter's gemm_a4w4", "plain torch"

_STOCK = Path(__file__).parents[1] / "problems/mxfp4/stock_reference.py"
_HIP = re.compile(r"""#\s*include\s*[<"]hip/|__builtin_amdgcn|hipLaunchKernel|libamdhip64""")
# A kernel's own doing on any GPU, however much torch's message goes on to speak of CUDA.
_DEVICE_FAULT = re.compile(
    r"(?:an )?illegal memory access.*|misaligned address|unspecified launch failure"
    r"|device-side assert triggered"
)
_FOR_GFX950 = re.compile(r"gfx950|amdgcn|waves_per_eu|matrix_instr_nonkdim|(import|from) aiter")


class StoppedError(Exception):
    """The case can go no further."""

    def __init__(self, findings: list[Finding]) -> None:
        self.findings = findings


class RealRun:
    """With no path, the reference itself is what runs."""

    def __init__(self, path: Path | None, gpu: GpuInfo) -> None:
        self.path, self.gpu = path or _STOCK, gpu
        self._text = self.path.read_text(errors="replace")
        self._refusals: list[Finding] = []
        _keep_build_caches()
        self._installs = _InstallGuard(Refusal(cast(Gpu, self), self.path))
        self._aiter = _working_aiter() if gpu.is_gfx950 else None
        self._refusals.clear()

    def load(self) -> Entry:
        if self.path == _STOCK:
            return self._aiter or _plain_torch
        with self.watching():
            if not self.gpu.is_amd and _HIP.search(self._text):
                raise UnjudgedError(f"the file has HIP kernels, which {self.gpu} cannot run")
            with _extensions_folder(self._text):
                return load_entry(self.path)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Waits for the GPU before and after, and raises the file's faults as a StoppedError."""
        torch.cuda.synchronize()
        try:
            with self._installs.watching():
                yield
            torch.cuda.synchronize()
        except BaseException as error:  # SystemExit is a fault of the file's too
            raise StoppedError(self._refusals or [self._explain(error)]) from None
        if self._refusals:
            raise StoppedError(self._refusals)

    def report(self, kind: str, message: str, where: str = "") -> None:
        """What `Refusal` needs of a Gpu."""
        self._refusals.append(Finding(kind, message, where=where))

    def problem(self, shape: Shape, seed: int) -> reference.Problem:
        return reference.Problem.generate(shape, seed, DEVICE)

    def expected(self, problem: reference.Problem) -> tuple[torch.Tensor, str]:
        """The right result, and who computed it."""
        plain = problem.expected()
        if self._aiter:
            shape = Shape(len(problem.a), *problem.b.shape)
            with contextlib.suppress(Exception):
                theirs = self._aiter(copied(problem.arguments))
                # aiter judges the leaderboard's shapes, but gets some ragged ones wrong.
                if shape in LEADERBOARD_SEEDS or not reference.is_wrong(theirs, plain).any():
                    return theirs, AITER
        return plain, PLAIN

    def _explain(self, error: BaseException) -> Finding:
        finding = explain(error, self.path)
        if isinstance(error, torch.OutOfMemoryError):
            return replace(finding, kind="unsupported")
        if fault := _DEVICE_FAULT.search(finding.message):
            return replace(finding, kind="crash", message=f"the GPU faulted: {fault[0]}")
        if finding.kind == "crash" and not self.gpu.is_gfx950 and _FOR_GFX950.search(self._text):
            cause = f"the file is written for gfx950, so the cause may be {self.gpu}"
            return replace(finding, kind="unsupported", message=f"{cause}: {finding.message}")
        return finding


def copied(tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """As bytes, because torch has few operations on FP4."""
    return tuple(tensor.view(torch.uint8).clone().view(tensor.dtype) for tensor in tensors)


class _InstallGuard(InstallGuard):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name != "flydsl":  # only the emulator cannot serve it
            super().find_spec(name)


def _keep_build_caches() -> None:
    """The child's home is a scratch folder, where every run would compile from nothing."""
    for variable, name in (("TRITON_CACHE_DIR", "triton"), ("TORCHINDUCTOR_CACHE_DIR", "inductor")):
        os.environ.setdefault(variable, str(cache_dir() / "gpu" / name))
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])


@contextlib.contextmanager
def _extensions_folder(text: str) -> Iterator[None]:
    """One for each file, as torch keys builds by name alone and waits for ever on a dead lock."""
    folder = entry("gpu/extensions", [text, torch.__version__])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        ours = (folder / "building").open("w")
    except OSError as error:
        raise UnjudgedError(f"cannot write to the cache {folder} ({error.strerror})") from None
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
    with ours:
        fcntl.flock(ours, fcntl.LOCK_EX)
        for dead in folder.glob("*/lock"):
            dead.unlink(missing_ok=True)
        yield


def _working_aiter() -> Entry | None:
    """The wheel may be here for its code objects alone, and then cannot be imported or run."""
    try:
        stock = load_entry(_STOCK)
        stock(reference.Problem.generate(Shape(32, 4096, 512), 0, DEVICE).arguments)
        torch.cuda.synchronize()
    except (Exception, SystemExit):
        return None
    return stock


def _plain_torch(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, _, b_q, _, b_scale_sh = data
    scales = reference.unshuffle_scales(b_scale_sh.view(torch.uint8))
    scales = scales[: len(b_q), : a.shape[1] // reference.BLOCK]
    return reference.multiply(*reference.quantize(a), b_q.view(torch.uint8), scales)
