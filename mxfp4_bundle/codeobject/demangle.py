"""Turns a kernel's symbol into the name that its author wrote."""

import ctypes
import re


def display_name(symbol: str) -> str:
    """`_Z4gemmILi16EEvPf` gives `gemm<16>`. A name that cannot be read is returned as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    # Older demanglers lack __bf16 and _Float16. Two rare built-in types hold their places.
    patched = symbol.replace("DF16b", "Dd").replace("DF16_", "Df")
    text = _demangle(symbol) or _demangle(patched)
    if not text:
        return _leading_identifiers(symbol) or symbol
    text = text.replace("decimal64", "__bf16").replace("decimal32", "_Float16")
    return _without_arguments(text.replace("(anonymous namespace)::", "")).removeprefix("void ")


def _demangle(symbol: str) -> str:
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return ""
    demangle.restype = ctypes.c_void_p
    text = ctypes.c_void_p(demangle(symbol.encode(), None, None, None))
    try:
        return ctypes.string_at(text).decode(errors="replace") if text else ""
    finally:
        ctypes.CDLL(None).free(text)


def _without_arguments(text: str) -> str:
    depth = 0
    for at in range(text.rfind(")"), 0, -1):
        depth += {")": 1, "(": -1}.get(text[at], 0)
        if depth == 0:
            return text[:at]
    return text


def _leading_identifiers(symbol: str) -> str:
    names = []
    rest = symbol[2:].removeprefix("N")
    while found := re.match(r"L?(\d+)", rest):
        end = found.end() + int(found[1])
        names.append(rest[found.end() : end])
        rest = rest[end:] if symbol.startswith("_ZN") else ""
    return "::".join(names)
