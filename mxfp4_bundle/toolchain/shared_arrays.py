"""Finds which `__shared__` array each LDS instruction is meant for.

Machine code has only offsets into LDS. The optimised IR still has each pointer's origin, and a
line and column tie an access there to the instructions that were made of it.
"""

import bisect
import pickle
import re
from collections import defaultdict
from pathlib import Path

from mxfp4_bundle.codeobject.code_object import SHARED_ARRAYS, CodeObject
from mxfp4_bundle.codeobject.source_map import lines_and_columns

Span = tuple[int, int]  # in LDS
Place = tuple[int, int]  # a line and a column

_KERNEL = re.compile(r"^define [^\n]*?amdgpu_kernel void @([\w.$]+)\(.*?\n(.*?)^}", re.M | re.S)
_LOCATION = re.compile(r"^!(\d+) = (?:distinct )?!DILocation\(line: (\d+), column: (\d+)", re.M)
_FIELD = re.compile(r"^; field (\S+) (\d+) (\d+) (\d+)$", re.M)
_STRUCT = re.compile(r"^(@\S+\.lds) = .*!absolute_symbol !(\d+)", re.M)
_FIELD_ADDRESS = re.compile(
    r"getelementptr [a-z ]*\(%\S+, ptr addrspace\(3\) (@\S+), i32 0, i32 (\d+)\)"
)
_VALUE = r"([%@][\w.$#-]+|\w+)"
_DERIVED = re.compile(r"\s*(%[\w.$-]+) = (getelementptr|phi|select|freeze|addrspacecast) (.*)")
_ACCESS = re.compile(
    r"\s*(?:%\S+ = )?(?:tail )?(?:load|store|atomicrmw|cmpxchg|call) (.*)!dbg !(\d+)"
)
_POINTER = re.compile(rf"\bptr (?:addrspace\(3\) )?(?!addrspace){_VALUE}")


def save_arrays(folder: Path, description: Path) -> None:
    """For the code object in a draft cache folder. runners_llvm.py wrote the `description`."""
    text = description.read_text(encoding="utf-8", errors="replace")
    description.unlink()
    fields = _fields(text)
    places = {number: (int(line), int(column)) for number, line, column in _LOCATION.findall(text)}
    meant = {}
    for name, body in _KERNEL.findall(text):
        body = _FIELD_ADDRESS.sub(r"\1#\2", body)
        if len(set(re.findall(r"@\S+\.(?:dyn)?lds(?:#\d+)?", body))) > 1:
            meant[name] = _arrays_by_place(body, fields, places)
    if not meant:
        return
    code = CodeObject.from_folder(folder)
    rows, arrays = lines_and_columns(code.path), {}
    for name, by_place in meant.items():
        for address, _, instruction in code.instructions_of(name):
            row = rows[bisect.bisect(rows, address, key=lambda row: row[0]) - 1]
            if instruction.startswith("ds_") and row[1:] in by_place:
                arrays[address] = by_place[row[1:]]
    (folder / SHARED_ARRAYS).write_bytes(pickle.dumps(arrays))


def _fields(text: str) -> dict[str, Span]:
    """Under the names that the IR uses for their addresses."""
    ranges = dict(re.findall(r"^!(\d+) = !\{i32 (\d+), i32 \d+\}", text, re.M))
    starts = {name: int(ranges[number]) for name, number in _STRUCT.findall(text)}
    return {
        name + f"#{index}" * (index != "0"): (first := starts[name] + int(at), first + int(size))
        for name, index, at, size in _FIELD.findall(text)
        if name in starts
    }


def _arrays_by_place(
    body: str, fields: dict[str, Span], places: dict[str, Place]
) -> dict[Place, Span]:
    """Leaves out each place where some access has a pointer of unknown origin."""
    sources: dict[str, list[str]] = {}
    pointers: dict[Place | None, list[str]] = defaultdict(list)
    for line in body.split("\n"):
        if derived := _DERIVED.match(line):
            is_phi = derived[2] == "phi"
            found = re.findall(rf"\[ {_VALUE}", line) if is_phi else _POINTER.findall(derived[3])
            sources[derived[1]] = found or ["unknown"]
        elif access := _ACCESS.match(line):
            pointers[places.get(access[2])] += _POINTER.findall(access[1]) + ["asm"] * (
                " asm " in line
            )
    arrays = {}
    for place, pending in pointers.items():
        seen = set(pending)
        while pending:
            pending += (new := set(sources.get(pending.pop(), ())) - seen)
            seen |= new
        if place and (origins := seen - sources.keys()) and origins <= fields.keys():
            firsts, ends = zip(*map(fields.__getitem__, origins), strict=True)
            arrays[place] = min(firsts), max(ends)
    return arrays
