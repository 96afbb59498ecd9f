"""Makes this process look like one on a machine with ROCm and one MI355X."""

from pathlib import Path

from mxfp4_bundle.fake_rocm import aiter, flydsl, hip, patching, torch_gpu, triton
from mxfp4_bundle.fake_rocm.aiter.folder import AiterFolder
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu


def install(gpu: EmulatedGpu, aiter_checkout: Path | None) -> AiterFolder:
    """It imports no torch, Triton or FlyDSL. Each gets the GPU when the program imports it."""

    def give_torch_a_gpu(torch: object) -> None:
        try:
            torch_gpu.install(gpu)
        except Exception as error:  # if its import failed now, it could never be imported again
            gpu.report("unsupported", f"torch could not be given the GPU: {error}")

    patching.after_import("torch", give_torch_a_gpu)
    flydsl.install(gpu, hip.install(gpu))
    triton.install(gpu)
    return aiter.install(gpu, aiter_checkout)
