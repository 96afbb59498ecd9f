import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.codeobject.elf import BinaryError, WrongArchitectureError
from mxfp4_bundle.codeobject.listing import from_disassembly
from mxfp4_bundle.toolchain import binaries, compiler, device
from mxfp4_bundle.toolchain.binaries import load_binary
from mxfp4_bundle.toolchain.compiler import CompileError, find_objdump
from mxfp4_bundle.toolchain.device import compile_device

SOURCES = Path(__file__).with_name("sources")
PROGRAM, HEADERS, SELECTORS, SHARED_SCALES = (
    (SOURCES / f"{name}.hip").read_text()
    for name in ("program", "headers", "selectors", "shared_scales")
)
needs_objdump = pytest.mark.skipif(not find_objdump(), reason="needs llvm-objdump 20 or newer")


@pytest.fixture(params=["", "zig", "clang-22"], ids=["runner", "zig", "clang-22"])
def each_compiler(request, monkeypatch):
    if request.param == "clang-22" and not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    monkeypatch.setenv("MXFP4_BUNDLE_COMPILER", request.param)


def texts(code):
    return [instruction.text for instruction in code.listing]


def body(code, symbol):
    start, size = code.symbols[symbol]
    return " ".join(text for address, _, text in code.listing if start <= address < start + size)


def line_of(text):
    return PROGRAM[: PROGRAM.index(text)].count("\n") + 1


def bundle(target, binary):
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 4096, len(binary), len(target))
    return (header + target).ljust(4096, b"\0") + binary


def test_kernel_metadata():
    [kernel] = compile_device(PROGRAM, []).kernels.values()
    assert kernel.display_name == "kernel<300, __bf16>"
    assert (kernel.lds_bytes, kernel.max_threads, kernel.spills) == (1200, 128, 0)
    layout = [(item.offset, item.size, item.kind) for item in kernel.arguments]
    assert layout[:3] == [(0, 8, "global_buffer"), (8, 2, "by_value"), (16, 8, "global_buffer")]
    assert (36, 2, "hidden_group_size_x") in layout


def test_the_image_holds_data_bss_and_relocations():
    code = compile_device(PROGRAM, [])
    table, cursor, zeros = (code.symbols[name][0] for name in ("table", "cursor", "zeros"))
    assert struct.unpack_from("<4i", code.image, table) == (1, 2, 3, 4)
    assert code.image[zeros : zeros + 4000] == bytes(4000)
    assert (cursor, table + 4) in code.relocations


def test_the_listing_has_no_gaps_and_no_symbols(each_compiler):
    code = compile_device(PROGRAM, [])
    start, size = code.symbols[next(iter(code.kernels))]
    inside = [item for item in code.listing if start <= item.address < start + size]
    assert sum(item.size for item in inside) == size
    assert {".long 0xbf800003", "s_nop 3"} & set(texts(code))
    assert b"@" in device.compile_to_assembly(PROGRAM, [])
    assert not [text for text in texts(code) if "@" in text]


def test_frames_go_through_inlining_and_skip_system_headers(each_compiler):
    code = compile_device(PROGRAM, [])

    def frames(mnemonic):
        address = next(at for at, _, text in code.listing if text.startswith(mnemonic))
        return [frame[:2] for frame in code.frames(address)]

    inner, outer = ("main.hip", line_of("// inner")), ("main.hip", line_of("// outer"))
    assert frames("global_store") == [inner, outer]
    assert frames("v_max_f32") == [outer]
    assert code.frames(0) == []


def test_line_marks_are_kept():
    source = '#line 40 "kernels/x.hip"\n__global__ void k(int* to) { *to = 1; }'
    code = compile_device(source, [])
    [store] = [at for at, _, text in code.listing if text.startswith("global_store")]
    assert list(map(str, code.frames(store))) == ["kernels/x.hip:40"]


def test_line_tables_leave_the_instructions_alone(monkeypatch):
    with_lines, run = compile_device(PROGRAM, []), device.run_tool
    monkeypatch.setattr(
        device, "run_tool", lambda words, at: run([w for w in words if "-gline" not in str(w)], at)
    )
    without = compile_device(PROGRAM + "// without line tables", [])
    assert not any(without.frames(item.address) for item in without.listing)
    assert texts(without) == texts(with_lines)


