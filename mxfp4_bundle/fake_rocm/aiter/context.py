"""What the stand-in functions act on. It is global because aiter's signatures have no room."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import torch

from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.torch_gpu.memory import TensorMemory

gpu: EmulatedGpu
memory: TensorMemory
refuse: Callable[[str], NoReturn]
checkout: Path | None


def bind(tensors: TensorMemory, folder: Path | None) -> None:
    global gpu, memory, refuse, checkout
    gpu, memory, refuse, checkout = tensors.gpu, tensors, tensors.gpu.refuse, folder


def refuse_missing(name: str) -> NoReturn:
    advice = (
        "the checkout lacks it, or it is native code"
        if checkout
        else "if it is Python or Triton code, name a checkout of ROCm/aiter with --aiter DIR"
    )
    refuse(f"{name} has no stand-in; {advice}")


def require_gpu(what: str, *tensors: torch.Tensor) -> None:
    if not all(map(memory.is_on_gpu, tensors)):
        raise ValueError(f"{what} was given a tensor that is not on the GPU")


@contextlib.contextmanager
def on_host() -> Iterator[None]:
    """Within this, torch works on device memory directly, and its steps count as no kernels."""
    with private.no_function_modes(), private.no_dispatch_modes():
        yield


def store(
    destination: torch.Tensor, values: torch.Tensor, junk: torch.Tensor | None = None
) -> None:
    """Write as a kernel would, from `on_host`. `junk` marks the elements that stay undefined."""
    destination.copy_(values)
    memory.shadow(destination).copy_(torch.tensor(0) if junk is None else -junk.char())
