"""Range checks, freed memory, loads to LDS, transposed LDS reads, and every atomic."""

import struct

import numpy as np
import pytest
from emulator import formats
from emulator.rig import LANES, assembly_kernels, random_words, run_snippet

from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.toolchain.device import compile_device

MEMORY = random_words(2, 1024)
WAIT = "; s_waitcnt vmcnt(0) lgkmcnt(0);"
# Moves the first 1 KiB of the array to LDS and back; v16 is 16 bytes a lane.
LANE_OFFSET = (
    "v_mbcnt_lo_u32_b32 v16, -1, 0; v_mbcnt_hi_u32_b32 v16, -1, v16; v_lshlrev_b32 v16, 4, v16;"
)
FILL_LDS = LANE_OFFSET + "s_mov_b32 m0, 0; s_nop 0; global_load_lds_dwordx4 v16, s[20:21]" + WAIT
SAVE_LDS = (
    WAIT
    + "ds_read2_b32 v[14:15], v16 offset1:1"
    + WAIT
    + "global_store_dwordx2 v16, v[14:15], s[20:21];"
    " ds_read_b64 v[14:15], v16 offset:8"
    + WAIT
    + "global_store_dwordx2 v16, v[14:15], s[20:21] offset:8"
)


def buffer(records, stride=0):
    return (
        f"s_mov_b32 s22, {records}; s_mov_b32 s23, 0x20000; s_mov_b32 s24, 32;"
        f" s_mov_b32 s26, s21; s_or_b32 s21, s21, {stride << 16};"
    )


RAW_LOAD = buffer(600) + "buffer_load_dwordx4 v[10:13], v10, s[20:23], s24 offen offset:16"
RAW_STORE = buffer(600) + "buffer_store_dwordx3 v[10:12], v13, s[20:23], s24 offen"
RAW_ATOMIC = buffer(600) + "buffer_atomic_add v11, v10, s[20:23], 0 offen"
INDEXED_LOAD = buffer(40, 12) + "buffer_load_dword v13, v10, s[20:23], 0 idxen offset:4"
UNBOUNDED_LOAD = buffer(0x7FFFFFFE) + "buffer_load_dwordx4 v[10:13], v10, s[20:23], 0 offen"
IDLE_LOAD_TO_LDS = "s_mov_b32 m0, 0x7fffffff; s_nop 0; global_load_lds_dword v10, s[20:21]"
TO_LDS = {
    (family, size): FILL_LDS
    + buffer(600)
    + "s_mov_b32 m0, 0; s_nop 0;"
    + (
        f"buffer_load_{size} v10, s[20:23], s24 offen offset:16 lds"
        if family == "buffer"
        else f"global_load_lds_{size} v10, s[20:21] offset:16"
    )
    + SAVE_LDS
    for family in ("buffer", "global")
    for size in ("ushort", "dword", "dwordx3", "dwordx4")
}
TRANSPOSED = {
    "fp4": FILL_LDS + "ds_read_b64_tr_b4 v[12:13], v10",
    "fp8": FILL_LDS + "ds_read_b64_tr_b8 v[12:13], v10",
    "f16": FILL_LDS + "ds_read_b64_tr_b16 v[12:13], v10",
}


def add_pairs(name):
    def combine(old, x, _):
        values = (formats.decode(name, formats.unpack(name, w[:, None], 2)) for w in (old, x))
        return formats.pack(name, formats.encode(name, sum(values)))[:, 0]

    return combine


