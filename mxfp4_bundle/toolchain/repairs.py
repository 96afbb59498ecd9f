"""Undoes four faults of LLVM 20.1.2, for where the runner's own LLVM cannot be had.

That release chooses the right scale selectors for the MFMA builtin and then emits zeros. Its
assembler exchanges op_sel[1] with op_sel_hi[0]. It exchanges source bytes 1 and 2 of the scaled
widening converts. And it leaves a scale that all lanes share in a scalar register or a constant, of
which the hardware reads bits 30:23 and not the chosen byte. The runner's does none of this.
"""

import itertools
import re
from collections import defaultdict, deque
from pathlib import Path

from mxfp4_bundle.base.cache import cached
from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.codeobject.elf import file_offset
from mxfp4_bundle.codeobject.listing import Instruction
from mxfp4_bundle.codeobject.selectors import MNEMONIC, with_bytes
from mxfp4_bundle.toolchain.compiler import find_compiler, run_tool, run_tool_with_log
from mxfp4_bundle.toolchain.hip_command import options

_DUMP_MACHINE_CODE = ("-mllvm", "-print-after=branch-relaxation")
_PROBE = "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[0:7], v[0:7], 0, v0, v0 op_sel:[0,1,0]\n"
_DUMPED = re.compile(
    r"^# Machine code for function (\S+):| V_MFMA_SCALE\w+ .*?, (\d+), (\d+), implicit", re.M
)
_WIDENING = re.compile(
    r"(\s*v_cvt_scalef32_(?:pk_\w+_fp4|f(?:16|32)_[fb][pf]8) .* op_sel:\[)(\d),(\d)"
)
_INLINE_ASSEMBLY = re.compile(r";;#ASMSTART.*?;;#ASMEND", re.S)
# A constant 0 reads the same either way.
_SCALAR_SCALE = re.compile(r"v_mfma_scale\w+ (?:[^,\n]+, ){4}(?:[^,\n]+, )?(?!v\d|0\b(?!\.))[-\w]")
_CALL = re.compile(
    r"^(.* call .*@llvm\.amdgcn\.mfma\.scale\..*), (i32 [^,]+), (i32 [^,]+), (i32 [^,()]+)\)", re.M
)


def repaired_assembly(command: list[str], folder: Path) -> str:
    """What a clang command that ends in `-S -o - FILE` should have printed."""
    assembly = _generate(command, folder)
    if not _has_scalar_scale(assembly):
        return assembly
    # Stop at the optimised IR, amend it, and generate code from that.
    module = _in_vector_registers(run_tool([*command, "-emit-llvm"], folder))
    (folder / "main.ll").write_text(module, encoding="utf-8")
    tuning = [option for option in options(command) if option[0].startswith(("-mllvm", "-O"))]
    backend = [*find_compiler().clang, "--target=amdgcn-amd-amdhsa", f"-mcpu={ARCH}", "-nogpulib"]
    backend += [*(word for option in tuning for word in option), "-Xclang", "-disable-llvm-passes"]
    assembly = _generate([*backend, "-fPIC", "-S", "-o", "-", "main.ll"], folder)
    if _has_scalar_scale(assembly):
        raise UnjudgedError("cannot make this clang keep an MFMA's scales in vector registers")
    return assembly


def repaired_binary(binary: bytes, listing: list[Instruction]) -> bytes:
    """What the assembler should have made."""
    repaired = bytearray(binary)
    for address, size, text in listing:
        if text.startswith(MNEMONIC):
            at = file_offset(binary, address)
            repaired[at : at + size] = _exchanged(binary[at : at + size])
    return bytes(repaired) if repaired != binary and _is_affected() else binary


def _generate(command: list[str], folder: Path) -> str:
    if not _is_affected():
        return run_tool(command, folder)
    try:
        return _restored(*run_tool_with_log([*command, *_DUMP_MACHINE_CODE], folder))
    except BundleError as error:
        if "# Machine code" in str(error):
            run_tool(command, folder)  # fails again, with no dump among the diagnostics
        raise


def _is_affected() -> bool:
    compiler = find_compiler()

    def probe(folder: Path) -> None:
        (folder / "probe.s").write_text(_PROBE)
        printed = run_tool(
            [*compiler.assembler, "-filetype", "asm", "-show-encoding", "probe.s"], folder
        )
        (folder / "printed.s").write_text(printed)

    printed = (cached("probe", [compiler.identity, _PROBE], probe) / "printed.s").read_text()
    return "encoding: [0x00,0x10," not in printed


def _restored(assembly: str, dump: str) -> str:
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
            lines[index] = with_bytes(line, *pending.popleft())
        elif not is_inline and (widening := _WIDENING.match(line)):
            lines[index] = f"{widening[1]}{widening[3]},{widening[2]}{line[widening.end() :]}"
        else:
            pending = chosen.get(line.partition(":")[0], pending)
    if any(chosen.values()):
        raise UnjudgedError("cannot recover the scale selectors that this clang drops")
    return "\n".join(lines)


def _exchanged(encoding: bytes) -> bytes:
    """The instruction with op_sel[1] (bit 12) and op_sel_hi[0] (bit 59) exchanged."""
    bits = int.from_bytes(encoding, "little")
    differ = (bits >> 12 ^ bits >> 59) & 1
    return (bits ^ differ << 12 ^ differ << 59).to_bytes(len(encoding), "little")


def _has_scalar_scale(assembly: str) -> bool:
    """Inline assembly is left as it was written."""
    return bool(_SCALAR_SCALE.search(_INLINE_ASSEMBLY.sub("", assembly)))


def _in_vector_registers(module: str) -> str:
    """LLVM IR in which each scale passes through an empty statement that wants it in one."""
    names = (f"%scale.in.vgpr.{number}" for number in itertools.count())

    def rewrite(call: re.Match[str]) -> str:
        moves, scales = "", []
        for scale in call.group(2, 4):
            if scale.split()[-1] != "0":  # two zeros choose the instruction that has no scales
                moves += f'  {(name := next(names))} = call i32 asm "", "=v,0"({scale})\n'
                scale = f"i32 {name}"
            scales.append(scale)
        return f"{moves}{call[1]}, {scales[0]}, {call[3]}, {scales[1]})"

    return _CALL.sub(rewrite, module)
