"""Reads a gfx950 code object's image, symbols and kernel metadata, and opens offload bundles."""

import io
import struct
from dataclasses import dataclass
from typing import Any

from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.codeobject.demangle import display_name

ELF_MAGIC = b"\x7fELF"
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
MAX_IMAGE_BYTES = 1 << 30

_PT_LOAD = 1
_SHF_EXECINSTR = 4
_EM_AMDGPU = 224
_MACH_GFX950 = 0x4F
_NT_AMDGPU_METADATA = 32
_R_ABS64, _R_RELATIVE64 = 3, 13


class BinaryError(BundleError):
    """The bytes are not a code object that a GPU could load."""


class WrongArchitectureError(BinaryError):
    """The binary holds no gfx950 code."""


@dataclass(frozen=True)
class Argument:
    offset: int
    size: int
    kind: str  # the metadata's value_kind: by_value, global_buffer, hidden_block_count_x...


@dataclass(frozen=True)
class Kernel:
    name: str
    display_name: str
    descriptor_address: int
    arguments: list[Argument]
    kernarg_bytes: int
    lds_bytes: int
    scratch_bytes: int
    vgprs: int  # as in the metadata, which counts the AGPRs in
    sgprs: int
    spills: int  # words of a lane that have no register, whatever put them in scratch
    max_threads: int

    @property
    def explicit_arguments(self) -> list[Argument]:
        return [argument for argument in self.arguments if not argument.kind.startswith("hidden")]


@dataclass(frozen=True)
class Contents:
    image: bytes
    relocations: list[tuple[int, int]]
    symbols: dict[str, tuple[int, int]]
    kernels: dict[str, Kernel]


def unbundle(data: bytes) -> bytes:
    """The gfx950 ELF file that `data` is or holds."""
    if data.startswith(COMPRESSED_MAGIC):
        raise UnjudgedError("compressed offload bundles are not supported")
    if data.startswith(BUNDLE_MAGIC):
        entries = bundle_entries(data)
        ours = [span for target, span in entries.items() if ARCH in target]
        if not ours:
            raise WrongArchitectureError(f"no {ARCH} code: the bundle holds {', '.join(entries)}")
        data = data[ours[0]]
    if len(data) < 64 or data[:4] != ELF_MAGIC or data[18] != _EM_AMDGPU:
        raise BinaryError("not an AMD GPU code object")
    if data[48] != _MACH_GFX950:
        raise WrongArchitectureError(f"no {ARCH} code: the code object is for another GPU")
    return data


def bundle_entries(data: Any) -> dict[str, slice]:
    """Where each target's code lies in an offload bundle. Reads the header alone."""
    entries = {}
    at = len(BUNDLE_MAGIC) + 8
    try:
        for _ in range(struct.unpack("<Q", data[at - 8 : at])[0]):
            offset, size, name_size = struct.unpack("<QQQ", data[at : at + 24])
            name = data[at + 24 : at + 24 + name_size].decode(errors="replace")
            entries[name] = slice(offset, offset + size)
            at += 24 + name_size
    except struct.error:
        raise BinaryError("the offload bundle is cut short") from None
    return entries


def binary_size(data: Any) -> int:
    """The length of the code object or bundle that `data` starts with, from its headers."""
    magic = data[0:4]
    if magic == BUNDLE_MAGIC[:4] and data[0 : len(BUNDLE_MAGIC)] == BUNDLE_MAGIC:
        return max((span.stop for span in bundle_entries(data).values()), default=0)
    if magic != ELF_MAGIC:
        return len(magic)
    # Linkers put the table of sections last.
    table, entry_size, count = struct.unpack("<Q10xHH", data[40:62])
    return table + entry_size * count


def read_contents(data: bytes) -> Contents:
    # Imported here: a code object that comes from the cache needs neither library.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        elf = ELFFile(io.BytesIO(data))
        symbols = _symbols(elf)
        kernels = [_kernel(fields, symbols) for fields in _metadata(elf).get("amdhsa.kernels", [])]
        by_name = {kernel.name: kernel for kernel in kernels}
        return Contents(_image(elf), _relocations(elf), symbols, by_name)
    except (ELFError, KeyError, ValueError) as error:
        raise BinaryError(f"damaged code object: {error!r}") from None


