"""Triton's code for gfx950. Its layouts were written against hardware, so they check ours."""

import struct

import numpy as np
import pytest
from emulator import formats
from emulator.rig import launch

from mxfp4_bundle.toolchain.binaries import load_binary

triton = pytest.importorskip("triton")
tl = triton.language
SIZE = 128


@triton.jit
def tile(pointer, rows: tl.constexpr, columns: tl.constexpr):
    return pointer + tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@triton.jit
def product(a, b, out):
    tl.store(tile(out, 128, 128), tl.dot(tl.load(tile(a, 128, 128)), tl.load(tile(b, 128, 128))))


@triton.jit
def scaled_product(a, b, a_scales, b_scales, out, a_format: tl.constexpr, a_bytes: tl.constexpr):
    result = tl.dot_scaled(
        tl.load(tile(a, 128, a_bytes)),
        tl.load(tile(a_scales, 128, 4)),
        a_format,
        tl.load(tile(b, 128, 64)),
        tl.load(tile(b_scales, 128, 4)),
        "e2m1",
        rhs_k_pack=False,
    )
    tl.store(tile(out, 128, 128), result)


@triton.jit
def reductions(a, out):
    x = tl.load(tile(a, 16, 128))
    tl.store(tile(out, 16, 128), tl.cumsum(x, 1) + tl.max(x, 0)[None, :] * tl.argmin(x, 1)[:, None])
    tl.store(tile(out + 2048, 16, 128), tl.sort(x))
    tl.store(tile(out + 4096, 16, 128), x.to(tl.float8e4nv).to(tl.bfloat16).to(tl.float32))


def run(function, types, arrays, **constants):
    """Returns the mnemonics of the code that ran."""
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(len(types))}
    source = triton.compiler.ASTSource(function, signature, constants, aligned)
    compiled = triton.compile(source, triton.backends.compiler.GPUTarget("hip", "gfx950", 64))
    code = load_binary(compiled.asm["hsaco"], compiled.asm["amdgcn"])
    geometry = {
        "block": (64 * compiled.metadata.num_warps, 1, 1),
        "shared": compiled.metadata.shared,
    }
    findings = launch(code, compiled.name, *arrays, struct.pack("<2Q", 0, 0), **geometry)
    # LLVM looks back 19 wait states, and the longest MFMA needs 20.
    assert all("needs 20 wait states" in finding.message for finding in findings), findings
    return {instruction.text.split()[0] for instruction in code.listing}


def random_matrices(*names):
    rng = np.random.default_rng(17)
    codes = [formats.encode(name, rng.integers(-12, 13, (SIZE, SIZE)) / 2) for name in names]
    return map(formats.pack, names, codes), list(map(formats.decode, names, codes))


@pytest.mark.parametrize(("name", "pointer"), [("bf16", "*bf16"), ("fp8", "*fp8e4nv")])
def test_a_product_through_transposed_reads(name, pointer):
    words, (a, b) = random_matrices(name, name)
    out = np.zeros((SIZE, SIZE), np.float32)
    mnemonics = run(product, [pointer, pointer, "*fp32"], [*words, out])
    assert f"ds_read_b64_tr_b{formats.width(name)}" in mnemonics
    np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize(("name", "a_format"), [("fp4", "e2m1"), ("fp8", "e4m3")])
def test_a_scaled_product(name, a_format):
    words, (a, b) = random_matrices(name, "fp4")
    scales = np.random.default_rng(18).integers(125, 129, (2, SIZE, 4), np.uint8)
    out = np.zeros((SIZE, SIZE), np.float32)
    constants = {"a_format": a_format, "a_bytes": 16 * formats.width(name)}
    mnemonics = run(scaled_product, ["*u8"] * 4 + ["*fp32"], [*words, *scales, out], **constants)
    assert "ds_read_b64_tr_b4" in mnemonics
    a_factors, b_factors = (2.0 ** (scales - 127.0)).repeat(32, 2)
    np.testing.assert_array_equal(out, (a * a_factors) @ (b * b_factors.T))


def test_reductions_and_casts():
    x = np.random.default_rng(19).integers(-400, 400, (16, 128)).astype(np.float32)
    out = np.zeros((3, 16, 128), np.float32)
    run(reductions, ["*fp32"] * 2, [x, out])
    np.testing.assert_array_equal(out[0], x.cumsum(1) + np.outer(x.argmin(1), x.max(0)))
    np.testing.assert_array_equal(out[1], np.sort(x))
    np.testing.assert_array_equal(out[2], formats.decode("fp8", formats.encode("fp8", x)))
