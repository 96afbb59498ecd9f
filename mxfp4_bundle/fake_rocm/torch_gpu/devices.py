"""Answers Python's questions about devices, and turns its requests for a GPU into CPU ones."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from mxfp4_bundle.fake_rocm.torch_gpu.junk import tensors_in
from mxfp4_bundle.fake_rocm.torch_gpu.memory import GPU, TensorMemory

_ANSWERS = {"device": GPU, "is_cuda": True, "is_cpu": False, "get_device": 0}
# They ask nothing about the device, and are called so often that the shorter way counts.
_PLAIN = {"shape", "size", "stride", "dtype", "dim", "ndim", "numel", "data_ptr", "element_size"}
_UNDISPATCHED = {"tensor", "new_tensor", "__deepcopy__"}  # these allocate out of our sight
_READ_BY_THE_HOST = {"tolist", "__repr__", "__format__"}
_HOST_ONLY = {"numpy", "__array__"}


class Devices(TorchFunctionMode):
    def __init__(self, memory: TensorMemory) -> None:
        super().__init__()
        self._memory = memory

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        memory, kwargs = self._memory, dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if name == "__get__":
            name = getattr(func.__self__, "__name__", "")
        if name in _PLAIN:
            return func(*args, **kwargs)
        if name in ("pin_memory", "record_stream"):
            return args[0]
        if args and isinstance(args[0], torch.Tensor) and memory.is_on_gpu(args[0]):
            if name in _ANSWERS:
                return _ANSWERS[name]
            if name in _HOST_ONLY and not kwargs.get("force"):
                raise TypeError(
                    f"can't convert {GPU} device type tensor to numpy. Use Tensor.cpu()"
                )
            if name in _READ_BY_THE_HOST | _HOST_ONLY:
                with memory.placing(on_gpu=False):
                    return func(args[0].clone(), *args[1:], **kwargs)

        wanted = kwargs.get("device")
        if name in ("cuda", "cpu"):
            func, args, kwargs, wanted = torch.Tensor.to, args[:1], {}, name
        elif name in ("to", "type_as") and len(args) > 1 and isinstance(args[1], torch.Tensor):
            wanted = "cuda" if memory.is_on_gpu(args[1]) else "cpu"
        elif name == "to" and len(args) > 1 and not isinstance(args[1], torch.dtype | None):
            wanted, args = args[1], (args[0], "cpu" if _is_gpu(args[1]) else args[1], *args[2:])
        kwargs.pop("pin_memory", None)
        if wanted is None:
            inputs = tensors_in(args, kwargs)
            on_gpu = any(map(memory.is_on_gpu, inputs)) if inputs else memory.is_gpu_default
        elif (on_gpu := _is_gpu(wanted)) and "device" in kwargs:
            kwargs["device"] = "cpu"

        with memory.placing(on_gpu):
            result = func(*args, **kwargs)
            may_be_misplaced = wanted is not None or name in _UNDISPATCHED or name == "as_tensor"
            if not (may_be_misplaced and isinstance(result, torch.Tensor) and result.is_cpu):
                return result
            if memory.is_on_gpu(result) == on_gpu:
                return result
            if name in _UNDISPATCHED and result.requires_grad:  # it must stay a leaf
                return result.detach().clone().requires_grad_()
            return result.clone()


def _is_gpu(device: Any) -> bool:
    return isinstance(device, int) or str(device).startswith(("cuda", "hip"))
