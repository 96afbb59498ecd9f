"""Runs an operation on the CPU with a GPU's arithmetic: half types are summed in fp32, and rounded
once. A change of type also serves where the CPU has no kernel for one."""

import contextlib
import re
from typing import Any

import torch

from mxfp4_bundle.fake_rocm.torch_gpu.memory import mapped, tensors_in
from mxfp4_bundle.fake_rocm.torch_gpu.operators import Operator

PRODUCTS = {
    *("mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "vdot", "convolution"),
    *("_scaled_mm", "_scaled_mm_v2", "_int_mm", "_grouped_mm"),
}
_HALVES = (torch.float16, torch.bfloat16)
# The CPU's kernels for these round as they go, or round a scalar operand first.
_IN_FP32 = re.compile(
    r"mm$|mv$|dot$|conv|softmax|_norm|sum|mean|prod$|^var|^std|avg_pool|upsample|grid_sampler"
    r"|loss|embedding|^add|^sub|^lerp|^pow|^div|_backward"
    r"|logit|polygamma|rsqrt|entr|i0e|xlog"
)
_KEPT_IN_FP32 = re.compile(r"(layer|batch|group|rms|weight)_norm")  # their results after the first
_LACKING = re.compile(r"not implemented for '|[uU]nsupported dtype|not supported on CPU")


def call(operator: Operator, args: Any, kwargs: Any) -> Any:
    name, op = operator.name, operator.op
    if name in PRODUCTS and ".dtype" in str(op):  # a result of another type
        (*operands, dtype), options = args, dict(kwargs)
        out = options.pop("out", None)
        product = op.overloadpacket.default(*(each.float() for each in operands), **options)
        return product.to(dtype) if out is None else out.resize_(product.shape).copy_(product)
    if "softmax" in name and args[-1] is True:  # half_to_float
        return op(args[0].float(), *args[1:-1], False)
    if _IN_FP32.search(name) and not name.startswith("_scaled") and _is_half(name, args, kwargs):
        return _widened(operator, args, kwargs, None)
    try:
        return operator.on_cpu(*args, **kwargs)
    except RuntimeError as error:  # which NotImplementedError is too
        if not _LACKING.search(str(error)):
            raise
        for integers_as in (torch.int64, torch.float64):
            with contextlib.suppress(RuntimeError):
                return _widened(operator, args, kwargs, integers_as)
        raise NotImplementedError(f"{op} is not modelled for these types: {error}") from None


def _is_half(name: str, args: Any, kwargs: Any) -> bool:
    """Whether it works in one half type. A mixture stays, to be promoted or refused."""
    floats = [t for t in tensors_in(args, kwargs) if t.is_floating_point() or t.is_complex()]
    types = {t.dtype for t in floats if t.dim()} or {t.dtype for t in floats}
    types |= {each for each in (*args, *kwargs.values()) if isinstance(each, torch.dtype)}
    is_uniform = len(types) == 1 or _KEPT_IN_FP32.search(name)
    return bool(is_uniform and types.intersection(_HALVES))


def _widened(operator: Operator, args: Any, kwargs: Any, integers_as: torch.dtype | None) -> Any:
    narrow: dict[torch.dtype, torch.dtype] = {}  # the first narrower type that became each wide one

    def wider(dtype: torch.dtype) -> torch.dtype:
        if dtype.is_floating_point:
            wide = torch.float32 if dtype.itemsize < 4 else dtype
        else:
            wide = dtype if dtype == torch.bool or dtype.is_complex else integers_as or dtype
        if wide != dtype:
            narrow.setdefault(wide, dtype)
        return wide

    def widen(value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return wider(value)
        return mapped(lambda tensor: tensor.to(wider(tensor.dtype)), value)

    wide_args, wide_kwargs = list(map(widen, args)), {k: widen(v) for k, v in kwargs.items()}
    result = operator.on_cpu(*wide_args, **wide_kwargs)
    pairs = zip(
        operator.mutated(wide_args, wide_kwargs), operator.mutated(args, kwargs), strict=True
    )
    originals = {}
    for wide, original in pairs:
        (original if original.shape == wide.shape else original.resize_(wide.shape)).copy_(wide)
        originals[id(wide)] = original
    keeps_statistics = _KEPT_IN_FP32.search(operator.name) and "backward" not in operator.name
    statistics = set(map(id, tensors_in(result)[1:])) if keeps_statistics else set()

    def narrowed(wide: torch.Tensor) -> torch.Tensor:
        if id(wide) in originals or id(wide) in statistics:
            return originals.get(id(wide), wide)
        return wide.to(narrow.get(wide.dtype, wide.dtype))

    return mapped(narrowed, result)
