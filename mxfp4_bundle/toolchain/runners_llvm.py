"""A program that drives the runner's own LLVM, which AMD's wheel holds as a library with no clang.

    runners_llvm.py LIBRARY generate INPUT.ll OUTPUT.o|OUTPUT.s [FLAG]...
    runners_llvm.py LIBRARY disassemble FILE [OFFSET,ADDRESS,SIZE]...

It is a process of its own because LLVM keeps its options in globals, and exits on an error. It
imports nothing of the package, so that it starts at once.
"""

import ctypes
import re
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from typing import Any

_TRIPLE, _CPU = b"amdgcn-amd-amdhsa", b"gfx950"
_CODEGEN_LEVELS = {"0": 0, "1": 1, "2": 2, "s": 2, "z": 2, "3": 3}
_SPELLINGS = {"": "1", "g": "1", "fast": "3", "4": "3"}
_PIC, _ASSEMBLY, _OBJECT, _RETURN_STATUS = 2, 0, 1, 2
_SCALE_PREFIX = b"\xac\xd3"  # v_mfma_ld_scale_b32, the first half of a scaled MFMA
# The C interface's own parser ignores an unknown option. This one names it, and exits.
_PARSE_OPTIONS = "_ZN4llvm2cl23ParseCommandLineOptionsEiPKPKcNS_9StringRefEPNS_11raw_ostreamES2_b"


class Llvm:
    """Calls `LLVM<name>`. Results come as pointers, which is wide enough for any."""

    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        parts = (
            "TargetInfos",
            "Targets",
            "TargetMCs",
            "AsmPrinters",
            "AsmParsers",
            "Disassemblers",
        )
        for part in parts:
            self(f"InitializeAll{part}")

    def __call__(self, name: str, *arguments: Any) -> c_void_p:
        function = self.library[f"LLVM{name}"]
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def attempt(self, name: str, *arguments: Any) -> None:
        """For a function whose last argument takes its error."""
        message = c_char_p()
        if self.library[f"LLVM{name}"](*arguments, byref(message)):
            sys.exit(f"{name}: {(message.value or b'').decode(errors='replace')}")


def generate(llvm: Llvm, source: str, output: str, *flags: str) -> None:
    """Optimise and generate code as clang does after its front end."""
    level = [flag[2:] for flag in ("-O3", *flags) if flag.startswith("-O")][-1]
    level = _SPELLINGS.get(level, level)
    options = [b"LLVM", b"-amdgpu-internalize-symbols"]
    options += [flag.encode() for at, flag in enumerate(flags) if flags[at - 1] == "-mllvm"]
    words = (c_char_p * len(options))(*options)
    llvm.library[_PARSE_OPTIONS](len(options), words, b"", c_size_t(0), None, None, False)

    with open(source, "rb") as file:
        text = file.read().replace(b" captures(none)", b" nocapture")  # its name until January 2025
    buffer = llvm("CreateMemoryBufferWithMemoryRangeCopy", text, c_size_t(len(text)), b"IR")
    module, target = c_void_p(), c_void_p()
    llvm.attempt("ParseIRInContext", llvm("ContextCreate"), buffer, byref(module))
    llvm.attempt("VerifyModule", module, _RETURN_STATUS)
    llvm.attempt("GetTargetFromTriple", _TRIPLE, byref(target))
    machine = llvm(
        "CreateTargetMachine", target, _TRIPLE, _CPU, b"", _CODEGEN_LEVELS[level], _PIC, 0
    )
    llvm("SetTargetMachineAsmVerbosity", machine, True)

    tuning = llvm("CreatePassBuilderOptions")
    for name, flag in (
        ("LoopUnrolling", "unroll-loops"),
        ("LoopInterleaving", "unroll-loops"),
        ("LoopVectorization", "vectorize"),
        ("SLPVectorization", "slp-vectorize"),
    ):
        mentions = [each == f"-f{flag}" for each in flags if each in (f"-f{flag}", f"-fno-{flag}")]
        llvm(f"PassBuilderOptionsSet{name}", tuning, [level not in "01", *mentions][-1])
    if error := llvm("RunPasses", module, f"default<O{level}>".encode(), machine, tuning):
        sys.exit(ctypes.string_at(llvm("GetErrorMessage", error)).decode())
    kind = _ASSEMBLY if output.endswith(".s") else _OBJECT
    if kind == _OBJECT:
        describe_lds(llvm, llvm("CloneModule", module), machine, tuning, f"{output}.lds")
    llvm.attempt("TargetMachineEmitToFile", machine, module, output.encode(), kind)


