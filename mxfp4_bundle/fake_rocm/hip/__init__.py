"""Stands in for HIP's host side: torch's extension builder, hipcc, hiprtc and the runtime."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
    from mxfp4_bundle.fake_rocm.hip.runtime import Runtime


def install(gpu: "EmulatedGpu") -> "Runtime":
    """Route this process's HIP builds and calls to `gpu`."""
    # Imported here because the stand-in hipcc, a short-lived program, needs none of them.
    from mxfp4_bundle.fake_rocm import patching
    from mxfp4_bundle.fake_rocm.hip import extension, redirect
    from mxfp4_bundle.fake_rocm.hip.reporter import Reporter
    from mxfp4_bundle.fake_rocm.hip.runtime import Runtime

    os.environ.pop("PYTORCH_ROCM_ARCH", None)  # the user's own, which the runner would not have
    reporter = Reporter(gpu)
    runtime = Runtime(gpu, reporter)
    runtime.load()
    redirect.install(reporter)
    patching.after_import("torch.utils.cpp_extension", lambda m: extension.adapt(m, reporter))
    return runtime
