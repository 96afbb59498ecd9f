"""Links gfx950 code, and lists a binary's instructions with whatever tool is at hand."""

import functools
import re
import sys
from pathlib import Path

from mxfp4_bundle import codeobject
from mxfp4_bundle.base.cache import cached, digest, entry, tree_digest
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.base.manifest import is_intact
from mxfp4_bundle.codeobject.code_object import BINARY, CodeObject, save
from mxfp4_bundle.codeobject.elf import Contents, code_sections, read_contents, unbundle
from mxfp4_bundle.codeobject.listing import Instruction, from_disassembly, from_print
from mxfp4_bundle.toolchain import repairs
from mxfp4_bundle.toolchain.compiler import (
    INSTALL_RUNNERS_LLVM,
    OLDEST_LLVM,
    CompileError,
    find_compiler,
    find_objdump,
    find_runners_llvm,
    run_tool,
)

NO_DISASSEMBLER = f"{INSTALL_RUNNERS_LLVM}, or install llvm-objdump {OLDEST_LLVM} or newer"
# Another LLVM wrote the text, so our assembler is shown only the lines that place code.
_NOT_CODE = re.compile(
    r"^[ \t]*\.amdhsa_kernel\b.*?\.end_amdhsa_kernel"
    r"|^[ \t]*\.amdgpu_metadata.*?\.end_amdgpu_metadata"
    r"|^[ \t]*\.(?:loc|file|cfi_\w+|set|amdgcn_target|amdhsa_code_object_version)\s[^\n]*"
    r"|^[ \t]*\.cfi_\w+$",
    re.M | re.S,
)


@functools.cache
def own_version() -> str:
    """Changes with the code that builds and reads code objects."""
    folders = Path(__file__).parent, Path(codeobject.__file__).parent
    return digest(tree_digest(folder, (".py", ".c")) for folder in folders)


def load_binary(source: Path | str | bytes, assembly: str | None = None) -> CodeObject:
    """Read a code object or an offload bundle. With its `assembly`, no disassembler is needed."""
    binary = unbundle(source if isinstance(source, bytes) else Path(source).read_bytes())
    ours = (entry("built", [own_version(), binary]) / "folder").resolve()
    if is_intact(ours) and (ours / BINARY).read_bytes() == binary:
        return CodeObject.from_folder(ours)

    def build(folder: Path) -> None:
        contents = read_contents(binary)
        listing = _foreign_listing(binary, contents, assembly, folder)
        save(folder, binary, contents, listing)

    return CodeObject.from_folder(cached("binary", [own_version(), binary], build))


def runners_llvm(*arguments: str) -> list[str]:
    """The command for runners_llvm.py."""
    program = str(Path(__file__).with_name("runners_llvm.py"))
    return [sys.executable, "-I", "-S", program, str(find_runners_llvm()), *arguments]


def has_disassembler() -> bool:
    return bool(find_runners_llvm() or find_objdump())


def link_object(folder: Path) -> None:
    """Fill a draft cache folder with the code object for its code.o."""
    binary = _link(folder)
    _keep(folder, binary, _disassemble(binary, folder))


def assemble(text: str, folder: Path) -> None:
    """Fill a draft cache folder with the code object for `text`."""
    (folder / "code.s").write_text(text, encoding="utf-8")
    run_tool([*find_compiler().assembler, "-filetype", "obj", "code.s", "-o", "code.o"], folder)
    binary, printed = _link(folder), _print(text, folder)
    binary = repairs.repaired_binary(binary, from_print(printed, read_contents(binary)))
    _keep(folder, binary, from_print(printed, read_contents(binary)))


def _link(folder: Path) -> bytes:
    run_tool([*find_compiler().lld, "-shared", "--no-undefined", "code.o", "-o", BINARY], folder)
    (folder / "code.o").unlink()
    return (folder / BINARY).read_bytes()


def _keep(folder: Path, binary: bytes, listing: list[Instruction]) -> None:
    save(folder, binary, read_contents(binary), listing)
    # Lets load_binary know these bytes again, as after hiprtc or `hipcc --genco`.
    final = Path("../..", folder.parent.name, folder.stem)
    note = cached("built", [own_version(), binary], lambda note: None)
    # The newest build takes the link over, since an earlier one of these bytes may be gone.
    (link := note / folder.name).unlink(missing_ok=True)
    link.symlink_to(final)
    link.replace(note / "folder")


def _print(text: str, folder: Path) -> str:
    (folder / "code.s").write_text(text, encoding="utf-8")
    command = [*find_compiler().assembler, "-filetype", "asm", "-show-encoding", "code.s"]
    try:
        return run_tool(command, folder)
    finally:
        (folder / "code.s").unlink()


def _foreign_listing(
    binary: bytes, contents: Contents, assembly: str | None, folder: Path
) -> list[Instruction]:
    if has_disassembler():
        return _disassemble(binary, folder)
    cause = ""
    if assembly:
        try:
            return from_print(_print(_NOT_CODE.sub("", assembly), folder), contents)
        except (CompileError, UnjudgedError) as error:
            cause = f"\n{error}"
    raise UnjudgedError(f"reading this code object needs a disassembler: {NO_DISASSEMBLER}{cause}")


def _disassemble(binary: bytes, folder: Path) -> list[Instruction]:
    (folder / BINARY).write_bytes(binary)
    if find_runners_llvm():
        sections = (",".join(map(str, section)) for section in code_sections(binary))
        return from_disassembly(run_tool(runners_llvm("disassemble", BINARY, *sections), folder))
    command = [str(find_objdump()), "-d", "-z", f"--mcpu={ARCH}", BINARY]
    return from_disassembly(run_tool(command, folder))
