"""The model's parameters. Times are in cycles of 2.4 GHz unless a name says otherwise."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_text

MODEL_VARIABLE = "MXFP4_BUNDLE_MODEL"
_SHIPPED = Path(__file__).with_name("fitted.json")


@dataclass(frozen=True)
class Parameters:
    """The timing model's constants, which job.hpp mirrors.

    The defaults are published figures, from which the fit starts.
    """

    hbm_latency: float = 890  # of one line, with nothing else in flight
    infinity_cache_latency: float = 540
    l2_latency: float = 200
    l1_latency: float = 100
    lds_latency: float = 60
    full_window_delay: float = (
        0.5  # how much longer the trip beyond L2 is, with all of L1 in flight
    )
    busy_memory_cycles: float = 700  # of queueing, as memory nears its full rate
    hbm_bytes_per_cycle: float = 2700  # the whole chip, as AMD's longest streams of weights reach
    fabric_bytes_per_cycle: float = 3300  # between all the L2s and the Infinity Cache
    xcd_bytes_per_cycle: float = 555  # into one XCD's L2
    atomic_bytes_per_cycle: float = 550  # the whole chip
    write_cost: float = 1.2  # of a byte on the way to memory, against one that is read
    l1_line_cycles: float = 2  # to fill one line of L1
    fence_latency: float = 670  # buffer_wbl2 or buffer_inv
    fence_cycles: float = 115  # for which each wave's fence holds its XCD's L2
    barrier_cycles: float = 30
    code_line_cycles: float = 60  # the stall at each 128 bytes of code that a CU has not yet run
    taken_branch_cycles: float = 20
    wave_start_cycles: float = 16  # between two waves of a CU
    turnover_cycles: float = 500  # from a workgroup's end to the start of the next in its place
    # replay.cpp reads none of the rest.
    mfma_throttle: float = 0.6  # how much longer a cycle is when every MFMA unit is always busy
    amd_floor_us: float = 2.4  # what AMD's timer adds to each kernel
    benchmark_floor_us: float = 6.2  # the least that the leaderboard's timer ever shows
    ranked_floor_us: float = 6.35
    benchmark_start_us: float = 3.2  # what it adds to a call that is longer than that
    ranked_start_us: float = 3.5
    further_launch_us: float = 2.0
    torch_operation_us: float = 3.5  # with its launch, and without its traffic
    torch_bytes_per_us: float = 1e6
    # |estimate / measured - 1| over the times that were fitted: its median and 90th percentile.
    kernel_error: float = 0.1
    kernel_error_p90: float = 0.25
    leaderboard_error: float = 0.1
    leaderboard_error_p90: float = 0.25


# The others are held: they were measured, or the times do not tell them apart from these.
FITTED_TO_KERNELS = (
    *("hbm_latency", "full_window_delay", "busy_memory_cycles", "fabric_bytes_per_cycle"),
    *("write_cost", "l1_line_cycles", "lds_latency", "barrier_cycles", "code_line_cycles"),
    *("turnover_cycles", "mfma_throttle"),
)
FITTED_TO_SUBMISSIONS = (
    *("benchmark_floor_us", "ranked_floor_us", "benchmark_start_us", "ranked_start_us"),
    *("further_launch_us", "torch_operation_us", "torch_bytes_per_us"),
)


@functools.cache
def load_parameters() -> Parameters:
    """The shipped fit, or the file that `calibrate --output` wrote, if the environment names it."""
    path = Path(os.environ.get(MODEL_VARIABLE) or _SHIPPED)
    try:
        values = {name: float(value) for name, value in json.loads(read_text(path)).items()}
        if not all(0 < value < 1e9 for value in values.values()):
            raise ValueError("each must be a positive number")
        return Parameters(**values)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not the timing model's parameters: {error}") from None