def file_offset(data: bytes, address: int) -> int:
    """Where in the ELF file an address of the image comes from."""
    (table,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    segments = struct.iter_unpack("<I4xQQ8xQ16x", data[table : table + 56 * count])
    return next(
        offset + address - start
        for kind, offset, start, size in segments
        if kind == _PT_LOAD and start <= address < start + size
    )


def code_sections(data: bytes) -> list[tuple[int, int, int]]:
    """The offset, address and size of each section that holds instructions."""
    (table,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    sections = struct.iter_unpack("<8x4Q24x", data[table : table + 64 * count])
    return [(offset, at, size) for flags, at, offset, size in sections if flags & _SHF_EXECINSTR]


def _image(elf: Any) -> bytes:
    segments = list(elf.iter_segments("PT_LOAD"))
    if not segments:
        raise BinaryError("the code object is not linked")
    size = max(segment["p_vaddr"] + segment["p_memsz"] for segment in segments)
    if size > MAX_IMAGE_BYTES:
        raise UnjudgedError(f"the code object takes {size} bytes; the limit is {MAX_IMAGE_BYTES}")
    image = bytearray(size)
    for segment in segments:
        content = segment.data()
        image[segment["p_vaddr"] : segment["p_vaddr"] + len(content)] = content
    return bytes(image)


def _symbols(elf: Any) -> dict[str, tuple[int, int]]:
    return {
        symbol.name: (symbol["st_value"], symbol["st_size"])
        for kind in ("SHT_DYNSYM", "SHT_SYMTAB")
        for table in elf.iter_sections(kind)
        for symbol in table.iter_symbols()
        if symbol.name and isinstance(symbol["st_shndx"], int)
    }


def _relocations(elf: Any) -> list[tuple[int, int]]:
    found = []
    for table in elf.iter_sections("SHT_RELA"):
        if not table["sh_flags"] & 2:  # not SHF_ALLOC: the loader never sees it
            continue
        for relocation in table.iter_relocations():
            kind, address = relocation["r_info_type"], relocation["r_addend"]
            if kind == _R_ABS64:
                symbol = elf.get_section(table["sh_link"]).get_symbol(relocation["r_info_sym"])
                if symbol["st_shndx"] == "SHN_UNDEF":
                    if symbol["st_info"]["bind"] == "STB_WEAK":
                        continue
                    raise BinaryError(f"undefined symbol in device code: {symbol.name}")
                address += symbol["st_value"]
            elif kind != _R_RELATIVE64:
                raise UnjudgedError(f"dynamic relocations of type {kind} are not supported")
            found.append((relocation["r_offset"], address))
    return found


def _metadata(elf: Any) -> dict[str, Any]:
    import msgpack

    for segment in elf.iter_segments("PT_NOTE"):
        for note in segment.iter_notes():
            if note["n_name"] == "AMDGPU" and note["n_type"] == _NT_AMDGPU_METADATA:
                return msgpack.unpackb(note["n_descdata"])
    return {}


def _kernel(fields: dict[str, Any], symbols: dict[str, tuple[int, int]]) -> Kernel:
    name = fields[".symbol"].removesuffix(".kd")
    return Kernel(
        name=name,
        display_name=display_name(name),
        descriptor_address=symbols[fields[".symbol"]][0],
        arguments=[
            Argument(argument[".offset"], argument[".size"], argument[".value_kind"])
            for argument in fields.get(".args", [])
        ],
        kernarg_bytes=fields[".kernarg_segment_size"],
        lds_bytes=fields[".group_segment_fixed_size"],
        scratch_bytes=fields[".private_segment_fixed_size"],
        vgprs=fields[".vgpr_count"],
        sgprs=fields[".sgpr_count"],
        spills=max(fields.get(".vgpr_spill_count", 0), fields[".private_segment_fixed_size"] // 4)
        + fields.get(".sgpr_spill_count", 0),
        max_threads=fields[".max_flat_workgroup_size"],
    )
