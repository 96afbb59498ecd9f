"""Finds the machine's GPU, without loading torch into this process."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.leaderboard.records import device_name

_AMD_NODE = "/dev/kfd"
_DRIVER_NODES = (_AMD_NODE, "/dev/nvidiactl", "/dev/dxg")  # the last is WSL's
_PROBE_SECONDS = 120


@dataclass(frozen=True)
class GpuInfo:
    name: str
    architecture: str  # such as gfx950 or sm_90

    def __str__(self) -> str:
        return f"{self.name} ({self.architecture})"

    @property
    def is_amd(self) -> bool:
        return self.architecture.startswith("gfx")

    @property
    def is_gfx950(self) -> bool:
        return self.architecture == "gfx950"

    @property
    def device(self) -> str:
        """Its name in results.jsonl: the leaderboard's spelling, where there is one."""
        name = device_name(self.name)
        return name if name in ("MI350X", "MI355X") else str(self)


def find_gpu() -> GpuInfo | None:
    """The first GPU that torch can use."""
    found = _probe()
    return found if isinstance(found, GpuInfo) else None


def find_gfx950() -> GpuInfo | None:
    gpu = find_gpu() if os.path.exists(_AMD_NODE) else None
    return gpu if gpu and gpu.is_gfx950 else None


def require_gpu(advice: str) -> GpuInfo:
    if isinstance(found := _probe(), GpuInfo):
        return found
    raise UnjudgedError(f"{found}; {advice}")


@functools.cache
def _probe() -> GpuInfo | str:
    """The GPU, or why there is none."""
    if not any(map(os.path.exists, _DRIVER_NODES)):
        return "no GPU was found"
    from mxfp4_bundle.isolation.limits import ChildLostError, Limits
    from mxfp4_bundle.isolation.worker import Worker

    try:
        with Worker(f"{__name__}:_server", limits=Limits(_PROBE_SECONDS, 64)) as worker:
            return worker.ask(None)
    except (ChildLostError, UnjudgedError) as error:
        return f"torch could not open the GPU ({str(error).splitlines()[-1]})"


def _server() -> Callable[[None], GpuInfo | str]:
    return lambda question: _ask_torch()


def _ask_torch() -> GpuInfo | str:
    import torch

    if not torch.cuda.is_available():
        return f"a GPU driver is here, but torch {torch.__version__} can use no GPU"
    gpu = torch.cuda.get_device_properties(0)
    is_amd = torch.version.hip is not None
    return GpuInfo(
        gpu.name, gpu.gcnArchName.split(":")[0] if is_amd else f"sm_{gpu.major}{gpu.minor}"
    )
