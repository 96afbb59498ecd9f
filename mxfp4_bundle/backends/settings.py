"""How a file is to be run, and what the parent process readies before it starts a child."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.emulator import DEFAULT_STALL_LIMIT, native
from mxfp4_bundle.isolation.process import Limits
from mxfp4_bundle.problems.mxfp4.shape import Shape
from mxfp4_bundle.toolchain.compiler import find_compiler

DEFAULT_SECONDS = 240  # leaves room for the first compile of torch's headers
DEFAULT_MEMORY_GB = 12
_SLOWEST_PRODUCTS_PER_SECOND = 2e8


@dataclass(frozen=True)
class Settings:
    max_instructions: int = DEFAULT_STALL_LIMIT
    timeout: float | None = None  # seconds for each case; by default it grows with the shapes
    memory_gb: float = DEFAULT_MEMORY_GB
    aiter: Path | None = None  # a checkout of ROCm/aiter
    show_output: bool = False

    def limits_for(self, shapes: Iterable[Shape]) -> Limits:
        largest = max(shape.m * shape.n * shape.k for shape in shapes)
        seconds = round(DEFAULT_SECONDS + largest / _SLOWEST_PRODUCTS_PER_SECOND)
        return Limits(self.timeout or seconds, self.memory_gb)


def prepare_emulator() -> str:
    """Build the emulator, outside any child's limits. Returns what runs will have run on."""
    native.build()
    return f"gfx950 emulator on the CPU, no GPU; HIP compiled by {find_compiler().generator}"
