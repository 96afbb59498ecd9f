"""Shows what the instructions of one source line read and wrote, in one wave."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.findings import is_same_location
from mxfp4_bundle.emulator.dispatch import Dim3, Launch

_INSTRUCTION, _READ, _WRITTEN, _LDS_READ, _LDS_WRITTEN = range(5)
_VGPR, _AGPR = 256, 512
_SPECIAL = {106: "vcc_lo", 107: "vcc_hi", 124: "m0", 126: "exec_lo", 127: "exec_hi", 128: "scc"}
_LANES_IN_A_ROW = 8


@dataclass(frozen=True)
class Breakpoint:
    where: str  # FILE:LINE
    workgroup: Dim3 = (0, 0, 0)
    wave: int = 0
    lanes: range = range(hardware.LANES)  # to show

    @property
    def miss(self) -> str:
        return (
            f"wave {self.wave} of workgroup {self.workgroup} ran no instruction of {self.where}; "
            "`mxfp4-bundle asm` shows which lines have any"
        )

    def is_shown_in(self, notes: Sequence[str]) -> bool:
        return any(note.startswith(f"{self.where} in ") for note in notes)

    def addresses_in(self, launch: Launch) -> list[int]:
        if any(at >= size for at, size in zip(self.workgroup, launch.grid, strict=True)):
            return []
        code = launch.code
        return [
            each.address
            for each in code.instructions_of(launch.kernel.name)
            if any(is_same_location(str(frame), self.where) for frame in code.frames(each.address))
        ]

    def workgroup_in(self, launch: Launch) -> int:
        (x, y, z), (width, height, _) = self.workgroup, launch.grid
        return x + width * (y + height * z)

    def describe(self, launch: Launch, snapshots: Sequence[Sequence[int]]) -> str:
        """See core/breakpoint.hpp for a snapshot's words."""
        name = launch.kernel.display_name
        lines = [f"{self.where} in {name}, workgroup {self.workgroup}, wave {self.wave}:"]
        for kind, address, mask, *rest in snapshots:
            active = [lane for lane in range(hardware.LANES) if mask >> lane & 1]
            if kind == _INSTRUCTION:
                idle = "" if len(active) == hardware.LANES else f"  (exec {mask:#018x})"
                lines.append(f"{launch.code.text_at(address)}{idle}")
            elif kind in (_READ, _WRITTEN):
                verb = "read " if kind == _READ else "wrote"
                lines += self._register(f"  {verb} {_name_of(rest[0]):<7}", rest[1:], active)
            else:
                lines += self._lds("read " if kind == _LDS_READ else "wrote", rest, active)
        return "\n".join(lines)

    def _register(self, label: str, words: list[int], active: list[int]) -> Iterator[str]:
        if len(set(words)) == 1:
            yield f"{label}{words[0]:08x}  ({_readings(words[0])})"
            return
        for first in self.lanes[::_LANES_IN_A_ROW]:
            lanes = range(first, min(first + _LANES_IN_A_ROW, self.lanes.stop))
            row = " ".join(f"{words[lane]:08x}" if lane in active else "-" * 8 for lane in lanes)
            reading = f"  ({_readings(words[first])})" if len(self.lanes) == 1 else ""
            yield f"{label}lane {first:<2}  {row}{reading}"
            label = " " * len(label)

    def _lds(self, verb: str, fields: list[int], active: list[int]) -> Iterator[str]:
        size, *records = fields
        for index, lane in enumerate(active):
            offset, *words = records[5 * index : 5 * index + 5]
            if lane in self.lanes:
                values = " ".join(f"{w:0{2 * min(size, 4)}x}" for w in words[: -(-size // 4)])
                yield f"  {verb} LDS    lane {lane:<2}  at {offset:<6} {values}"


def _name_of(register: int) -> str:
    if register >= _VGPR:
        return f"a{register - _AGPR}" if register >= _AGPR else f"v{register - _VGPR}"
    return _SPECIAL.get(register, f"s{register}")


def _readings(word: int) -> str:
    data = struct.pack("<I", word)
    return f"int {struct.unpack('<i', data)[0]}, float {struct.unpack('<f', data)[0]:g}"
