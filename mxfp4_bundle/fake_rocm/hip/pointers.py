"""Reads and writes what the C side of the runtime points at."""

import ctypes
import os


def text_at(address: int) -> str:
    return os.fsdecode(ctypes.string_at(address)) if address else ""


def word_at(address: int, index: int = 0) -> int:
    return ctypes.c_uint64.from_address(address + 8 * index).value


def texts_at(address: int, count: int) -> list[str]:
    return [text_at(word_at(address, index)) for index in range(count)]


def store(address: int, *words: int) -> None:
    """Write 64-bit results, unless the caller passed a null pointer for them."""
    if address:
        (ctypes.c_uint64 * len(words)).from_address(address)[:] = list(words)


class Memory:
    """Host memory from an address on, to be sliced like bytes, for data of unknown size."""

    def __init__(self, address: int) -> None:
        self._address = address

    def __getitem__(self, span: slice) -> bytes:
        return ctypes.string_at(self._address + span.start, span.stop - span.start)