def test_scale_selectors_are_those_of_the_source(each_compiler):
    code = compile_device(SELECTORS, [])
    printed, encoded = [], []
    for address, _, text in code.listing:
        if text.startswith("v_mfma_scale"):
            low = re.search(r"op_sel:\[(\d),(\d)", text) or (0, 0, 0)
            high = re.search(r"op_sel_hi:\[(\d),(\d)", text)
            printed.append(tuple(int(low[side]) + 2 * int(high[side]) for side in (1, 2)))
            [bits] = struct.unpack_from("<Q", code.image, address)
            encoded.append(tuple((bits >> 11 + s & 1) + 2 * (bits >> 59 + s & 1) for s in (0, 1)))
    assert printed == encoded == [*(divmod(pair, 4) for pair in range(16)), (0, 1)]


@pytest.mark.parametrize("flags", [[], ["-O1"], ["-mllvm", "-amdgpu-coerce-illegal-types=1"]])
def test_scales_that_all_lanes_share_are_in_vector_registers(each_compiler, flags):
    code = compile_device(SHARED_SCALES, flags)
    mfmas = [item for item in code.listing if item.text.startswith("v_mfma_scale")]
    assert [re.search(r", v\d+, v\d+ (.*) cbsz", item.text)[1] for item in mfmas] == [
        "op_sel:[1,0,0] op_sel_hi:[0,1,0]",
        "op_sel:[0,1,0] op_sel_hi:[0,1,0]",
    ]
    assert [str(*code.frames(item.address)) for item in mfmas] == ["main.hip:7", "main.hip:8"]


def test_our_headers_give_the_hardware_instructions(each_compiler):
    code = compile_device(HEADERS, ["-std=c++20"])
    assert "v_cvt_pk_bf16_f32" in body(code, "narrow")
    assert "atomic_pk_add_bf16" in body(code, "narrow")
    assert body(code, "fp4").count("v_cvt_scalef32_pk_fp4_bf16") == 4
    assert "v_ldexp_f32" in body(code, "maths")
    assert re.search(r"buffer_load_dwordx4 .* lds .*buffer_load_dword .* lds", body(code, "to_lds"))
    assert "s_trap 2" in texts(code)
    assert "hidden_hostcall_buffer" in [item.kind for item in code.kernels["talks"].arguments]


@needs_objdump
@pytest.mark.parametrize("source", [PROGRAM, HEADERS], ids=["program", "headers"])
def test_the_listing_agrees_with_a_disassembler(each_compiler, source):
    code = compile_device(source, [])
    dump = subprocess.check_output([find_objdump(), "-d", "-z", code.path], text=True)
    dumped = {item.address: item.text for item in from_disassembly(dump)}

    def plain(text):
        """A disassembler writes a small literal as if it were an inline constant."""
        return re.sub(r"lit\((\w+)\)", r"\1", text).replace("0xffffffff", "-1").replace("0x0", "0")

    for address, _, text in code.listing:
        if not re.match(r"s_c?branch|\.long", text):
            assert plain(text) == plain(dumped[address])


def test_a_cached_compile_starts_no_process(monkeypatch):
    first = compile_device(PROGRAM, [])
    monkeypatch.setattr(subprocess, "Popen", None)
    assert compile_device(PROGRAM, []).listing == first.listing


@pytest.mark.parametrize(
    ("include", "flag"),
    [
        ('#include "outer.h"', "-I{}"),
        ("#include <outer.h>", "-isystem{}"),
        ("#include <outer.h>", "-idirafter{}"),
        ('#define NAME "outer.h"\n#include NAME', "-I{}"),
        ("#include <outer.h>", "CPATH"),
    ],
)
def test_an_edited_header_is_compiled_again(tmp_path, monkeypatch, include, flag):
    (folder := tmp_path / "a $ #folder").mkdir()
    flags = [flag.format(folder)]
    if flag == "CPATH":
        monkeypatch.setenv(flags.pop(), str(folder))
    source = f"{include}\n__global__ void k(int* to) {{ *to = VALUE; }}"
    (folder / "outer.h").write_text('#include "inner.h"')
    for value in ("0x111", "0x222"):
        (folder / "inner.h").write_text(f"#define VALUE {value}")
        assert value in " ".join(texts(compile_device(source, flags)))


def test_the_runners_llvm_is_the_default_and_needs_no_repairs(monkeypatch):
    monkeypatch.setattr(device, "repairs", None)
    monkeypatch.setattr(binaries, "repairs", None)
    assert "ROCm 7.1.0" in compiler.find_compiler().generator
    assert compile_device(SELECTORS + "// with no repairs", []).kernels


def test_no_system_cpp_library_is_needed(monkeypatch):
    monkeypatch.setattr(compiler, "_find_gcc", lambda: None)
    assert not compiler.find_compiler().has_libstdcxx
    assert "v_ldexp_f32" in body(compile_device(HEADERS, []), "maths")


