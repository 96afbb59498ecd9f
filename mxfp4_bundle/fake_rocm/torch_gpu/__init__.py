"""Gives torch a real `cuda:0`, whose memory is the emulator's."""

import functools
import importlib
import os
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
    from mxfp4_bundle.fake_rocm.torch_gpu.undefined import UndefinedBits


def install(gpu: "EmulatedGpu") -> "UndefinedBits":
    """Only the first call does anything."""
    importlib.import_module("torch")  # whose import may itself make that call
    return _install(gpu)


@functools.cache
def _install(gpu: "EmulatedGpu") -> "UndefinedBits":
    import torch

    from mxfp4_bundle.fake_rocm import private
    from mxfp4_bundle.fake_rocm.hip.runtime import Runtime
    from mxfp4_bundle.fake_rocm.streams.queues import Queues
    from mxfp4_bundle.fake_rocm.torch_gpu import cuda, downloads, inductor, profiler, storages
    from mxfp4_bundle.fake_rocm.torch_gpu.backend import TorchBackend
    from mxfp4_bundle.fake_rocm.torch_gpu.memory import TensorMemory
    from mxfp4_bundle.fake_rocm.torch_gpu.operations import Operations
    from mxfp4_bundle.fake_rocm.torch_gpu.undefined import UndefinedBits

    private.probe()
    with warnings.catch_warnings(action="ignore"):  # that a GPU build's kernels are overridden
        backend = TorchBackend(gpu)
        undefined = UndefinedBits(memory := TensorMemory(gpu, backend))
        Operations(memory, undefined, backend).register()
    cuda.install(gpu, backend)
    storages.install(memory)
    downloads.install(gpu, undefined)
    profiler.install(gpu)
    inductor.install(gpu)
    private.hide_from_dynamo(
        *(TorchBackend.serve, Operations.kernel, Operations.as_on_cpu),
        *(Runtime.serve, Queues.submit, Queues.replay),
    )
    # So that a finding in a backward pass has the line that began it.
    torch.autograd.set_multithreading_enabled(False)
    # OpenMP's threads do not survive a fork, and the child would wait for them.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
    return undefined
