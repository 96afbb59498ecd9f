"""The library target's real switch and kernels' launches, seen from the host."""

import contextlib
import ctypes
import runpy
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import cpp_extension

from mxfp4_bundle.base.files import DATA_DIR
from mxfp4_bundle.bundle import render_draft, shapes_in
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.problems.mxfp4.shape import Shape

SHAPES = """
shapes: [{shape: 1-16x64x1024, variant: m16_split_k, params: {single_launch: true}}]
fallback: error
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The emitted Python, with a list in the place of its C++ entry point."""
    folder = tmp_path_factory.mktemp("library")
    (folder / "shapes.yaml").write_text(SHAPES)
    (folder / "lib.py").write_text(render_draft(load_config(folder / "shapes.yaml"), "library"))
    names = ("a", "b", "scales", "out", "workspace", "counters", "m", "n", "k", "queue")
    calls = []

    def launch(*arguments):
        calls.append(dict(zip(names, arguments, strict=True)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTORCH_ROCM_ARCH", "gfx950")
        patch.setattr(cpp_extension, "load_inline", lambda **options: "")
        patch.setattr(ctypes, "CDLL", lambda path: SimpleNamespace(mxfp4_launch=launch))
        return runpy.run_path(str(folder / "lib.py"))["mxfp4_mm"], calls


def inputs(m):
    weights = torch.zeros((64, 512), dtype=torch.uint8), torch.zeros((256, 32), dtype=torch.uint8)
    return torch.zeros((m, 1024), dtype=torch.bfloat16), *weights


def test_calls_share_no_scratch_and_follow_the_current_stream(library, monkeypatch):
    mxfp4_mm, calls = library
    alive = []  # as while both are in flight, so that no address is handed out twice
    address = torch.Tensor.data_ptr
    monkeypatch.setattr(torch.Tensor, "data_ptr", lambda t: alive.append(t) or address(t))
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    for queue in (11, 22):
        stream = SimpleNamespace(cuda_stream=queue)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device, stream=stream: stream)
        mxfp4_mm(*inputs(5))
    assert [(call["m"], call["queue"]) for call in calls] == [(5, 11), (5, 22)]
    scratch = [call[name] for call in calls for name in ("out", "workspace", "counters")]
    assert all(scratch) and len(set(scratch)) == 6
    counters = [tensor for tensor in alive if tensor.dtype == torch.int32]
    assert len(counters) == 2 and not any(tensor.any() for tensor in counters)


def test_the_fake_implementation_gives_the_size_and_launches_nothing(library):
    mxfp4_mm, calls = library
    before = len(calls)
    with FakeTensorMode():
        output = mxfp4_mm(*inputs(13))
    assert (output.shape, output.dtype, len(calls)) == ((13, 64), torch.bfloat16, before)


def test_the_example_serves_each_of_the_models_layers():
    hidden, heads, kv_heads, head, mlp = 5120, 64, 8, 128, 25600
    layers = [
        ((heads + 2 * kv_heads) * head, hidden),
        (hidden, heads * head),
        (2 * mlp, hidden),
        (hidden, mlp),
    ]
    text = render_draft(load_config(DATA_DIR / "examples/qwen3-32b/shapes.yaml"), "library")
    assert shapes_in(text) == [Shape(m, n, k) for n, k in layers for m in (1, 16, 17, 64)]
    assert "POPCORN" not in text