# The global name, the LDS name, the types, and the new value from (old, data, second).
OPERATIONS = [
    ("swap", "wrxchg_rtn_b", "u4 u8", lambda old, x, _: x),
    ("cmpswap", "cmpst_rtn_b", "u4 u8", lambda old, x, wanted: np.where(old == wanted, x, old)),
    ("add", "add_rtn_u", "u4 u8", lambda old, x, _: old + x),
    ("sub", "sub_rtn_u", "u4 u8", lambda old, x, _: old - x),
    (None, "rsub_rtn_u", "u4 u8", lambda old, x, _: x - old),
    ("smin", "min_rtn_i", "i4 i8", lambda old, x, _: np.minimum(old, x)),
    ("smax", "max_rtn_i", "i4 i8", lambda old, x, _: np.maximum(old, x)),
    ("umin", "min_rtn_u", "u4 u8", lambda old, x, _: np.minimum(old, x)),
    ("umax", "max_rtn_u", "u4 u8", lambda old, x, _: np.maximum(old, x)),
    ("and", "and_rtn_b", "u4 u8", lambda old, x, _: old & x),
    ("or", "or_rtn_b", "u4 u8", lambda old, x, _: old | x),
    ("xor", "xor_rtn_b", "u4 u8", lambda old, x, _: old ^ x),
    ("inc", "inc_rtn_u", "u4 u8", lambda old, x, _: np.where(old >= x, 0, old + 1)),
    ("dec", "dec_rtn_u", "u4 u8", lambda old, x, _: np.where((old == 0) | (old > x), x, old - 1)),
    ("add_f32", "add_rtn_f", "f4", lambda old, x, _: old + x),
    ("add_f64", "add_rtn_f", "f8", lambda old, x, _: old + x),
    (None, "min_rtn_f", "f4", lambda old, x, _: np.minimum(old, x)),
    (None, "max_rtn_f", "f4", lambda old, x, _: np.maximum(old, x)),
    ("min_f64", "min_rtn_f", "f8", lambda old, x, _: np.minimum(old, x)),
    ("max_f64", "max_rtn_f", "f8", lambda old, x, _: np.maximum(old, x)),
    ("pk_add_f16", "pk_add_rtn_f16", "u4", add_pairs("f16")),
    ("pk_add_bf16", "pk_add_rtn_bf16", "u4", add_pairs("bf16")),
]


def atomic_snippets(name, lds_name, kind):
    """The data starts at v10 and the second operand follows it. The old value returns to v10."""
    is_wide = kind[1] == "8"
    data, second, both = (
        ("v[10:11]", "v[12:13]", "v[10:13]") if is_wide else ("v10", "v11", "v[10:11]")
    )
    lds_name += "" if lds_name.endswith("16") else "64" if is_wide else "32"
    lds_data = f"{second}, {data}" if name == "cmpswap" else data
    yield f"{FILL_LDS} ds_{lds_name} {data}, v16, {lds_data}{SAVE_LDS}"
    if name:
        given = both if name == "cmpswap" else data
        name += "_x2" if is_wide and kind[0] != "f" else ""
        yield f"{LANE_OFFSET} global_atomic_{name} {data}, v16, {given}, s[20:21] sc0"
        yield (
            LANE_OFFSET + buffer(1024) + f"buffer_atomic_{name} {given}, v16, s[20:23], 0 offen sc0"
        )
        yield (
            f"{LANE_OFFSET} v_mov_b32 v17, 0; v_lshl_add_u64 v[16:17], v[16:17], 0, s[20:21];"
            f" flat_atomic_{name} {data}, v[16:17], {given} sc0"
        )


ATOMICS = {
    text: (kind, combine)
    for name, lds_name, kinds, combine in OPERATIONS
    for kind in kinds.split()
    for text in atomic_snippets(name, lds_name, kind)
}
SNIPPETS = (
    RAW_LOAD,
    RAW_STORE,
    RAW_ATOMIC,
    INDEXED_LOAD,
    UNBOUNDED_LOAD,
    IDLE_LOAD_TO_LDS,
    *TO_LDS.values(),
    *TRANSPOSED.values(),
    *ATOMICS,
)


def run(text, words, memory=MEMORY):
    memory = memory.copy()
    findings, registers = run_snippet(SNIPPETS, text, words, memory)
    assert findings == []
    return registers, memory


def test_a_buffer_load_is_checked_dword_by_dword_with_its_scalar_offset():
    offsets = 12 * LANES
    offsets[5], offsets[6] = 2**32 - 16, 2**31  # the immediate wraps the first round to 0
    registers, _ = run(RAW_LOAD, [offsets] * 4)
    places = ((offsets + 16) % 2**32 + 32) // 4 + np.arange(4)[:, None]
    np.testing.assert_array_equal(registers, np.where(places < 150, MEMORY[places % 1024], 0))


def test_a_buffer_store_drops_what_is_out_of_range():
    data = random_words(3, 3, 64)
    _, memory = run(RAW_STORE, [*data, 12 * LANES])
    expected = MEMORY.copy()
    expected[8:150] = data.T.ravel()[:142]
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize(
    ("offset", "severities"), [(2, ["error"]), (2**32 - 1, ["warning"]), (2**31, [])]
)
def test_an_atomic_must_be_aligned_even_where_it_is_masked(offset, severities):
    offsets = 4 * LANES
    offsets[7] = offset
    findings, _ = run_snippet(SNIPPETS, RAW_ATOMIC, [offsets] * 4, MEMORY.copy())
    assert [finding.severity for finding in findings] == severities
    assert all("past a multiple of 4" in finding.message for finding in findings)


