"""Lets torch on the CPU take the place of one of aiter's kernels."""

from collections.abc import Callable, Sequence

import torch

from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.emulator.memory import Footprint, Use
from mxfp4_bundle.fake_rocm import torch_gpu
from mxfp4_bundle.fake_rocm.aiter import context
from mxfp4_bundle.fake_rocm.streams.trail import Work
from mxfp4_bundle.fake_rocm.torch_gpu.memory import Aliases, plain_torch
from mxfp4_bundle.fake_rocm.torch_gpu.native import current_stream

Tensors = Sequence[torch.Tensor]


def require_gpu(what: str, *tensors: torch.Tensor) -> None:
    if not all(tensor.is_cuda for tensor in tensors):
        raise ValueError(f"{what} was given a tensor that is not on the GPU")


def launch(
    what: str, kernel: Callable[..., None], read: Tensors, written: Tensors, is_gemm: bool = False
) -> None:
    """Work on the current stream. `kernel` gets all the tensors, as CPU tensors."""
    require_gpu(what, *read, *written)
    memory = torch_gpu.install(context.gpu).memory
    with plain_torch():
        aliases = list(map(Aliases(), (*read, *written)))

    def do() -> list[Footprint]:
        context.gpu.stand_in(what, is_gemm)
        uses = [Use.READ] * len(read) + [Use.WRITTEN] * len(written)
        with plain_torch():
            kernel(*aliases)
            return list(filter(None, map(memory.footprint, aliases, uses)))

    context.gpu.submit(current_stream(), Work(what, running_line()), do)


def undefined_in(tensor: torch.Tensor) -> torch.Tensor:
    return torch_gpu.install(context.gpu).shadow(tensor) != 0


def store(
    destination: torch.Tensor, values: torch.Tensor, undefined: torch.Tensor | None = None
) -> None:
    """`undefined` marks the elements that stay undefined."""
    destination.copy_(values)
    torch_gpu.install(context.gpu).set(
        destination, None if undefined is None else -undefined.char()
    )
