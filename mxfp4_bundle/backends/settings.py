"""How a file is to be run, and what the parent process readies before it starts a child."""

import functools
import operator
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.findings import Acceptance
from mxfp4_bundle.emulator import DEFAULT_STALL_LIMIT, Device, native
from mxfp4_bundle.emulator.breakpoints import Breakpoint
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu, Runner
from mxfp4_bundle.fake_rocm.torch_gpu import native as torch_native
from mxfp4_bundle.isolation.limits import Limits
from mxfp4_bundle.problems.problem import Case, Problem
from mxfp4_bundle.toolchain.compiler import find_compiler, package_folder

DEFAULT_SECONDS = 240
DEFAULT_MEMORY_GB = 12
_SLOWEST_FLOPS = 4e8


@dataclass(frozen=True)
class Settings:
    max_instructions: int = DEFAULT_STALL_LIMIT
    timeout: float | None = None  # seconds for each case; by default it grows with the shapes
    memory_gb: float = DEFAULT_MEMORY_GB
    aiter: Path | None = None  # a checkout of ROCm/aiter
    show_output: bool = False
    checks: bool = True  # without them, only results and bounds are judged
    quick: bool = False  # an autotuned kernel runs with only one of its configurations
    accepted: tuple[Acceptance, ...] = ()
    breakpoint: Breakpoint | None = None
    profile: bool = False  # a program's launches are estimated too

    def limits_for(self, problem: Problem, cases: Iterable[Case]) -> Limits:
        largest = max((work.flops for work in map(problem.work, cases) if work), default=0)
        seconds = round(DEFAULT_SECONDS + largest / _SLOWEST_FLOPS)
        return Limits(self.timeout or seconds, self.memory_gb)


def prepare_emulator(settings: Settings) -> str:
    """Build the emulator, outside any child's limits. Returns what runs will have run on."""
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                operator.call, [native.build, *[torch_native.build] * bool(package_folder("torch"))]
            )
        )
    unchecked = "" if settings.checks else "; races, waits, hazards and undefined bits not judged"
    unchecked += "; quick mode: one configuration of each autotuned kernel" * settings.quick
    generator = find_compiler().generator
    return f"gfx950 emulator on the CPU, no GPU{unchecked}; HIP compiled by {generator}"


def emulated_gpu(settings: Settings, runner: Runner | None = None) -> EmulatedGpu:
    device = Device(settings.max_instructions)
    device.breakpoint = settings.breakpoint
    gpu = EmulatedGpu(device, runner or functools.partial(Device.run, checks=settings.checks))
    gpu.accepted, gpu.is_quick = settings.accepted, settings.quick
    return gpu
