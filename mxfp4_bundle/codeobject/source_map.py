"""Finds the source lines behind an instruction, through inlining."""

import bisect
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mxfp4_bundle.base.locations import location_of

SYSTEM_PREFIX = "/<system>"  # the compiler is told to call every system header's folder this

SOURCE_NAME = "main.hip"  # of the source that is kept beside a code object that was compiled here
_LINE_MARK = re.compile(r'\s*#\s*line\s+(\d{1,9})(?:\s+"([^"]*)")?')


class Frame(NamedTuple):
    file: str
    line: int
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


_Span = tuple[int, int, Frame]  # start and end
SourceNames = Callable[[Frame], Frame]
"""Renames a line of the compiled file to where its author wrote it."""


def as_written(frame: Frame) -> Frame:
    """Under the name that findings give its file."""
    return Frame(*location_of(frame.file, frame.line), frame.text)


class SourceMap:
    """The line table and inlined calls in a code object's DWARF."""

    def __init__(self, path: Path) -> None:
        from elftools.common.exceptions import DWARFError, ELFError
        from elftools.elf.elffile import ELFFile

        self.main_file = SOURCE_NAME  # as the compiler was told to call it
        self._rows: list[_Span] = []
        self._calls: list[_Span] = []  # their sites, outermost first
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            if elf.get_section_by_name(".debug_info"):
                try:
                    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
                    for unit in dwarf.iter_CUs():
                        self._read_unit(dwarf, unit)
                except (DWARFError, ELFError, KeyError):
                    self._rows.clear()  # unreadable debug data costs the lines, not the verdict
        self._rows.sort()
        self._callers = _callers_by_row(self._rows, self._calls)

    def frames(self, address: int) -> list[Frame]:
        """Innermost first. Those in system headers are left out, unless there are no others."""
        index = bisect.bisect_right(self._rows, address, key=lambda row: row[0]) - 1
        if index < 0 or address >= self._rows[index][1]:
            return []
        # Code merged from several lines has line 0. Its neighbour is the best guess.
        for at in range(index, max(-1, index - 9), -1):
            line = self._rows[at][2]
            known = [frame for frame in (line, *reversed(self._callers[at])) if frame.line]
            if (frames := list(filter(_is_users, known))) or line.line:
                return frames or [
                    frame._replace(file=frame.file.removeprefix(f"{SYSTEM_PREFIX}/"))
                    for frame in known
                    if not frame.file.startswith(f"{SYSTEM_PREFIX}/hip/")
                    and frame.file.startswith(SYSTEM_PREFIX)
                ]
        return []

    def _read_unit(self, dwarf: Any, unit: Any) -> None:
        program = dwarf.line_program_for_CU(unit)
        if program is None:
            return
        files = _file_names(program.header)
        self.main_file = files.get(0, self.main_file)
        previous = None
        for state in (entry.state for entry in program.get_entries() if entry.state):
            if previous and previous.address < state.address:
                frame = Frame(files[previous.file], previous.line)
                self._rows.append((previous.address, state.address, frame))
            previous = None if state.end_sequence else state
        for die in unit.iter_DIEs():
            if die.tag == "DW_TAG_inlined_subroutine" and "DW_AT_call_line" in die.attributes:
                file, line = (die.attributes[f"DW_AT_call_{key}"].value for key in ("file", "line"))
                site = Frame(files[file], line)
                self._calls += [(low, high, site) for low, high in _ranges(dwarf, unit, die)]


def _callers_by_row(rows: list[_Span], calls: list[_Span]) -> list[list[Frame]]:
    starts, callers = [start for start, _, _ in rows], [list[Frame]() for _ in rows]
    for low, high, site in calls:
        for at in range(bisect.bisect_left(starts, low), bisect.bisect_left(starts, high)):
            callers[at].append(site)
    return callers


def marked_lines(source: str, name: str) -> dict[tuple[str, int], str]:
    """The lines of C++, under the files and numbers that its `#line` marks give them."""
    lines, number = {}, 1
    for text in source.split("\n"):
        if mark := _LINE_MARK.match(text):
            name, number = mark[2] or name, int(mark[1])
        else:
            lines[name, number] = text
            number += 1
    return lines


def _is_users(frame: Frame) -> bool:
    return not frame.file.startswith(SYSTEM_PREFIX) and "/triton/language/" not in frame.file


def _file_names(header: Any) -> dict[int, str]:
    """File names as the source spelled them: the compilation folder is left off."""
    first = 0 if header["version"] >= 5 else 1
    names = {}
    for index, entry in enumerate(header["file_entry"], first):
        folder = header["include_directory"][entry.dir_index - first] if entry.dir_index else b""
        name = posixpath.join(folder, entry.name).decode(errors="replace")
        names[index] = name.removeprefix("./")
    return names


def _ranges(dwarf: Any, unit: Any, die: Any) -> Iterator[tuple[int, int]]:
    fields = die.attributes
    if "DW_AT_high_pc" in fields:
        low, high = fields["DW_AT_low_pc"].value, fields["DW_AT_high_pc"]
        yield low, high.value + (0 if high.form.startswith("DW_FORM_addr") else low)
    elif "DW_AT_ranges" in fields:
        unit_start = unit.get_top_DIE().attributes.get("DW_AT_low_pc")
        base = unit_start.value if unit_start else 0
        for span in dwarf.range_lists().get_range_list_at_offset(
            fields["DW_AT_ranges"].value, unit
        ):
            if hasattr(span, "base_address"):
                base = span.base_address
            else:
                start = 0 if span.is_absolute else base
                yield start + span.begin_offset, start + span.end_offset


def lines_and_columns(path: Path) -> list[tuple[int, int, int]]:
    """The line table alone, in order: an address, and the line and column that start there."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        dwarf = ELFFile(stream).get_dwarf_info(relocate_dwarf_sections=False)
        programs = filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs()))
        states = [entry.state for each in programs for entry in each.get_entries() if entry.state]
    rows = [(state.address, state.line, state.column) for state in states if not state.end_sequence]
    return sorted(rows, key=lambda row: row[0])
