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
    """The defaults are published figures, from which the fit starts. replay.cpp mirrors them."""

    hbm_latency: float = 950
    hbm_bytes_per_cycle: float = 2600  # the whole chip
    xcd_bytes_per_cycle: float = 555  # into one XCD's L2
    l1_line_cycles: float = 2  # to fill one line of L1
    lds_latency: float = 60
    barrier_cycles: float = 30
    code_line_cycles: float = 60  # the stall at each 128 bytes of code that a CU has not yet run
    infinity_cache_latency: float = 610
    l2_latency: float = 200
    l1_latency: float = 100
    taken_branch_cycles: float = 20
    wave_start_cycles: float = 16  # between two waves of a CU
    fence_cycles: float = 1400  # buffer_wbl2 or buffer_inv
    # replay.cpp reads none of the rest.
    mfma_throttle: float = 0.4  # how much longer a cycle is when every MFMA unit is always busy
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


# The others are held, because the measured times do not tell them apart from these.
FITTED_TO_KERNELS = (
    *("hbm_latency", "hbm_bytes_per_cycle", "xcd_bytes_per_cycle", "l1_line_cycles"),
    *("lds_latency", "barrier_cycles", "code_line_cycles", "mfma_throttle", "amd_floor_us"),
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
