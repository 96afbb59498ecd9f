"""Runs on the CPU what torch has only for GPUs, where a change of type serves."""

import contextlib
from typing import Any

import torch

from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.torch_gpu.junk import tensors_in, written_by

PRODUCTS = {
    *("mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "convolution"),
    *("matmul", "linear", "einsum", "tensordot", "_scaled_mm", "_scaled_mm_v2", "_int_mm"),
}
_HALVES = (torch.float16, torch.bfloat16)


def call(func: Any, args: Any, kwargs: Any) -> Any:
    name = func.overloadpacket.__name__
    if name in PRODUCTS and not name.startswith("_"):
        if str(func).endswith(".dtype"):  # a result of another type
            (*operands, dtype), plain = args, func.overloadpacket.default
            return plain(*(each.float() for each in operands), **kwargs).to(dtype)
        if (
            tensors_in(args)[0].dtype in _HALVES
        ):  # in fp32, as a GPU sums them, and many times as fast
            return _widened(func, args, kwargs, torch.int64)
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:  # which NotImplementedError is too
        if "not implemented for '" not in str(error):
            raise
        for integers_as in (torch.int64, torch.float64):
            with contextlib.suppress(RuntimeError):
                return _widened(func, args, kwargs, integers_as)
        raise


def _widened(func: Any, args: Any, kwargs: Any, integers_as: torch.dtype) -> Any:
    narrow: dict[torch.dtype, torch.dtype] = {}  # the first type that became each wide one

    def widen(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_floating_point():
            wide = torch.float32 if tensor.element_size() < 4 else tensor.dtype
        else:
            wide = (
                tensor.dtype if tensor.dtype == torch.bool or tensor.is_complex() else integers_as
            )
        narrow.setdefault(wide, tensor.dtype)
        return tensor.to(wide)

    if not tensors_in(args) and (dtype := kwargs.get("dtype")):  # it makes a tensor from nothing
        made_as = torch.float32 if dtype.is_floating_point else integers_as
        return func(*args, **kwargs | {"dtype": made_as}).to(dtype)
    if func.overloadpacket.__name__ in PRODUCTS and len({t.dtype for t in tensors_in(args)}) > 1:
        return func(*args, **kwargs)  # which a GPU refuses too
    wide_args, wide_kwargs = private.tree_map_only(torch.Tensor, widen, (args, kwargs))
    result = func(*wide_args, **wide_kwargs)
    if not private.schema_of(func).is_mutable:
        return private.tree_map_only(
            torch.Tensor, lambda t: t.to(narrow.get(t.dtype, t.dtype)), result
        )
    pairs = zip(tensors_in(wide_args, wide_kwargs), tensors_in(args, kwargs), strict=True)
    originals = {id(widened): tensor for widened, tensor in pairs}
    for wide in written_by(func, wide_args, result):
        original = originals[id(wide)]
        (original if original.shape == wide.shape else original.resize_(wide.shape)).copy_(wide)
    return private.tree_map_only(torch.Tensor, lambda wide: originals[id(wide)], result)
