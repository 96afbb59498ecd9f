"""A linked gfx950 program: its memory image, kernels and instructions."""

import bisect
import functools
import linecache
import pickle
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.codeobject.elf import Contents, Kernel
from mxfp4_bundle.codeobject.listing import Instruction
from mxfp4_bundle.codeobject.source_map import (
    SOURCE_NAME,
    Frame,
    SourceMap,
    SourceNames,
    marked_lines,
)

BINARY, _PARSED = "code.hsaco", "parsed.pickle"
SHARED_ARRAYS = "arrays.pickle"


@dataclass(eq=False, repr=False)
class CodeObject:
    """Addresses count from the start of `image`. Each object is one loaded module."""

    path: Path
    image: bytes
    relocations: list[tuple[int, int]]  # store base + address, as 64 bits, at each offset
    symbols: dict[str, tuple[int, int]]  # address and size
    kernels: dict[str, Kernel]
    listing: list[Instruction]
    source_names: SourceNames | None = None

    @classmethod
    def from_folder(cls, folder: Path) -> "CodeObject":
        """Load what `save` left."""
        contents, listing = pickle.loads((folder / _PARSED).read_bytes())
        return cls(folder / BINARY, **vars(contents), listing=listing)

    def frames(self, address: int) -> list[Frame]:
        """The user's source lines behind an instruction, innermost first; [] if unknown."""
        frames = [
            Frame(
                file, line, self._lines.get((file, line)) or linecache.getline(file, line).rstrip()
            )
            for file, line, _ in self._source_map.frames(address)
        ]
        return list(map(self.source_names, frames)) if self.source_names else frames

    def text_at(self, address: int) -> str | None:
        index = bisect.bisect_left(self.listing, (address,))
        is_there = index < len(self.listing) and self.listing[index].address == address
        return self.listing[index].text if is_there else None

    def instructions_of(self, symbol: str) -> list[Instruction]:
        start, size = self.symbols[symbol]
        first, end = (bisect.bisect_left(self.listing, (at,)) for at in (start, start + size))
        return self.listing[first:end]

    @functools.cached_property
    def source(self) -> str:
        """The C++ that it was compiled from here, if it was."""
        path = self.path.with_name(SOURCE_NAME)
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

    @property
    def main_file(self) -> str:
        """What the line table calls that source."""
        return self._source_map.main_file

    @functools.cached_property
    def shared_arrays(self) -> dict[int, tuple[int, int]]:
        """By an instruction's address, the part of LDS that holds the array it is meant for."""
        path = self.path.with_name(SHARED_ARRAYS)
        return pickle.loads(path.read_bytes()) if path.is_file() else {}

    @functools.cached_property
    def _lines(self) -> dict[tuple[str, int], str]:
        return marked_lines(self.source, self.main_file)

    @functools.cached_property
    def _source_map(self) -> SourceMap:
        return SourceMap(self.path)


def save(folder: Path, binary: bytes, contents: Contents, listing: list[Instruction]) -> None:
    (folder / BINARY).write_bytes(binary)
    (folder / _PARSED).write_bytes(pickle.dumps((contents, listing)))