def describe_lds(
    llvm: Llvm, module: c_void_p, machine: c_void_p, tuning: c_void_p, to: str
) -> None:
    """Lays LDS out as code generation will, and saves the result for shared_arrays.py: the IR, and
    then a line for each field of each struct of `__shared__` variables."""
    llvm("RunPasses", module, b"amdgpu-lower-module-lds", machine, tuning)
    text, layout = (
        ctypes.string_at(llvm("PrintModuleToString", module)),
        llvm("GetModuleDataLayout", module),
    )
    for name in re.findall(rb"^@(llvm\.amdgcn\.\S+\.lds) = ", text, re.M):
        struct = llvm("GlobalGetValueType", llvm("GetNamedGlobal", module, name))
        for index in range(llvm.library.LLVMCountStructElementTypes(struct)):
            offset = llvm("OffsetOfElement", layout, struct, index).value or 0
            size = llvm("ABISizeOfType", layout, llvm("StructGetTypeAtIndex", struct, index)).value
            text += b"; field @%s %d %d %d\n" % (name, index, offset, size or 0)
    with open(to, "wb") as file:
        file.write(text)


def disassemble(llvm: Llvm, path: str, *sections: str) -> None:
    """Prints in the form of `llvm-objdump -d`."""
    context = llvm("CreateDisasmCPU", _TRIPLE, _CPU, None, 0, None, None)
    with open(path, "rb") as file:
        data = file.read()
    for offset, start, size in (map(int, section.split(",")) for section in sections):
        address = start
        while (left := start + size - address) >= 4:
            at = offset + address - start
            code = data[at : at + min(left, 32)]
            is_scaled_mfma = code[2:4] == _SCALE_PREFIX and left >= 16
            known, line = (_scaled_mfma if is_scaled_mfma else _decoded)(
                llvm, context, code, address
            )
            words = [code[i : i + 4][::-1].hex().upper() for i in range(0, known or 4, 4)]
            line = line if known else f".long 0x{words[0].lower()}"
            print(f"\t{line} // {address:012X}: {' '.join(words)}")
            address += known or 4


def _decoded(llvm: Llvm, context: c_void_p, code: bytes, address: int) -> tuple[int, str]:
    """An instruction's size, which is 0 if it is unknown, and its text."""
    text = ctypes.create_string_buffer(512)
    arguments = code, c_uint64(len(code)), c_uint64(address), text, c_size_t(len(text))
    return llvm("DisasmInstruction", context, *arguments).value or 0, text.value.decode().strip()


def _scaled_mfma(llvm: Llvm, context: c_void_p, code: bytes, address: int) -> tuple[int, str]:
    """LLVM first reads A and B as eight registers each, and gives up if those pass the last one.

    So an operand that high is decoded eight registers lower, and moved back in the text.
    """
    sources = int.from_bytes(code[12:16], "little")
    high = [index for index in (0, 1) if (sources >> 9 * index) % 512 > 512 - 8]
    lowered = sources - sum(8 << 9 * index for index in high)
    size, text = _decoded(llvm, context, code[:12] + lowered.to_bytes(4, "little"), address)
    if size != 16:
        return _decoded(llvm, context, code, address)
    operands = text.split(", ")
    for index in high:
        operands[index + 1] = re.sub(r"\d+", lambda n: str(int(n[0]) + 8), operands[index + 1])
    return size, ", ".join(operands)


if __name__ == "__main__":
    library, command, *arguments = sys.argv[1:]
    (generate if command == "generate" else disassemble)(Llvm(library), *arguments)
