"""Device memory. It is host memory, so torch and host code can use the same addresses."""

import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

POISON = 0xFF  # a NaN as bf16, fp32 and E8M0
READ, WRITTEN, UPDATED = 1, 2, 4  # the last by an atomic
_ENDLESS = [np.broadcast_to(np.uint8(use), 2**48) for use in range(WRITTEN + 1)]
# Untouched address space on both sides, so that a stray access never lands in a neighbour.
_GUARD_BYTES = 1 << 28
_MAP_NORESERVE = 0x4000


class Allocation:
    """`undefined` has a set bit for each bit of `data` that nothing has written, or is junk."""

    def __init__(self, size: int, name: str, defined: bool, poison: int = POISON) -> None:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
        self._pages = mmap.mmap(-1, 2 * (size + _GUARD_BYTES), flags)
        pages = np.frombuffer(self._pages, np.uint8)
        self.name = name
        self.size = size
        self.data: NDArray[np.uint8] = pages[_GUARD_BYTES : _GUARD_BYTES + size]
        self.undefined: NDArray[np.uint8] = pages[len(pages) - size :]
        self.address: int = pages.ctypes.data + _GUARD_BYTES
        if not defined:
            self.data[:] = poison
            self.undefined[:] = 0xFF

    def discard(self) -> None:
        """Gives the memory back, and keeps the addresses from being used again."""
        self._pages.madvise(mmap.MADV_DONTNEED)


class Footprint(NamedTuple):
    """The bytes of an allocation that something used."""

    allocation: Allocation
    first: int
    uses: NDArray[np.uint8]  # from `first` on: READ, WRITTEN and UPDATED, or 0

    @classmethod
    def of_range(cls, allocation: Allocation, first: int, size: int, use: int) -> "Footprint":
        return cls(allocation, first, _ENDLESS[use][:size])
