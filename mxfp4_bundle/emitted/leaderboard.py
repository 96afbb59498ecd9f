"""How a submission launches."""

import torch

IS_LIBRARY = False
COUNTERS: dict[tuple[int, torch.device], torch.Tensor] = {}


def current_queue(device: torch.device | None = None) -> int:
    """The leaderboard allows only the default one."""
    return 0


def zeroed_counters(count: int, device: torch.device) -> torch.Tensor:
    """Counters that are zero. Kernels leave them so, and only a first call pays to clear them."""
    if (count, device) not in COUNTERS:
        COUNTERS[count, device] = torch.zeros(count, dtype=torch.int32, device=device)
    return COUNTERS[count, device]
