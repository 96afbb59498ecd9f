"""Runs the emitted Python and its real C++ switch, over variants that only note their arguments."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import torch
from torch.utils import cpp_extension
from variants.sample_project import write, write_variant

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.ops.gemm.signature import gemm_tensors

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a host C++ compiler")

SHAPES = "shapes:\n- 2-4x64x896\n- 8x128x768\n- {shape: 8x64x64, variant: staged}\n"


@pytest.fixture
def load(project, monkeypatch):
    def load_inline(name, cuda_sources, **options):
        assert os.environ["PYTORCH_ROCM_ARCH"] == "gfx950"
        library = project / f"{name}.so"
        headers = Path(__file__).parent / "host"
        command = ["c++", "-std=c++17", "-shared", "-fPIC", f"-I{headers}", "-xc++", "-"]
        subprocess.run(
            [*command, *options["extra_cuda_cflags"], "-o", library],
            input=cuda_sources.encode(),
            check=True,
        )
        return str(library)

    def load(shapes=SHAPES, target="leaderboard"):
        module = ModuleType("emitted")
        exec(render_draft(load_config(write("shapes.yaml", shapes)), target), vars(module))
        return module

    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx942")
    monkeypatch.setattr(cpp_extension, "load_inline", load_inline)
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: not tensor.is_meta))
    return load


def inputs(m, n, k):
    a = torch.zeros((m, k), dtype=torch.bfloat16)
    b = torch.zeros((n, k // 2), dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    scales = torch.zeros(gemm_tensors(m, n, k)[2].size, dtype=torch.uint8)
    return a, b, scales.view(torch.float8_e8m0fnu)


def call(module, a, b, scales):
    return module.custom_kernel((a, None, None, b, scales))


def noted(out):
    """The variant's tag; M, N and K; whether it got a workspace, counters and a queue."""
    return out.view(torch.int32)[0, :7].tolist()


def test_each_shape_reaches_its_own_case(load):
    module = load()
    for shape, tag, scratch in [
        ((2, 64, 896), 1107, 1),
        ((4, 64, 896), 1107, 1),
        ((8, 128, 768), 3, 1),
        ((8, 64, 64), 76, 0),
        ((1, 64, 896), -1, 0),
        ((5, 64, 896), -1, 0),
        ((8, 768, 128), -1, 0),
    ]:
        out = call(module, *inputs(*shape))
        assert (out.shape, out.dtype) == (shape[:2], torch.bfloat16)
        assert noted(out) == [tag, *shape, scratch, scratch, 0]


def test_output_and_workspace_are_new_and_counters_are_kept(load, monkeypatch):
    module, data = load(), inputs(8, 128, 768)
    made = []
    for name in ("empty", "zeros"):
        real = getattr(torch, name)

        def spy(size, *, name=name, real=real, **options):
            made.append((name, size))
            return real(size, **options)

        monkeypatch.setattr(torch, name, spy)
    call(module, *data), call(module, *data)
    fresh = [("empty", (8, 128)), ("empty", 4 * 3 * 8 * 128)]
    assert made == [*fresh, ("zeros", 2), *fresh]


def test_wrong_tensors_are_refused(load):
    module = load()
    a, b, scales = inputs(8, 64, 128)
    assert noted(call(module, a, b.view(torch.uint8), scales.view(torch.uint8)))[0] == -1
    shifted = torch.zeros(8 * 128 + 1, dtype=torch.bfloat16)[1:].view(8, 128)
    for data, message in [
        ((a.half(), b, scales), "A must have dtype torch.bfloat16"),
        ((a, b.view(torch.int8), scales), "B_shuffle must have dtype"),
        ((a, b, scales.view(torch.int8)), "B_scale_sh must have dtype"),
        ((a[None], b, scales), "two dimensions"),
        ((a[:0], b, scales), "M must be positive"),
        ((a[:, :100], b, scales), "multiples of 64"),
        ((a, inputs(8, 64, 256)[1], scales), r"B_shuffle must have size \(64, 64\)"),
        ((a, b, scales[:64]), r"B_scale_sh must have size \(256, 8\)"),
        ((a.T.contiguous().T, b, scales), "A must be contiguous"),
        ((shifted, b, scales), "aligned to 16 bytes"),
        ((a, b.to("meta"), scales), "B_shuffle is on meta"),
        ([tensor.to("meta") for tensor in (a, b, scales)], "A is on meta"),
        ((a[:1, :1].expand(2**20, 1024), b, scales), "32-bit offsets"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call(module, *data)


def test_errors_name_the_shape(load):
    write_variant(body="last_error = 9;\n")
    module = load("shapes: [{shape: 4x64x64, variant: mine}]\nfallback: error\n")
    with pytest.raises(RuntimeError, match="4x64x64: HIP error 9"):
        call(module, *inputs(4, 64, 64))
    with pytest.raises(ValueError, match="no kernel for the shape 5x64x64"):
        call(module, *inputs(5, 64, 64))
    with pytest.raises(RuntimeError, match="5x64x64: no HIP kernel serves it"):
        module.run_gemm(module.find_plan(4, 64, 64), *inputs(5, 64, 64))


def test_aiter_is_imported_only_for_a_shape_that_is_not_listed(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiter", None)
    for name in ("templates/variants/aiter_stock.j2", "kernels/aiter_stock.py"):
        write(name, (Path(__file__).parents[2] / name).read_text())
    module = load(SHAPES + "fallback: aiter\n")
    assert noted(call(module, *inputs(8, 128, 768)))[0] == 3
    with pytest.raises(ModuleNotFoundError, match="aiter"):
        call(module, *inputs(9, 128, 768))


def test_libraries_are_custom_ops_on_the_callers_queue(load, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=2**40))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", "extensions")
    first, second = load(target="library"), load("shapes: []", "library")
    assert os.environ["PYTORCH_ROCM_ARCH"] == "gfx942"
    data = inputs(3, 64, 896)
    assert noted(first.mxfp4_mm(*data)) == [1107, 3, 64, 896, 1, 1, 1]
    assert noted(second.mxfp4_mm(*data)) == [-1, 3, 64, 896, 0, 0, 1]
    assert first.zeroed_counters(1, "cpu") is not first.zeroed_counters(1, "cpu")
    fake = first.mxfp4_mm(*(tensor.to("meta") for tensor in data))
    assert (fake.shape, fake.dtype, fake.is_meta) == ((3, 64), torch.bfloat16, True)


def test_a_variants_flags_reach_its_own_kernels_alone(load):
    write_variant(
        "params: {tag: {default: 41}}\nflags: ['-DTAG={{ tag }}']\n", "note(problem, TAG);\n"
    )
    write_variant(body="#ifndef TAG\nnote(problem, 7);\n#endif\n", name="other")
    module = load("shapes: [{shape: 4x64x64, variant: mine}, {shape: 5x64x64, variant: other}]")
    assert [noted(call(module, *inputs(m, 64, 64)))[0] for m in (4, 5, 6)] == [41, 7, -1]


@pytest.mark.parametrize(
    ("front_matter", "body", "message"),
    [
        ("flags: ['-O3; touch x']\n", "", "no shell syntax"),
        ("based_on: absent\n", "", "must be a variant"),
        (
            "",
            "{% for i in range(99999) %}{% for j in range(99999) %}x{% endfor %}{% endfor %}",
            "limit of",
        ),
    ],
)
def test_a_bad_variant_is_refused(load, front_matter, body, message):
    write_variant(front_matter, body + "note(problem, 1);\n")
    with pytest.raises(InputError, match=message):
        load("shapes: [{shape: 4x64x64, variant: mine}]")
