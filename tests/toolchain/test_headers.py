"""What our own headers compute, and what happens where they end."""

import math
import struct

import numpy as np
import pytest
from scipy import special

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.toolchain.compiler import CompileError
from mxfp4_bundle.toolchain.device import compile_device

# `x` holds 0.25, 3, 4 and 12.
VALUES = {
    "sincospif(x[0] / 2, &sine, &cosine), sine / cosine": math.tan(math.pi / 8),
    "norm3df(x[1], x[2], x[3])": 13,
    "rnorm4df(x[1], x[2], x[3], 0)": 1 / 13,
    "normf(3, x + 1) + rnormf(2, x + 1)": 13.2,
    "rhypotf(x[1], x[2])": 0.2,
    "cyl_bessel_i0f(x[1])": special.i0(3),
    "normcdff(x[0])": special.ndtr(0.25),
    "jnf(3, x[2])": special.jv(3, 4),
    "remquof(x[3] + 1, x[2], &whole) + 10 * whole": 31,
    "scalblnf(x[1], 2)": 12,
    "__hip_fp8_e4m3(x[0] + x[3])": 12,
    "__hip_fp8_e4m3(x[3] * 100)": 448,
    "float2(__hip_fp8x2_e5m2(float2{x[0], x[3] * 100})).y": 1280,
}


def test_values():
    lines = "".join(f"*out++ = ({each});\n" for each in VALUES)
    source = f"""#include <hip/hip_runtime.h>
        #include <hip/hip_fp8.h>
        extern "C" __global__ void k(const float* x, float* out) {{
          float sine, cosine; int whole; {lines} }}"""
    device, code = Device(), compile_device(source, [])
    x = device.upload(struct.pack("<4f", 0.25, 3, 4, 12), "x")
    out = device.allocate(4 * len(VALUES), "out")
    arguments = struct.pack("<2Q", x.address, out.address)
    run = device.run(Launch(code, code.kernels["k"], (1, 1, 1), (1, 1, 1), 0, arguments))
    assert not run.findings
    assert dict(zip(VALUES, out.data.view(np.float32), strict=True)) == pytest.approx(VALUES, 1e-5)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("__hadd_sat(pair.x, pair.y);", UnjudgedError),
        ("make_bfloat162(pair.x, pair.y);", UnjudgedError),
        ("__hadd(pair.x);", CompileError),
    ],
)
def test_a_name_that_only_the_real_headers_may_have_is_unjudged(monkeypatch, statement, error):
    monkeypatch.delenv("ROCM_PATH", raising=False)
    source = f"""#include <hip/hip_bf16.h>
        #include <hip/hip_fp16.h>
        __global__ void k(__hip_bfloat162 pair) {{ {statement} }}"""
    with pytest.raises(error):
        compile_device(source, [])
