"""The library's call. It needs `--gfx950` or a GPU. On NVIDIA's it takes Triton's variant."""

import ctypes
import importlib
import os
import runpy
from types import SimpleNamespace

import pytest
import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.bundle import render
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.ops.gemm.operands import Operands
from mxfp4_bundle.ops.gemm.shape import Shape

IS_EMULATED = not os.path.exists("/dev/kfd") and bool(torch.version.hip)
# A split of K gives each call a workspace and counters. `plain` has no epilogue of its own.
HIP = """
shapes:
  - {shape: 1-16x128x1024, variant: pipelined, params: {split_k: 2}}
  - {shape: 17-40x128x1024, variant: two_stage, params: {store_through_lds: true}}
  - {shape: 1-16x64x256, variant: plain}
  - {shape: 1-16x192x256, variant: triton_fused}
"""
TRITON = """
shapes:
  - {shape: 1-16x128x1024, variant: triton_fused, params: {split_k: 2}}
  - {shape: 17-40x128x1024, variant: triton_fused}
  - {shape: 1-16x64x256, variant: plain}
  - {shape: 1-16x192x256, variant: triton_fused}
  - {shape: 1-16x128x192, variant: triton_fused}
fallback: error
"""
PLAIN = """{#---
summary: One that knows nothing of a bias.
kind: triton
sources: [triton_fused.py]
row_ranges: true
---#}
{% block python %}triton_fused(a, b_shuffle, b_scale_sh, 16, 64, 256, 1, 1){% endblock %}
"""
SIZES = [(5, 128, 1024), (33, 128, 1024), (3, 64, 256), (7, 192, 256), (6, 90, 160)]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "templates/variants").mkdir(parents=True)
    (folder / "templates/variants/plain.j2").write_text(PLAIN)
    (folder / "shapes.yaml").write_text(HIP if torch.version.hip else TRITON)
    (folder / "mxfp4_mm.py").write_text(render(load_config(folder / "shapes.yaml"), "library"))
    for name in ("triton", "torch.utils.cpp_extension"):
        importlib.import_module(name)  # the emulator gives each a cache, by the environment
    before = dict(os.environ)
    names = runpy.run_path(str(folder / "mxfp4_mm.py"))
    assert os.environ == before
    return SimpleNamespace(**names)


class Case:
    def __init__(self, library, m, n, k, dtype=torch.bfloat16, seed=0):
        generator = torch.Generator().manual_seed(seed)
        a, b, bias = (torch.randn(size, generator=generator) for size in ((m, k), (n, k), n))
        self.a, self.bias = a.to(dtype).cuda(), (30 * bias).to(dtype).cuda()
        quantized = reference.quantize(b)
        self.weights = library.prepare_weight(*(each.cuda() for each in quantized))
        left = reference.dequantize(*reference.quantize(a.to(dtype)))
        self.product = (left @ reference.dequantize(*quantized).T).cuda()
        self.dtype = dtype

    def check(self, output, has_bias=False):
        assert output.dtype == self.dtype
        expected = self.product + self.bias.float() * has_bias
        # Without an epilogue the product is rounded before the bias is added.
        torch.testing.assert_close(
            output.float(), expected, rtol=1e-2, atol=0.3 if has_bias else 1e-2
        )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", SIZES)
def test_bias_out_and_strides(library, size, dtype):
    case, (m, n, k) = Case(library, *size, dtype), size
    case.check(library.mxfp4_mm(case.a, *case.weights))
    wide = torch.zeros(m, k + 9, dtype=dtype, device="cuda")
    out = torch.empty(m, n, dtype=dtype, device="cuda")
    assert library.mxfp4_mm(wide[:, 3 : k + 3].copy_(case.a), *case.weights, case.bias, out) is out
    case.check(out, has_bias=True)
    frame = torch.full((m, n + 8), 7, dtype=dtype, device="cuda")
    case.check(library.mxfp4_mm(case.a, *case.weights, out=frame[:, 4:-4]))
    assert (frame[:, :4] == 7).all() and (frame[:, -4:] == 7).all()


def test_every_fp16_value_and_every_code_quantizes_as_it_should(library):
    halves = torch.arange(2**16).short().view(torch.float16)
    a = halves[halves.isfinite()].view(-1, 32).roll(5, 1).T.contiguous().T.reshape(31, -1)
    k = a.shape[1]
    wanted = reference.quantize(a)
    for ours, theirs in zip(
        reference.quantize(library.as_bf16(a.cuda(), None, k, k).cpu()), wanted, strict=True
    ):
        assert torch.equal(ours, theirs)
    codes, scales = (
        torch.arange(256).byte().expand(6, -1),
        torch.tensor([[2, 100, 127, 130, 250, 255]]).byte().T.expand(-1, 16),
    )
    found = library.as_bf16(codes.cuda(), scales.cuda(), 512, 512).cpu().float()
    torch.testing.assert_close(
        found, reference.dequantize(codes, scales), rtol=0, atol=0, equal_nan=True
    )


