"""A linked gfx950 program: its memory image, kernels and instructions."""

import functools
import pickle
import re
from dataclasses import dataclass, field
from pathlib import Path

from mxfp4_bundle.base.cache import cached, digest, entry
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.codeobject.elf import (
    Argument,
    Contents,
    Kernel,
    file_offset,
    read_contents,
    unbundle,
)
from mxfp4_bundle.codeobject.listing import Instruction, from_disassembly, from_print
from mxfp4_bundle.codeobject.source_map import Frame, SourceMap, SourceNames
from mxfp4_bundle.toolchain import scale_selectors
from mxfp4_bundle.toolchain.compiler import (
    ARCH,
    OLDEST_LLVM,
    CompileError,
    find_compiler,
    find_objdump,
    run_tool,
)

__all__ = ["Argument", "CodeObject", "Frame", "Instruction", "Kernel"]

_BINARY, _ASSEMBLY, _PARSED = "code.hsaco", "code.s", "parsed.pickle"


@dataclass(eq=False, repr=False)
class CodeObject:
    """Addresses count from the start of `image`. Each object is one loaded module."""

    path: Path
    assembly: Path
    image: bytes
    relocations: list[tuple[int, int]]  # store base + address, as 64 bits, at each offset
    symbols: dict[str, tuple[int, int]]  # address and size
    kernels: dict[str, Kernel]
    listing: list[Instruction]
    source_names: SourceNames | None = field(default=None)

    @classmethod
    def from_assembly(cls, text: str, binary: bytes | None = None) -> "CodeObject":
        """Assemble and link `text`. Given the `binary` made from it, only list its instructions."""

        def build(folder: Path) -> None:
            if binary is None:
                assemble(text, folder)
            else:
                _list_foreign(text, unbundle(binary), folder)

        key = [reader_version(), find_compiler().identity, text, binary or b""]
        return cls.from_folder(cached("assembly", key, build))

    @classmethod
    def from_binary(cls, source: Path | str | bytes) -> "CodeObject":
        """Read a code object or an offload bundle."""
        binary = unbundle(source if isinstance(source, bytes) else Path(source).read_bytes())
        known = entry("built", [reader_version(), binary]) / "folder"
        if known.is_symlink() and known.is_dir():
            return cls.from_folder(known.resolve())
        key = [reader_version(), binary]
        return cls.from_folder(cached("binary", key, lambda folder: _disassemble(binary, folder)))

    @classmethod
    def from_folder(cls, folder: Path) -> "CodeObject":
        """Load a cache folder that `assemble` filled."""
        contents, listing = pickle.loads((folder / _PARSED).read_bytes())
        return cls(folder / _BINARY, folder / _ASSEMBLY, **vars(contents), listing=listing)

    def frames(self, address: int) -> list[Frame]:
        """The user's source lines behind an instruction, innermost first; [] if unknown."""
        frames = self._source_map.frames(address)
        return list(map(self.source_names, frames)) if self.source_names else frames

    @functools.cached_property
    def _source_map(self) -> SourceMap:
        return SourceMap(self.path)


@functools.cache
def reader_version() -> str:
    """Changes with the code that wrote the cached, parsed form."""
    modules = ("code_object.py", "demangle.py", "elf.py", "listing.py")
    return digest(Path(__file__).with_name(name).read_bytes() for name in modules)


def assemble(text: str, folder: Path) -> None:
    """Fill a draft cache folder with the code object for `text`."""
    (folder / _ASSEMBLY).write_text(text, encoding="utf-8")
    run_tool([*find_compiler().assembler, "-filetype", "obj", _ASSEMBLY, "-o", "code.o"], folder)
    run_tool([*find_compiler().lld, "-shared", "--no-undefined", "code.o", "-o", _BINARY], folder)
    (folder / "code.o").unlink()
    binary = (folder / _BINARY).read_bytes()
    printed, contents = _print(folder, _ASSEMBLY), read_contents(binary)
    listing = from_print(printed, contents)
    repaired = _repair_selectors(binary, listing)
    if repaired != binary and scale_selectors.compiler_is_affected():
        binary, contents = repaired, read_contents(repaired)
        listing = from_print(printed, contents)
        (folder / _BINARY).write_bytes(binary)
    _save(folder, contents, listing)
    # Lets from_binary know these bytes again, as after hiprtc or `hipcc --genco`.
    final = Path("../..", folder.parent.name, folder.stem)
    cached("built", [reader_version(), binary], lambda note: (note / "folder").symlink_to(final))


def _repair_selectors(binary: bytes, listing: list[Instruction]) -> bytes:
    repaired = bytearray(binary)
    for address, size, text in listing:
        if text.startswith(scale_selectors.MNEMONIC):
            at = file_offset(binary, address)
            repaired[at : at + size] = scale_selectors.exchanged(binary[at : at + size])
    return bytes(repaired)


def _print(folder: Path, name: str) -> str:
    return run_tool(
        [*find_compiler().assembler, "-filetype", "asm", "-show-encoding", name], folder
    )


def _list_foreign(text: str, binary: bytes, folder: Path) -> None:
    """Another LLVM wrote `text`, so our assembler sees only the lines that place code."""
    unneeded = (
        r"^\s*\.amdhsa_kernel\b.*?\.end_amdhsa_kernel|^\s*\.amdgpu_metadata.*?\.end_amdgpu_metadata"
        r"|^\s*\.(?:loc|file|cfi_\w+|set|amdgcn_target|amdhsa_code_object_version)\s[^\n]*"
        r"|^\s*\.cfi_\w+$"
    )
    code = re.sub(unneeded.replace(r"^\s*", r"^[ \t]*"), "", text, flags=re.M | re.S)
    (folder / "plain.s").write_text(code, encoding="utf-8")
    contents = read_contents(binary)
    try:
        _save(folder, contents, from_print(_print(folder, "plain.s"), contents))
        (folder / _BINARY).write_bytes(binary)
    except (CompileError, UnjudgedError) as error:
        if not find_objdump():
            raise UnjudgedError(
                f"cannot read this assembly without llvm-objdump: {error}"
            ) from None
        _disassemble(binary, folder)
    (folder / "plain.s").unlink()
    (folder / _ASSEMBLY).write_text(text, encoding="utf-8")


def _disassemble(binary: bytes, folder: Path) -> None:
    contents = read_contents(binary)
    objdump = find_objdump()
    if not objdump:
        raise UnjudgedError(
            f"reading a prebuilt code object needs llvm-objdump {OLDEST_LLVM} or newer: "
            "install LLVM, or name one in MXFP4_BUNDLE_OBJDUMP"
        )
    (folder / _BINARY).write_bytes(binary)
    text = run_tool([objdump, "-d", "-z", f"--mcpu={ARCH}", _BINARY], folder)
    (folder / _ASSEMBLY).write_text(text, encoding="utf-8")
    _save(folder, contents, from_disassembly(text))


def _save(folder: Path, contents: Contents, listing: list[Instruction]) -> None:
    (folder / _PARSED).write_bytes(pickle.dumps((contents, listing)))
