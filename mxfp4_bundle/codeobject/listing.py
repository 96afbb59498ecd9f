"""Lists a code object's instructions, from the assembler's print or from a disassembler."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.codeobject import selectors
from mxfp4_bundle.codeobject.elf import Contents

_NOP = 0xBF800000  # s_nop 0, which pads code
_DATA_SIZES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
_ENCODED = re.compile(r"\s*(\S.*?)\s*; encoding: \[(.*)\]")
_LABEL = re.compile(r'"?([^\s"]+)"?:')
_DUMPED = re.compile(r"\s+(\S.*?)\s*// ([0-9A-F]+): ((?:[0-9A-F]{8} ?)+)")
_PLAIN_OPERAND = re.compile(
    r"-?\|?(?:[sva]\d+|[sva]\[[\d:]+\]|ttmp\S+|vcc\w*|exec\w*|m0|src_\w+|-?[\d.]+|0x[\da-f]+)\|?"
)


class Instruction(NamedTuple):
    address: int
    size: int
    text: str


def from_print(text: str, contents: Contents) -> list[Instruction]:
    """Place the lines of `-filetype asm -show-encoding`, and check each against the image."""
    listing: list[Instruction] = []
    section, is_code = ".text", True
    cursors: dict[str, int] = {}  # a section gets its address from its first symbol
    for line in text.splitlines():
        words = line.replace(",", " ").split()
        if not words:
            continue
        if words[0] in (".section", ".text", ".data", ".bss", ".rodata"):
            section = words[1] if words[0] == ".section" else words[0]
            is_code = section.startswith(".text") or bool(re.search(r',"a?w?x', line))
        elif not is_code:
            continue
        elif label := _LABEL.match(line):
            if label[1] in contents.symbols:
                cursors[section] = contents.symbols[label[1]][0]
        elif encoded := _ENCODED.match(line):
            if section not in cursors:
                raise UnjudgedError(f"`{encoded[1]}` lies in no function")
            listing.append(_placed(encoded[1], encoded[2], cursors[section], contents.image))
            cursors[section] += listing[-1].size
        elif section in cursors and (size := _directive_size(words, cursors[section])):
            start = cursors[section]
            # Padding after a function may be the linker's to fill, or the next one's start.
            listing += _raw_words(contents.image, start, start + size)
            cursors[section] += size
    # Later entries win, so that a function replaces the padding presumed to lie before it.
    return sorted({instruction.address: instruction for instruction in listing}.values())


def _directive_size(words: list[str], address: int) -> int:
    name = words[0]
    if name in _DATA_SIZES:
        return _DATA_SIZES[name]
    if name.startswith(".p2align"):
        return -address % (1 << int(words[1], 0))
    if name in (".fill", ".zero", ".space") and words[1].isdigit():
        return int(words[1]) * (int(words[2], 0) if name == ".fill" else 1)
    return 0


def _raw_words(image: bytes, start: int, end: int) -> Iterator[Instruction]:
    for address in range(start + -start % 4, end, 4):
        word = int.from_bytes(image[address : address + 4], "little")
        yield Instruction(address, 4, "s_nop 0" if word == _NOP else f".long {word:#010x}")


def _placed(text: str, encoding: str, address: int, image: bytes) -> Instruction:
    printed = encoding.split(",")
    actual = image[address : address + len(printed)]
    text = " ".join(text.partition(";")[0].split())
    is_scaled = text.startswith(selectors.MNEMONIC)
    masks = selectors.SELECTOR_MASK if is_scaled else b"\xff" * len(printed)
    # Bytes that wait for a fixup are printed as letters.
    if len(actual) != len(printed) or any(
        byte.startswith("0x") and (int(byte, 16) ^ value) & mask
        for byte, value, mask in zip(printed, actual, masks, strict=True)
    ):
        raise UnjudgedError(f"the binary does not hold `{text}` at {address:#x}")
    if is_scaled:
        text = selectors.as_encoded(text, actual)
    if len(printed) > 4 and "A" in printed[-1]:
        mnemonic, _, operands = text.partition(" ")
        literal = hex(int.from_bytes(actual[-4:], "little"))
        resolved = (op if _PLAIN_OPERAND.fullmatch(op) else literal for op in operands.split(", "))
        text = f"{mnemonic} {', '.join(resolved)}"
    return Instruction(address, len(printed), text)


def from_disassembly(text: str) -> list[Instruction]:
    """Read the output of `llvm-objdump -d`."""
    listing = []
    for found in filter(None, map(_DUMPED.match, text.splitlines())):
        encoding = b"".join(bytes.fromhex(word)[::-1] for word in found[3].split())
        line = " ".join(found[1].split())
        if line.startswith(selectors.MNEMONIC):
            line = selectors.as_encoded(line, encoding)
        listing.append(Instruction(int(found[2], 16), len(encoding), line))
    return listing
