import os
from pathlib import Path

import pytest

from mxfp4_bundle.backends import probe as real_gpu

HERE = Path(__file__).parent


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    """Makes child processes take the CPU for the GPU that is named."""

    def pretend(name="NVIDIA Pretend", architecture="sm_90"):
        gpu = real_gpu.GpuInfo(name, architecture)
        monkeypatch.setattr(real_gpu, "_probe", lambda: gpu)
        monkeypatch.setenv("PYTHONPATH", str(HERE / "pretend"), prepend=os.pathsep)
        monkeypatch.setenv("MXFP4_BUNDLE_CACHE", str(tmp_path / "cache"))
        return gpu

    monkeypatch.chdir(tmp_path)
    return pretend


@pytest.fixture
def gpu(pretend):
    """The machine's GPU, if it has one."""
    return real_gpu.find_gpu() or pretend()


@pytest.fixture
def faulty():
    return HERE / "faulty.py"
