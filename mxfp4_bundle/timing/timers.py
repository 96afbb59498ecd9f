"""What a timer shows for a call, given how long each of its kernels runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from mxfp4_bundle.base import hardware
from mxfp4_bundle.timing.parameters import Parameters

Timer = Literal["ranked", "benchmark", "kernel"]
TIMERS: tuple[Timer, ...] = get_args(Timer)
DESCRIPTIONS: dict[Timer, str] = {
    "ranked": "the leaderboard's ranked timer",
    "benchmark": "the leaderboard's benchmark timer",
    "kernel": "the timer of AMD's tables, which adds up the kernels' own times",
}
_INPUT_COPIES = 101  # that AMD's timer goes round


@dataclass(frozen=True)
class TorchWork:
    """The operations of a call that are not emulated."""

    operations: int = 0
    bytes: int = 0


def starts_warm(timer: Timer, input_bytes: float) -> bool:
    """Whether a call finds its inputs in the Infinity Cache. The leaderboard flushes it."""
    return timer == "kernel" and input_bytes * _INPUT_COPIES <= hardware.INFINITY_CACHE_BYTES


def floor_us(timer: Timer, parameters: Parameters) -> float:
    """What it shows for an empty kernel."""
    return timed_us(timer, parameters, [0])


def timed_us(
    timer: Timer, parameters: Parameters, spans_us: Sequence[float], torch: TorchWork | None = None
) -> float:
    p, torch = parameters, torch or TorchWork()
    busy = (
        sum(spans_us) + torch.bytes / p.torch_bytes_per_us + torch.operations * p.torch_operation_us
    )
    if timer == "kernel":
        return busy + p.amd_floor_us * len(spans_us)
    floors = {"ranked": p.ranked_floor_us, "benchmark": p.benchmark_floor_us}
    starts = {"ranked": p.ranked_start_us, "benchmark": p.benchmark_start_us}
    # The floor is a clamp: a short kernel hides behind it.
    return max(floors[timer], starts[timer] + p.further_launch_us * (len(spans_us) - 1) + busy)


def likely_errors(timer: Timer, parameters: Parameters) -> tuple[float, float]:
    """Half of the measured times were within the first of their estimate, and 90% the second."""
    if timer == "kernel":
        return parameters.kernel_error, parameters.kernel_error_p90
    return parameters.leaderboard_error, parameters.leaderboard_error_p90
