"""Repairs what LLVM 20 does to the op_sel fields that pick a scaled MFMA's scale bytes.

That release chooses the right selectors for the builtin and then emits zeros, and its assembler
exchanges op_sel[1] with op_sel_hi[0]. It also exchanges source bytes 1 and 2 of the scaled
widening converts. Later releases do none of this. With the faults undone, the code is what
the source asked for, with no instruction added.
"""

import re
from collections import defaultdict, deque
from pathlib import Path

from mxfp4_bundle.base.cache import cached
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.toolchain.compiler import find_compiler, run_tool

MNEMONIC = "v_mfma_scale"
SELECTOR_MASK = bytes.fromhex("ffe7ffff ffffffe7 ffffffff ffffffff")  # clears the four bits
DUMP_MACHINE_CODE = ("-mllvm", "-print-after=branch-relaxation")

_PROBE = "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[0:7], v[0:7], 0, v0, v0 op_sel:[0,1,0]\n"
_DUMPED = re.compile(
    r"^# Machine code for function (\S+):| V_MFMA_SCALE\w+ .*?, (\d+), (\d+), implicit", re.M
)
_WIDENING = re.compile(
    r"(\s*v_cvt_scalef32_(?:pk_\w+_fp4|f(?:16|32)_[fb][pf]8) .* op_sel:\[)(\d),(\d)"
)


def compiler_is_affected() -> bool:
    compiler = find_compiler()

    def probe(folder: Path) -> None:
        (folder / "probe.s").write_text(_PROBE)
        printed = run_tool(
            [*compiler.assembler, "-filetype", "asm", "-show-encoding", "probe.s"], folder
        )
        (folder / "printed.s").write_text(printed)

    printed = (cached("probe", [compiler.identity, _PROBE], probe) / "printed.s").read_text()
    return "encoding: [0x00,0x10," not in printed


def restored(assembly: str, dump: str) -> str:
    """Put the selectors from the compiler's machine code dump back into its assembly."""
    chosen: dict[str, deque[tuple[int, int]]] = defaultdict(deque)
    function = ""
    for name, a, b in _DUMPED.findall(dump):
        if name:
            function = name
        else:
            chosen[function].append((int(a) >> 2, int(b) >> 2))

    lines = assembly.split("\n")
    pending: deque[tuple[int, int]] = deque()
    is_inline = False  # inline assembly is passed through as it was written
    for index, line in enumerate(lines):
        if ";;#ASM" in line:
            is_inline = "START" in line
        elif not is_inline and line.lstrip().startswith(MNEMONIC):
            if not pending:
                raise UnjudgedError("cannot recover the scale selectors that this clang drops")
            lines[index] = _with_bytes(line, *pending.popleft())
        elif not is_inline and (widening := _WIDENING.match(line)):
            lines[index] = f"{widening[1]}{widening[3]},{widening[2]}{line[widening.end() :]}"
        else:
            pending = chosen.get(line.partition(":")[0], pending)
    if any(chosen.values()):
        raise UnjudgedError("cannot recover the scale selectors that this clang drops")
    return "\n".join(lines)


def exchanged(encoding: bytes) -> bytes:
    """The instruction with op_sel[1] (bit 12) and op_sel_hi[0] (bit 59) exchanged."""
    bits = int.from_bytes(encoding, "little")
    differ = (bits >> 12 ^ bits >> 59) & 1
    return (bits ^ differ << 12 ^ differ << 59).to_bytes(len(encoding), "little")


def as_encoded(text: str, encoding: bytes) -> str:
    """The instruction's text with the selectors that its bytes hold."""
    low, high = encoding[1] >> 3 & 3, encoding[7] >> 3 & 3
    return _with_bytes(text, (low & 1) + 2 * (high & 1), (low >> 1) + (high & 2))


def _with_bytes(text: str, a: int, b: int) -> str:
    selectors = f" op_sel:[{a & 1},{b & 1},0]" if (a | b) & 1 else ""
    selectors += f" op_sel_hi:[{a >> 1},{b >> 1},0]"
    bare = re.sub(r" op_sel(_hi)?:\S+", "", text)
    return re.sub(r"(?= cbsz:| blgp:|\s*;|$)", selectors, bare, count=1)
