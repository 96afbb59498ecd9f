"""A linked gfx950 program: its memory image, kernels and instructions."""

import bisect
import functools
import pickle
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.codeobject.elf import Contents, Kernel
from mxfp4_bundle.codeobject.listing import Instruction
from mxfp4_bundle.codeobject.source_map import Frame, SourceMap, SourceNames

BINARY, _PARSED = "code.hsaco", "parsed.pickle"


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
        frames = self._source_map.frames(address)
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
    def _source_map(self) -> SourceMap:
        return SourceMap(self.path)


def save(folder: Path, binary: bytes, contents: Contents, listing: list[Instruction]) -> None:
    (folder / BINARY).write_bytes(binary)
    (folder / _PARSED).write_bytes(pickle.dumps((contents, listing)))
