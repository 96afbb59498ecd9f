"""Follows undefined data on the host. Copying it there is no fault, but using it is."""

from typing import Any, ClassVar

import torch

from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.torch_gpu.memory import mapped, plain_torch, tensors_in
from mxfp4_bundle.fake_rocm.torch_gpu.undefined import UndefinedBits

_USES = {"item", "tolist", "equal", "allclose", "is_nonzero", "__repr__", "__format__"}
_USES |= {"__bool__", "__int__", "__index__", "__float__", "__complex__", "__contains__"}
_EXITS = {"numpy", "__array__", "__dlpack__", "__reduce_ex__", "__deepcopy__"}
_OVERWRITES = {"zero_", "fill_", "copy_"}


class TensorWithUndefined(torch.Tensor):
    """What a CPU tensor becomes once it holds undefined bits, so that its uses are seen."""

    undefined: ClassVar[UndefinedBits]
    gpu: ClassVar[EmulatedGpu]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        with private.no_subclasses():
            if name in _USES | _EXITS:
                cls._leave(name, [t for t in tensors_in(args, kwargs) if t.is_cpu])
                return func(*mapped(lambda t: t.as_subclass(torch.Tensor), args), **kwargs)
            given = tensors_in(args, kwargs)
            if not all(tensor.is_cpu for tensor in given) or name.endswith("_like"):
                return func(*args, **kwargs)  # the GPU's own operations follow undefined data

            def rehearse(read: Any) -> Any:
                with plain_torch():
                    return cls.undefined.rehearse(name, run, (args, kwargs), read)

            def run(copies: Any) -> list[torch.Tensor]:
                return tensors_in(func(*copies[0], **copies[1]))

            is_in_place = (name.endswith("_") and not name.endswith("__")) or "out" in kwargs
            taint = is_in_place and rehearse(given[name in _OVERWRITES :])
            result = func(*args, **kwargs)
            made = [tensor for tensor in tensors_in(result) if tensor.is_cpu]
            known = {t.untyped_storage() for t in given if t.layout == torch.strided}
            with plain_torch():
                if is_in_place or any(t.untyped_storage() not in known for t in made):
                    cls.undefined.mark(made, (taint if is_in_place else rehearse(given)) or None)
                watch(made)
            return result

    @classmethod
    def _leave(cls, name: str, tensors: list[torch.Tensor]) -> None:
        with plain_torch():
            if name in _USES:
                cls.undefined.use(
                    tensors, f"torch.{name}" if name in ("equal", "allclose") else "the host"
                )
            elif cls.undefined.is_in(tensors[0]):
                cls.gpu.lose_track_of_undefined(cls.undefined.origin_of(tensors[0]).home, name)


def watch(tensors: list[torch.Tensor]) -> None:
    """For CPU tensors that may have just been given undefined data."""
    for tensor in filter(TensorWithUndefined.undefined.is_in, tensors):
        for each in (tensor, private.base_of(tensor)):
            if type(each) is torch.Tensor:
                each.__class__ = TensorWithUndefined


def install(gpu: EmulatedGpu, undefined: UndefinedBits) -> None:
    TensorWithUndefined.gpu, TensorWithUndefined.undefined = gpu, undefined

    @patching.around(torch.Tensor, "tolist")
    def tolist(original: Any, tensor: torch.Tensor) -> Any:
        """torch would download it and read it with no Python between."""
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        return original(tensor.detach().cpu() if is_plain and tensor.is_cuda else tensor)

    private.hide_from_dynamo(TensorWithUndefined.__torch_function__)