def forms_of(a):
    """Each with its scales, if it is quantized."""
    codes, scales = (each.cuda() for each in reference.quantize(a.cpu()))

    def sliced(tensor):
        wide = tensor.new_empty(len(tensor), tensor.shape[1] + 48)
        return wide[:, 16:-32].copy_(tensor)

    return {
        "fp16": (a.half(), None),
        "strided": (sliced(a), None),
        "quantized": (codes, scales),
        "quantized, strided": (sliced(codes), sliced(scales)),
        "column-major scales": (codes, scales.T.contiguous().T),
    }


@pytest.mark.skipif(not torch.version.hip, reason="this GPU runs no HIP")
@pytest.mark.parametrize("m", [5, 33])
def test_any_a_goes_straight_into_the_gemm(library, m):
    case = Case(library, m, 128, 1024)
    a = case.a.half().bfloat16()  # whose values both types hold
    wanted = library.mxfp4_mm(a, *case.weights)
    case.check(wanted)
    for name, (values, scales) in forms_of(a).items():
        with torch.profiler.profile() as profile:
            found = library.mxfp4_mm(values, *case.weights, a_scale=scales, dtype=torch.bfloat16)
        kernels = [e.name for e in profile.events() if e.device_type.name == "CUDA"]
        assert torch.equal(found, wanted), name
        assert len(kernels) == (2 if m > 16 and scales is None else 1), (name, kernels)


def test_fp16_is_quantized_exactly_by_the_gemm_too(library):
    halves = torch.arange(2**16).short().view(torch.float16)
    a = halves[halves.isfinite()].view(-1, 32).roll(5, 1).reshape(62, 1024)
    case = Case(library, 1, 128, 1024)
    for rows in a.split([16, 16, 30]):
        codes, scales = (each.cuda() for each in reference.quantize(rows))
        found = library.mxfp4_mm(rows.cuda(), *case.weights, dtype=torch.float32)
        wanted = library.mxfp4_mm(codes, *case.weights, a_scale=scales, dtype=torch.float32)
        assert torch.equal(found, wanted)