@pytest.mark.parametrize(
    ("statement", "flags", "error", "message"),
    [
        ("nothing();", [], CompileError, "main.hip:2:.*'nothing'"),
        ('asm volatile("v_nothing");', [], CompileError, "main.hip:2: error: invalid instruction"),
        ("", ["--no-such-flag"], CompileError, "--no-such-flag"),
        ("__builtin_amdgcn_newer();", [], UnjudgedError, "__builtin_amdgcn_newer is not available"),
        ("#include <ck/ck.hpp>", [], UnjudgedError, "ck/ck.hpp is not available"),
        ("#include <mine.hpp>", [], CompileError, "'mine.hpp' file not found"),
        ("", ["-mllvm", "-amdgpu-newer=1"], UnjudgedError, "does not know -mllvm -amdgpu-newer=1"),
    ],
)
def test_whose_fault_a_failure_is(each_compiler, statement, flags, error, message):
    with pytest.raises(error, match=message):
        compile_device(f"__global__ void k() {{\n{statement}\n}}", flags)


@pytest.mark.parametrize("joint", [" ", "="])
def test_a_tuning_option_of_amds_compiler_is_taken_or_left_out(each_compiler, joint):
    flags = f"-mllvm{joint}-amdgpu-coerce-illegal-types=1".split()
    code = compile_device("__global__ void k() {}", flags)
    assert list(code.kernels) == ["_Z1kv"]


def test_a_compiler_that_is_not_there(monkeypatch):
    monkeypatch.setenv("MXFP4_BUNDLE_COMPILER", "clang-none")
    with pytest.raises(UnjudgedError, match="'clang-none', which is not a program"):
        compile_device(PROGRAM, [])


def test_a_binary_is_known_again_after_its_first_build_is_evicted(monkeypatch):
    source = f"__attribute__((global)) void k() {{}}  // {os.urandom(8).hex()}"
    first = compile_device(source, ["-DFIRST"])
    binary = first.path.read_bytes()
    shutil.rmtree(first.path.parent)
    second = compile_device(source, ["-DSECOND"])
    monkeypatch.setattr(binaries, "has_disassembler", lambda: False)
    assert load_binary(binary).path == second.path


def test_our_own_binaries_need_no_disassembler(monkeypatch):
    code = compile_device(PROGRAM, [])
    monkeypatch.setattr(binaries, "has_disassembler", lambda: False)
    bundled = bundle(b"hipv4-amdgcn-amd-amdhsa--gfx950", code.path.read_bytes())
    assert load_binary(bundled).listing == code.listing
    with pytest.raises(UnjudgedError, match="needs a disassembler"):
        load_binary(code.path.read_bytes() + b"never seen")


@needs_objdump
def test_a_foreign_binary_is_disassembled():
    code = compile_device(SELECTORS, [])
    foreign = load_binary(code.path.read_bytes() + b"foreign")
    assert (foreign.listing, foreign.kernels) == (code.listing, code.kernels)


def test_assembly_beside_its_binary_needs_no_disassembler(monkeypatch):
    monkeypatch.setenv("MXFP4_BUNDLE_COMPILER", "zig")
    code, text = compile_device(SELECTORS, []), device.compile_to_assembly(SELECTORS, []).decode()
    monkeypatch.setattr(binaries, "has_disassembler", lambda: False)
    newer = text.replace(".amdhsa_next_free_vgpr", ".amdhsa_newer_directive")
    assert load_binary(code.path.read_bytes() + b"beside", newer).listing == code.listing
    with pytest.raises(UnjudgedError, match="does not hold `s_nop 7`"):
        load_binary(code.path.read_bytes() + b"other", newer.replace("s_endpgm", "s_nop 7"))


def test_binaries_that_no_mi355x_would_load():
    binary = compile_device(PROGRAM, []).path.read_bytes()
    with pytest.raises(WrongArchitectureError, match="gfx942"):
        load_binary(bundle(b"hipv4-amdgcn-amd-amdhsa--gfx942", binary))
    for damaged in (b"text", binary[:200], b"__CLANG_OFFLOAD_BUNDLE__"):
        with pytest.raises(BinaryError):
            load_binary(damaged)


def test_a_gap_in_our_fp8_types_is_unjudged():
    source = "#include <hip/hip_fp8.h>\n__global__ void k(__hip_fp8_e4m3* out) { *out = 0.1; }"
    with pytest.raises(UnjudgedError, match="__hip_fp8_e4m3 is not available"):
        compile_device(source, [])
