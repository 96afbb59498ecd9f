"""A bundle's way through torch's own hipify, load_inline and ninja, as on a ROCm machine."""

import os
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
from command_line import run
from torch.utils import cpp_extension
from variants.sample_project import write

from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import load_config

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a host C++ compiler")

# Notes its arguments and its source, then compiles a bare entry point in its place.
HIPCC = """\
#!/bin/sh
echo "$@" > {folder}/arguments
while [ "$1" != -c ]; do shift; done
cp "$2" {folder}/compiled
echo 'extern "C" int mxfp4_launch() {{ return 42; }}' | c++ -fPIC -xc++ -c - -o "$4"
"""


@pytest.fixture
def rocm(tmp_path, monkeypatch):
    """Make the CPU wheel take its ROCm paths, with a stand-in for hipcc."""
    home = tmp_path / "rocm"
    write(home / "bin/hipcc", HIPCC.format(folder=shlex.quote(str(home)))).chmod(0o755)
    for name, value in {
        "IS_HIP_EXTENSION": True,
        "ROCM_HOME": str(home),
        "HIP_HOME": str(home / "hip"),
        "ROCM_VERSION": (7, 1),
        "JIT_EXTENSION_VERSIONER": cpp_extension.ExtensionVersioner(),
        "_prepare_ldflags": lambda flags, *_, **__: flags,  # the wheel has no HIP libraries
    }.items():
        monkeypatch.setattr(cpp_extension, name, value)
    monkeypatch.setattr(torch.version, "hip", "7.1.0")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "extensions"))
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx90a;gfx942")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # ninja
    return home


@pytest.mark.parametrize("project_kind", ["packaged", "starter"])
def test_torch_builds_the_source_unchanged_for_gfx950(rocm, tmp_path, monkeypatch, project_kind):
    monkeypatch.chdir(tmp_path)
    if project_kind == "starter":
        run("init")
    module = {"__name__": "submission", "__file__": str(tmp_path / "submission.py")}
    text = render_draft(load_config())
    exec(compile(text, write(module["__file__"], text), "exec"), module)

    assert module["HIP_SOURCE"] in (rocm / "compiled").read_text(encoding="utf-8")
    arguments = (rocm / "arguments").read_text().split()
    assert [word for word in arguments if "offload-arch" in word] == ["--offload-arch=gfx950"]
    assert "-O3" in arguments
    assert module["HIP_UNITS"][0].mxfp4_launch() == 42


def import_library(folder):
    text = render_draft(load_config(), "library")
    return runpy.run_path(str(write(folder / "mxfp4_mm.py", text)))["HIP_UNITS"][0]


def test_a_finished_library_loads_with_no_compiler_and_writes_nothing(rocm, tmp_path, monkeypatch):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "extensions").rglob("*")}

    import_library(tmp_path)
    before = stamps()
    shutil.rmtree(rocm)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(cpp_extension, "JIT_EXTENSION_VERSIONER", None)
    assert import_library(tmp_path).mxfp4_launch() == 42
    assert stamps() == before


def test_a_library_builds_aside_when_the_cache_cannot_be_written(rocm, tmp_path):
    (tmp_path / "extensions").touch()  # which stops root too, as permissions would not
    assert import_library(tmp_path).mxfp4_launch


@pytest.mark.parametrize("tool", ["hipcc", "ninja"])
def test_a_library_names_the_tool_that_is_missing(rocm, tmp_path, monkeypatch, tool):
    if tool == "hipcc":
        monkeypatch.setattr(cpp_extension, "ROCM_HOME", None)
        monkeypatch.setattr(cpp_extension, "IS_HIP_EXTENSION", False)
        monkeypatch.setattr(cpp_extension, "CUDA_HOME", None)
    else:
        monkeypatch.setenv("PATH", "")
    with pytest.raises(RuntimeError, match=f"first import compiles it, which needs .*{tool}"):
        import_library(tmp_path)
