"""Formats what a lane sent to the host's printf: a word of flags, the format, then its values."""

import io
import re
import struct

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<size>(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*)?)?)"
    r"(?P<length>hh|h|ll|l|j|z|t|L)?(?P<type>[diouxXeEfFgGaAcsp%])"
)
_BITS = {"hh": 8, "h": 16, None: 32}


def formatted(message: bytes) -> str:
    values = io.BytesIO(message[8:])

    def text() -> str:
        start = values.tell()
        found = values.read().partition(b"\0")[0]
        values.seek(start + len(found) // 8 * 8 + 8)
        return found.decode(errors="replace")

    def word() -> bytes:
        return values.read(8).ljust(8, b"\0")

    def integer(bits: int, is_signed: bool) -> int:
        return int.from_bytes(word()[: bits // 8], "little", signed=is_signed)

    def convert(found: re.Match[str]) -> str:
        kind = found["type"]
        size = re.sub(r"\*", lambda _: str(min(abs(integer(32, True)), 999)), found["size"])
        head = f"%{found['flags']}{size}"
        if kind == "%":
            return kind
        if kind == "s":
            return f"{head}s" % text()
        if kind == "c":
            return f"{head}c" % integer(8, False)
        if kind == "p":
            return f"{head}s" % hex(integer(64, False))
        if kind in "diouxX":
            return f"{head}{kind}" % integer(_BITS.get(found["length"], 64), kind in "di")
        [value] = struct.unpack("<d", word())
        return value.hex() if kind in "aA" else f"{head}{kind}" % value

    return _CONVERSION.sub(convert, text())
