"""Gives torch a GPU. Its tensors are CPU tensors whose memory is the emulator's."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from mxfp4_bundle.emulator.device import PROGRESS_THREAD
from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm.torch_gpu import cuda, graphs
from mxfp4_bundle.fake_rocm.torch_gpu.devices import Devices
from mxfp4_bundle.fake_rocm.torch_gpu.memory import TensorMemory
from mxfp4_bundle.fake_rocm.torch_gpu.operations import Operations


@contextlib.contextmanager
def active(memory: TensorMemory) -> Iterator[None]:
    """Within this, code sees a GPU."""
    with memory.placing(on_gpu=True), Devices(memory), Operations(memory, active):
        yield


def install(memory: TensorMemory) -> None:
    private.probe()
    cuda.install(memory)
    graphs.install(memory.gpu.queues)
    patching.replace(torch.autograd.Variable, **{private.AUTOGRAD_ENGINE: _Engine(memory)})

    @patching.around(threading.Thread, "start")
    def start(original: Any, thread: Any) -> None:
        """torch's modes belong to a thread."""
        if thread.name != PROGRESS_THREAD:
            thread.run = active(memory)(thread.run)
        original(thread)


class _Engine:
    """torch leaves a function mode while it runs `backward`, and so would lose sight of the GPU."""

    def __init__(self, memory: TensorMemory) -> None:
        self._memory, self._engine = memory, private.autograd_engine

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        with Devices(self._memory):
            return self._engine.run_backward(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)
