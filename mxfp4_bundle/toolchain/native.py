"""Builds the package's own C++ into shared libraries for this machine."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mxfp4_bundle.base import progress
from mxfp4_bundle.base.cache import cached, tree_digest
from mxfp4_bundle.toolchain.compiler import Compiler, find_compiler, run_tool

HEADER_SUFFIXES = (".h", ".hpp", ".inc", ".def")
_X86_64_V3 = {"avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}


def build_library(
    name: str, sources: list[Path], flags: list[str], compiler: Compiler | None = None
) -> Path:
    """Compile C++20 sources in parallel, each cached on its own, and link lib<name>.so."""
    compiler = compiler or find_compiler()
    sources = [source.absolute() for source in sources]
    root = Path(os.path.commonpath([source.parent for source in sources]))
    link_flags = [flag for flag in flags if flag.startswith(("-Wl,", "-l", "-L"))]
    # A program's own destructors may still use the GPU, after ours would have run.
    flags = ["-fno-c++-static-destructors", *(flag for flag in flags if flag not in link_flags)]
    shared_key = [compiler.identity, flags, tree_digest(root, HEADER_SUFFIXES)]
    keys = {path: [*shared_key, path.relative_to(root), path.read_bytes()] for path in sources}
    command = [*compiler.clang, *compiler.system_flags, "-xc++", "-std=c++20", "-fPIC", "-O2"]

    def compile_one(source: Path) -> Path:
        def build(folder: Path) -> None:
            progress.tell(f"compiling the tool's own {source.name}, which is done only once")
            run_tool([*command, *flags, "-w", "-c", source, "-o", folder / "unit.o"])

        return cached("object", keys[source], build) / "unit.o"

    def link(folder: Path) -> None:
        largest_first = sorted(sources, key=lambda path: -path.stat().st_size)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = sorted(pool.map(compile_one, largest_first))
        compiler.link_shared([*objects, *link_flags], folder / f"lib{name}.so")

    scripts = [file.read_bytes() for file in sorted(root.glob("*.map"))]
    key = [name, link_flags, *scripts, *(part for key in keys.values() for part in key)]
    return cached("library", key, link) / f"lib{name}.so"


def vector_flags(cpuinfo: Path = Path("/proc/cpuinfo")) -> list[str]:
    """AVX2 where the CPU has it, and never more, so that users run the code that was tested.

    With -march=native on AVX-512, clang 20.1 miscompiles the loop that spreads a mask over lanes.
    """
    return ["-march=x86-64-v3"] if _X86_64_V3.issubset(cpuinfo.read_text().split()) else []
