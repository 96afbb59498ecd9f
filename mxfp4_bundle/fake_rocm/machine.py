"""Makes this process look like one on a machine with ROCm and one MI355X."""

from pathlib import Path

from mxfp4_bundle.fake_rocm import aiter, flydsl, hip, torch_gpu, triton
from mxfp4_bundle.fake_rocm.aiter.folder import Folder
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.torch_gpu.memory import TensorMemory


def install(gpu: EmulatedGpu, aiter_checkout: Path | None) -> tuple[TensorMemory, Folder]:
    memory = TensorMemory(gpu)
    torch_gpu.install(memory)
    flydsl.install(gpu, hip.install(gpu))
    triton.install(gpu)
    return memory, aiter.install(memory, aiter_checkout)
