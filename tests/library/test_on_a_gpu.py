"""The library target on a real GPU. Triton's variant runs on AMD's and NVIDIA's alike."""

import runpy

import pytest
import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.bundle import render
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.problems.mxfp4.shape import Shape

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# The split of K gives each call a workspace.
SHAPES = """
shapes: [{shape: 1-16x512x4096, variant: triton_fused, params: {split_k: 4}}]
fallback: error
"""


@pytest.fixture(scope="module")
def mxfp4_mm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "shapes.yaml").write_text(SHAPES)
    (folder / "mxfp4_mm.py").write_text(render(load_config(folder / "shapes.yaml"), "library"))
    op = runpy.run_path(str(folder / "mxfp4_mm.py"))["mxfp4_mm"]
    op(*case(16, 0)[0])  # compiles
    return op


def case(m, seed):
    problem = reference.Operands.generate(Shape(m, 512, 4096), seed, "cuda")
    return (problem.a, *problem.arguments[3:]), problem.expected()


def assert_right(output, expected):
    torch.testing.assert_close(output, expected, rtol=reference.RTOL, atol=reference.ATOL)


def test_a_captured_graph_follows_new_inputs(mxfp4_mm):
    inputs, _ = case(5, 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = mxfp4_mm(*inputs)
    for seed in (2, 3):
        values, expected = case(5, seed)
        for tensor, new in zip(inputs, values, strict=True):
            tensor.view(torch.uint8).copy_(new.view(torch.uint8))
        graph.replay()
        assert_right(output, expected)


def test_calls_on_side_streams_wait_for_their_own_inputs(mxfp4_mm):
    cases = [case(16, seed) for seed in range(4)]
    torch.cuda.synchronize()
    outputs = []
    for (a, *weights), _ in cases:
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros_like(a)
            torch.cuda._sleep(10**8)  # a launch on any other stream would see the zeros
            outputs.append([mxfp4_mm(late.copy_(a), *weights) for _ in range(20)])
    torch.cuda.synchronize()
    for repeats, (_, expected) in zip(outputs, cases, strict=True):
        assert_right(torch.stack(repeats), expected.expand(20, -1, -1))


@pytest.mark.parametrize("as_bytes", [False, True])
def test_torch_compile_keeps_one_graph_for_every_m(mxfp4_mm, as_bytes):
    compiled = torch.compile(lambda *inputs: -mxfp4_mm(*inputs), fullgraph=True, dynamic=True)
    for m in (2, 7, 16):
        (a, *weights), expected = case(m, m)
        weights = [each.view(torch.uint8) if as_bytes else each for each in weights]
        assert_right(compiled(a, *weights), -expected)