def test_fp16_results_keep_their_precision(library):
    case = Case(library, 5, 128, 1024, torch.float16)
    output = library.mxfp4_mm(case.a, *case.weights, case.bias)
    torch.testing.assert_close(output, (case.product + case.bias).half(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("size", SIZES)
def test_an_fp32_result_is_never_rounded(library, size):
    case = Case(library, *size)
    if size == SIZES[2] and not library.FALLBACKS:
        with pytest.raises(TypeError, match="plain gives no fp32 result"):
            library.mxfp4_mm(case.a, *case.weights, dtype=torch.float32)
        return
    output = library.mxfp4_mm(case.a, *case.weights, dtype=torch.float32)
    torch.testing.assert_close(output, case.product, rtol=1e-5, atol=1e-4)
    library.mxfp4_mm(case.a, *case.weights, case.bias, output)
    torch.testing.assert_close(output, case.product + case.bias, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("bias_type", [torch.float64, torch.float32, torch.float16])
@pytest.mark.parametrize("size", [*SIZES[:2], *SIZES[3:]])
def test_a_bias_of_another_type_is_not_rounded_first(library, size, bias_type):
    case = Case(library, *size)
    bias = (-case.product[0]).to(bias_type)  # so that all that is left of the row is the error
    row = library.mxfp4_mm(case.a, *case.weights, bias)[0].float()
    torch.testing.assert_close(row, (case.product[0] + bias).float(), rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("shared", ["a", "later rows of a", "bias", "weights"])
def test_out_may_overlap_any_input(library, shared):
    case = Case(library, 33, 128, 1024)
    memory = torch.zeros(2 * 33 * 1024, dtype=torch.bfloat16, device="cuda")
    out, given = memory[1024 * ("rows" in shared) :][: 33 * 128].view(33, 128), shared.split()[-1]
    inputs = {"a": case.a, "bias": case.bias, "weights": case.weights[0]}
    old = inputs[given]
    inputs[given] = memory.view(old.dtype)[: old.numel()].view(old.shape).copy_(old)
    a, bias, weights = inputs.values()
    case.check(library.mxfp4_mm(a, weights, case.weights[1], bias, out, max_rows=16), True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_an_error_that_someone_else_left_is_not_ours(library, dtype):
    case = Case(library, 5, 128, 1024, dtype)
    if torch.version.hip:
        assert ctypes.CDLL("libamdhip64.so").hipSetDevice(99)
    case.check(library.mxfp4_mm(case.a, *case.weights))


def test_leading_dimensions_and_no_rows(library):
    case = Case(library, 6, 128, 1024)
    output = library.mxfp4_mm(case.a.view(2, 3, -1), *case.weights)
    assert output.shape == (2, 3, 128)
    case.check(output.view(6, -1))
    assert torch.equal(library.mxfp4_mm(case.a[0], *case.weights), output[0, 0])
    assert library.mxfp4_mm(case.a[:0].view(4, 0, 1024), *case.weights).shape == (4, 0, 128)


@pytest.mark.parametrize("size", SIZES[:4])
def test_scales_without_padding_and_a_quantized_input(library, size):
    case = Case(library, *size)
    values, scales = reference.quantize(case.a.cpu())
    weights = case.weights[0], case.weights[1][: size[1]].clone()
    by_columns = scales.cuda().T.contiguous().T
    case.check(library.mxfp4_mm(values.cuda(), *weights, case.bias, a_scale=by_columns), True)


def test_the_helper_gives_the_tasks_own_layout(library):
    operands = Operands.generate(Shape(1, 256, 512), 0)
    weights = library.prepare_weight(operands.b_q.cuda(), operands.b_scales.cuda())
    for ours, theirs in zip(weights, operands.arguments[3:], strict=True):
        assert torch.equal(ours.cpu(), theirs.view(torch.uint8))


def test_a_large_batch_goes_in_parts_and_is_reported(library):
    case, missed = Case(library, 85, 128, 1024), []
    library.ON_UNLISTED.append(lambda op, *shape: missed.append(shape))
    case.check(library.mxfp4_mm(case.a, *case.weights, max_rows=library.listed_rows(128, 1024)))
    library.ON_UNLISTED.clear()
    assert missed == [(85, 128, 1024)]


def test_a_batch_past_32_bit_offsets_is_split(library, monkeypatch):
    parts, names = [], library.multiply_matrices.__globals__
    monkeypatch.setitem(names, "multiply_rows", lambda a, *rest: parts.append(len(a)) or rest[4])
    monkeypatch.setitem(names, "checked_weights", lambda b, *rest: b)
    monkeypatch.setitem(names, "checked_depth", lambda a, a_scale: 64)
    monkeypatch.setattr(torch.cuda, "device", lambda device: torch.no_grad())
    a, b = (
        torch.empty(size, dtype=torch.bfloat16, device="meta")
        for size in ((40000, 64), (57344, 32))
    )
    library.multiply_matrices(a, None, b, None, None, None, torch.bfloat16, 0)
    assert parts == [18688, 18688, 2624] and 2 * parts[0] * 57344 < 2**31


def test_wrong_tensors_are_refused(library):
    case = Case(library, 5, 128, 1024)
    for a, options, message in [
        (case.a.float(), {}, "A must have dtype"),
        (case.a[:, :512], {}, "B_shuffle must have size"),
        (case.a[:, :40], {}, "multiple of 32"),
        (case.a, {"bias": case.bias[:64]}, "bias must have size"),
        (case.a, {"out": case.a}, "out must have size"),
        (case.a, {"out": case.bias.expand(5, -1)}, "must not be expanded"),
        (case.a, {"a_scale": case.a}, "must be uint8"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            library.mxfp4_mm(a, *case.weights, **options)


@pytest.mark.parametrize("size", SIZES[:3])
def test_an_infinity_spoils_its_row_alone(library, size):
    case = Case(library, *size, torch.float16)
    case.a[1, 40] = torch.inf
    is_nan = library.mxfp4_mm(case.a, *case.weights).isnan()
    assert is_nan[1].all() and is_nan.sum() == size[1]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [SIZES[0], SIZES[-1]])
def test_a_captured_graph_follows_new_inputs(library, size, dtype):
    case = Case(library, *size, dtype)
    out = library.mxfp4_mm(case.a, *case.weights, case.bias)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        new = library.mxfp4_mm(case.a, *case.weights)
        library.mxfp4_mm(case.a, *case.weights, case.bias, out)
    for seed in (2, 3):
        other = Case(library, *size, dtype, seed)
        for old, tensor in zip(
            (case.a, case.bias, *case.weights), (other.a, other.bias, *other.weights), strict=True
        ):
            old.copy_(tensor)
        graph.replay()
        other.check(new)
        other.check(out, has_bias=True)


def test_calls_on_side_streams_share_nothing(library):
    cases, outputs = [Case(library, 16, 128, 1024, seed=seed) for seed in range(3)], []
    torch.cuda.synchronize()
    for case in cases:
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros_like(case.a)
            if not IS_EMULATED:  # the emulator checks the order itself
                torch.cuda._sleep(10**8)
            outputs.append([library.mxfp4_mm(late.copy_(case.a), *case.weights) for _ in range(2)])
    torch.cuda.synchronize()
    for case, repeats in zip(cases, outputs, strict=True):
        for output in repeats:
            case.check(output)


if not IS_EMULATED:

    @pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
    def test_torch_compile_keeps_one_graph_for_every_m(library, dtype):
        mxfp4_mm = library.mxfp4_mm

        def layer(a, values, scales, bias, out, *weights):
            mxfp4_mm(a, *weights, bias, out)
            return -mxfp4_mm(a[None], *weights)[0], mxfp4_mm(
                values, *weights, a_scale=scales, dtype=dtype
            )

        compiled = torch.compile(layer, fullgraph=True, dynamic=True)
        for m in (2, 7, 33):
            case = Case(library, m, 128, 1024, dtype)
            out = torch.empty(m, 128, dtype=dtype, device="cuda")
            with torch.compiler.set_stance("default" if m == 2 else "fail_on_recompile"):
                negated, from_quantized = compiled(
                    case.a, *reference.quantize(case.a), case.bias, out, *case.weights
                )
            case.check(-negated)
            case.check(from_quantized)
            case.check(out, has_bias=True)
