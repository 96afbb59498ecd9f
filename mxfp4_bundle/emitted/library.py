"""How a library launches."""

import torch

IS_LIBRARY = True
COUNTER_SUPPLY = 1 << 22
SPARE_COUNTERS: dict[torch.device, torch.Tensor] = {}  # zeros
QUEUES_COUNTERS: dict[tuple[torch.device, int, int], torch.Tensor] = {}


def current_queue(device: torch.device | None = None) -> int:
    return torch.cuda.current_stream(device).cuda_stream


def flydsl_queue() -> object:
    """torch's current stream, for FlyDSL.

    It is here, as the next is, since a submission must not hold the word that they need.
    """
    import flydsl.expr

    return flydsl.expr.Stream(current_queue())


def flydsl_launch_options(queue: object) -> dict[str, object]:
    return {"stream": queue}


def zeroed_counters(count: int, device: torch.device) -> torch.Tensor:
    """Counters that are zero. Kernels leave them so, and calls on one stream share them.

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
