"""The op_sel fields that pick a scaled MFMA's scale bytes, which some releases of LLVM misprint."""

import re

MNEMONIC = "v_mfma_scale"
SELECTOR_MASK = bytes.fromhex("ffe7ffff ffffffe7 ffffffff ffffffff")  # clears the four bits


def as_encoded(text: str, encoding: bytes) -> str:
    """The instruction's text with the selectors that its bytes hold."""
    low, high = encoding[1] >> 3 & 3, encoding[7] >> 3 & 3
    return with_bytes(text, (low & 1) + 2 * (high & 1), (low >> 1) + (high & 2))


def with_bytes(text: str, a: int, b: int) -> str:
    selectors = f" op_sel:[{a & 1},{b & 1},0]" if (a | b) & 1 else ""
    selectors += f" op_sel_hi:[{a >> 1},{b >> 1},0]"
    bare = re.sub(r" op_sel(_hi)?:\S+", "", text)
    return re.sub(r"(?= cbsz:| blgp:|\s*;|$)", selectors, bare, count=1)
