"""The product's own output through torch's real hipify, load_inline and ninja, with our hipcc."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mxfp4_bundle.fake_rocm.hip.extension import hipified


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for command in ("init", "build"):
        subprocess.run([sys.executable, "-m", "mxfp4_bundle", command], cwd=folder, check=True)
    return folder / "dist/submission.py"


def test_hipify_changes_cuda_but_not_our_source(emitted):
    nodes = ast.walk(ast.parse(emitted.read_text(encoding="utf-8")))
    strings = [node.value for node in nodes if isinstance(getattr(node, "value", None), str)]
    [source] = [text for text in strings if "__global__" in text]
    assert hipified(".cu", source) == source
    assert hipified(".cu", " cudaMalloc(std::max(a, b))") == " hipMalloc(::max(a, b))"


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a host C++ compiler")
def test_torchs_own_build_reaches_the_gpu(emitted, record):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for ninja
    run = record("real_load_inline.py", EMITTED=str(emitted), PATH=path)
    assert run.findings == []
    assert run.result["built by ninja"]
    assert all(pointer in run.launches[0]["arguments"] for pointer in run.result["inputs"])
