"""Storages and DLPack, where torch's C++ names a device at compile time and not through hooks."""

import ctypes
from typing import Any

import torch

from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm.torch_gpu import native
from mxfp4_bundle.fake_rocm.torch_gpu.memory import TensorMemory

_DL_CUDA, _DL_ROCM = 2, 10
_DEVICE_TYPE_AT = {b"dltensor": 8, b"dltensor_versioned": 40}  # in what each capsule points at
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def install(memory: TensorMemory) -> None:
    construct = torch.UntypedStorage.__new__

    def new(kind: Any, *args: Any, device: Any = None, **named: Any) -> torch.UntypedStorage:
        if device is None or torch.device(device).type != "cuda":
            return construct(kind, *args, **named, **{} if device is None else {"device": device})
        [content] = args or [named.get("size", 0)]
        make: Any = torch.empty if isinstance(content, int) else torch.tensor
        return make(content, dtype=torch.uint8, device=device).untyped_storage()

    patching.replace(torch.UntypedStorage, __new__=staticmethod(new))

    @patching.around(torch.UntypedStorage, "resize_")
    def resize(original: Any, storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
        if storage.device.type != "cuda":
            return original(storage, size)
        handle = private.storage_handle.__get__(storage)
        if error := memory.following(
            storage, lambda: native.library().resize_storage(handle, size)
        ):
            raise RuntimeError(error.decode())
        return storage

    def export(original: Any, *args: Any, **named: Any) -> Any:
        return _relabelled(original(*args, **named), _DL_CUDA, _DL_ROCM)

    for name in private.DLPACK_EXPORTS:
        patching.around(private.bindings, name)(export)
    for module in (torch, torch.utils.dlpack):
        patching.around(module, "to_dlpack")(export)

    @patching.around(private.bindings, private.DLPACK_IMPORT)
    def take(original: Any, capsule: Any) -> torch.Tensor:
        return original(_relabelled(capsule, _DL_ROCM, _DL_CUDA))


def _relabelled(capsule: Any, old: int, new: int) -> Any:
    if (name := _capsule_name(capsule)) in _DEVICE_TYPE_AT:
        field = ctypes.c_int32.from_address(_capsule_pointer(capsule, name) + _DEVICE_TYPE_AT[name])
        if field.value == old:
            field.value = new
    return capsule
