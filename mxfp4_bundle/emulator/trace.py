"""What a launch executed, as arrays. The layouts mirror core/trace.hpp and core/api.cpp."""

import enum
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

EVENT = np.dtype(
    [
        ("workgroup", "u4"),
        ("instruction", "u4"),
        ("first_line", "u4"),
        ("wave", "u1"),
        ("lines", "u1"),
        ("bytes", "u2"),
        ("lds_cycles", "u2"),
        ("lds_conflict_cycles", "u2"),
    ]
)
INSTRUCTION = np.dtype(
    [(name, "u4") for name in ("address", "size", "traits", "immediate")]
    + [(name, "u1") for name in ("unit", "passes", "wait_states", "bytes")]
)


class Unit(enum.IntEnum):
    """The pipeline that an instruction issues to."""

    SCALAR, BRANCH, WAIT, BARRIER, VECTOR, MATRIX, SMEM, VMEM, LDS = range(9)


class Trait(enum.IntFlag):
    """The traits in core/isa/instruction.hpp that cost time."""

    TRANSCENDENTAL = 1 << 0
    STORE = 1 << 9
    ATOMIC = 1 << 10
    COHERENT = 1 << 14
    WRITES_BACK_L2 = 1 << 16
    INVALIDATES_L1 = 1 << 17
    ENDS_WAVE = 1 << 21


@dataclass(frozen=True)
class Trace:
    instructions: NDArray[np.void]  # the program, in the order of its listing
    events: NDArray[np.void]  # one for each instruction that a wave ran
    lines: NDArray[np.uint64]  # the cache lines that the events touched, in their order
