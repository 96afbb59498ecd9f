"""How a submission builds and launches."""

import ctypes

import torch

from mxfp4_bundle.emitted.compiling import build_hip

IS_LIBRARY = False
COUNTERS: dict[tuple[int, torch.device], torch.Tensor] = {}


def load_hip(name: str, source: str, flags: list[str]) -> ctypes.CDLL:
    return ctypes.CDLL(str(build_hip(name, source, flags)))


def current_queue(device: torch.device | None = None) -> int:
    """The leaderboard allows only the default one."""
    return 0


def zeroed_counters(count: int, device: torch.device) -> torch.Tensor:
    """Kernels leave their counters zero, so only a first call pays to clear them."""
    if (count, device) not in COUNTERS:
        COUNTERS[count, device] = torch.zeros(count, dtype=torch.int32, device=device)
    return COUNTERS[count, device]
