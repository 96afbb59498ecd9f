"""Device memory. It is host memory, so torch and host code can use the same addresses."""

import ctypes
import enum
import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FILL_BYTE = 0xFF  # a NaN as bf16, fp32 and E8M0
# Untouched address space on both sides, so that a stray access never lands in a neighbour.
_GUARD_BYTES = 1 << 28
_MAP_NORESERVE = 0x4000


class Allocation:
    """`undefined` has a set bit for each bit of `data` that owes its value to chance."""

    is_pinned = False  # the host uses it directly, so that nothing knows which bits are defined
    is_freed = False
    is_borrowed = False

    def __init__(self, size: int, name: str, defined: bool, fill_byte: int = FILL_BYTE) -> None:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
        self._pages = mmap.mmap(-1, 2 * (size + _GUARD_BYTES), flags)
        pages = np.frombuffer(self._pages, np.uint8)
        self.name = name
        self.size = size
        self.data: NDArray[np.uint8] = pages[_GUARD_BYTES : _GUARD_BYTES + size]
        self.undefined: NDArray[np.uint8] = pages[len(pages) - size :]
        self.address: int = pages.ctypes.data + _GUARD_BYTES
        if not defined:
            self.data[:] = fill_byte
            self.undefined[:] = 0xFF

    def discard(self) -> None:
        """Gives the memory back, and keeps the addresses from being used again."""
        self.is_freed = True
        self._pages.madvise(mmap.MADV_DONTNEED)

    def is_near(self, address: int) -> bool:
        """Whether the address lies in it or in its gap, where the host has nothing of its own."""
        return -_GUARD_BYTES <= address - self.address < self.size + _GUARD_BYTES


class Borrowed(Allocation):
    """Host memory that the program has registered for the device."""

    is_pinned = is_borrowed = True

    def __init__(self, address: int, size: int, name: str) -> None:
        self.name, self.size, self.address = name, size, address
        self.data = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
        self.undefined = np.zeros(size, np.uint8)

    def discard(self) -> None:
        self.is_freed = True

    def is_near(self, address: int) -> bool:
        return False


class Use(enum.IntEnum):
    READ = 0
    WRITTEN = 1
    UPDATED = 2  # by atomics that commute
    SIGNALLED = 3  # written past the caches, as a flag for the host is


class Footprint(NamedTuple):
    """The bytes of an allocation that something used in one way."""

    allocation: Allocation
    use: Use
    edges: NDArray[np.int64]  # the start and the end of each run of bytes, in order

    @classmethod
    def of_range(cls, allocation: Allocation, use: Use, first: int, size: int) -> "Footprint":
        return cls(allocation, use, np.array([first, first + size]))

    @classmethod
    def of_pieces(
        cls, allocation: Allocation, use: Use, starts: NDArray[np.int64], size: int
    ) -> "Footprint":
        """Pieces of one size, which may overlap and come in any order."""
        starts = np.sort(starts, axis=None, kind="stable")
        gaps = np.flatnonzero(np.diff(starts) > size)
        runs = starts[np.append(0, gaps + 1)], starts[np.append(gaps, -1)] + size
        return cls(allocation, use, np.stack(runs, 1).ravel())

    @property
    def is_whole(self) -> bool:
        return len(self.edges) == 2 and self.edges[1] - self.edges[0] == self.allocation.size
