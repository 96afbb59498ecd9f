"""The library's calls on its HIP kernels, which calls.py runs on the emulator."""

import os
import subprocess
import sys
from pathlib import Path

from command_line import run_in

from mxfp4_bundle.base.files import DATA_DIR
from mxfp4_bundle.bundle import render_draft, spans_in
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.ops.gemm.shape import Shape

CALLS = Path(__file__).with_name("calls.py")


def test_every_form_of_the_call_under_every_check(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "--gfx950", "--gfx950-strict", CALLS]
    environment = os.environ | {"TORCH_EXTENSIONS_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout[-6000:]


def test_the_example_serves_each_of_the_models_layers_at_every_batch():
    text = render_draft(load_config(DATA_DIR / "examples/qwen3-32b/shapes.yaml"), "library")
    for n, k in ((1280, 5120), (5120, 1024), (6400, 5120), (5120, 3200)):
        own = sorted(span for span in spans_in(text) if span.at(1) == Shape(1, n, k))
        assert [span.min_batch for span in own] == [1, *(span.shape.m + 1 for span in own[:-1])]
        assert own[-1].shape.m == 16384 and len(own) > 3
    assert "POPCORN" not in text


def test_verify_fails_a_kernel_that_ignores_the_callers_stream(tmp_path):
    def verified():
        assert run_in(tmp_path, "build", "--target", "library").returncode == 0
        return run_in(tmp_path, "verify", "dist/mxfp4_mm.py")

    assert run_in(tmp_path, "init", ".").returncode == 0
    assert verified().returncode == 0
    kernel = tmp_path / "kernels/my_kernel.hip"
    kernel.write_text(kernel.read_text().replace("problem.queue", "0"))
    done = verified()
    assert done.returncode == 1 and "[launch]" in done.stdout, done.stdout
    assert "which the caller's stream does not wait for" in " ".join(done.stdout.split())