def test_a_load_that_straddles_the_end_keeps_the_bytes_inside():
    memory = np.arange(1, 7, dtype=np.uint8)
    findings, registers = run_snippet(SNIPPETS, UNBOUNDED_LOAD, np.zeros((4, 64)), memory)
    assert (findings[0].kind, findings[0].severity) == ("out-of-bounds", "warning")
    assert registers[:, 0].tolist() == [0x04030201, 0xFFFF0605, 0xFFFFFFFF, 0xFFFFFFFF]


def test_a_load_to_no_lds_at_all_is_idle():
    run(IDLE_LOAD_TO_LDS, np.zeros((4, 64)))


@pytest.mark.parametrize(("offset", "count"), [(2**31 + 64, 1), (2**31, 0), (2**31 + 8192, 0)])
def test_an_offset_past_2_gib_that_is_no_mask_is_told(offset, count):
    device, code = Device(), assembly_kernels(SNIPPETS)
    words = device.upload(np.full(256, offset, np.uint32).tobytes(), "words")
    large = device.allocate(2**31 + 4096, "large", defined=True)
    kernel = code.kernels[f"snippet{SNIPPETS.index(UNBOUNDED_LOAD)}"]
    arguments = struct.pack("<2Q", words.address, large.address)
    findings = device.run(Launch(code, kernel, (1, 1, 1), (64, 1, 1), 0, arguments)).findings
    assert [(f.severity, "2 GiB" in f.message) for f in findings] == [("warning", True)] * count


def test_a_use_after_free_says_so():
    source = '#include <hip/hip_runtime.h>\nextern "C" __global__ void store(int* p) { *p = 1; }'
    code, device = compile_device(source, []), Device()
    words = device.allocate(4, "words")
    device.free(words)
    arguments = struct.pack("<Q", words.address)
    run = device.run(Launch(code, code.kernels["store"], (1, 1, 1), (1, 1, 1), 0, arguments))
    [finding] = run.findings
    assert finding.is_error and "words, which has been freed" in finding.message


def test_an_indexed_buffer_checks_the_index():
    registers, _ = run(INDEXED_LOAD, [LANES] * 4)
    np.testing.assert_array_equal(registers[3], MEMORY[3 * LANES + 1] * (LANES < 40))


@pytest.mark.parametrize(("family", "size"), TO_LDS)
def test_a_load_to_lds_places_lanes_in_order(family, size):
    offsets = 16 * (63 - LANES)
    _, memory = run(TO_LDS[family, size], [offsets] * 4)
    words = int(size[-1]) if "x" in size else 1
    places = (offsets + 16 + 32 * (family == "buffer"))[:, None] // 4 + np.arange(words)
    loaded = MEMORY[places] * ((places < 150) | (family == "global"))
    expected = MEMORY.copy()
    targets = 4 + LANES[:, None] * (4 if words > 1 else 1) + np.arange(words)
    expected[targets] = loaded & 0xFFFF if size == "ushort" else loaded
    np.testing.assert_array_equal(memory[:256], expected[:256])


@pytest.mark.parametrize("name", TRANSPOSED)
def test_a_transposed_read_gives_each_lane_a_column(name):
    """Sixteen lanes cover a tile 16 elements wide, row by row."""
    height = 64 // formats.width(name)
    lanes_in_row = 16 // height
    rows, pieces = np.divmod(LANES, lanes_in_row)
    pitch = 16 if name == "fp4" else 32
    registers, _ = run(TRANSPOSED[name], [pitch * rows + 8 * pieces] * 4)
    tiles = formats.unpack(name, MEMORY.reshape(-1, pitch // 4)[: 4 * height], 16)
    columns = tiles.reshape(4, height, 16).transpose(0, 2, 1).reshape(64, height)
    np.testing.assert_array_equal(formats.unpack(name, registers[2:].T, height), columns)


@pytest.mark.parametrize(
    "text", ATOMICS, ids=lambda text: next(w for w in text.split() if "atomic" in w or "rtn" in w)
)
def test_atomic(text):
    kind, combine = ATOMICS[text]
    rng = np.random.default_rng(4)
    old, operands = rng.integers(-2, 3, (2, 64, 16 // int(kind[1]))).astype(kind)
    if "pk_add" in text:
        old, operands = random_words(5, 2, 64, 4) & 0x81FF81FF | 0x40004000
    registers, memory = run(text, operands.view(np.uint32).T, old)
    np.testing.assert_array_equal(registers.T.view(kind)[:, 0], old[:, 0])
    np.testing.assert_array_equal(memory[:, 0], combine(old[:, 0], *operands.T[:2]))
    np.testing.assert_array_equal(memory[:, 1:], old[:, 1:])
