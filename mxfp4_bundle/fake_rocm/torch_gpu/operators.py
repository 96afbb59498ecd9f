"""What one of torch's operators does with its arguments on a GPU, as far as streams can tell."""

import numbers
import re
from collections.abc import Callable
from typing import Any

import torch

from mxfp4_bundle.fake_rocm import private
from mxfp4_bundle.fake_rocm.torch_gpu.memory import tensors_in

Pick = Callable[[torch.Tensor], torch.Tensor]

_OVERWRITES = {"zero_", "fill_", "copy_"}
# These use only some elements of their first argument: those that this operator would select,
# given this many of the following arguments.
_SELECTING = {
    **dict.fromkeys(("index", "_index_put_impl_"), ("index", 1)),
    **dict.fromkeys(("index_select", "index_copy_", "index_add_"), ("index_select", 2)),
    **dict.fromkeys(("index_fill_", "index_reduce_"), ("index_select", 2)),
    **dict.fromkeys(("gather", "scatter_", "scatter_add_", "scatter_reduce_"), ("gather", 2)),
    **dict.fromkeys(("take", "put_"), ("take", 1)),
}
# These read a value on the host although no tag says so, as an NVIDIA H100 showed.
_ALSO_WAIT = re.compile(
    r"aten\.(histc|isin|segment_reduce|cholesky|_?linalg_(eig\w*|svd|matrix_exp))\."
    r"|aten\.((index|masked)_fill_\.\w*Tensor|normal\.\w+_Tensor)"
)
_MASKS = (torch.bool, torch.uint8)


class Operator:
    def __init__(self, qualified_name: str) -> None:
        self.name, _, overload = qualified_name.removeprefix("aten::").partition(".")
        self.op = op = getattr(getattr(torch.ops.aten, self.name), overload or "default")
        arguments = private.schema_of(op).arguments
        self._names = [argument.name for argument in arguments]
        self._tensors = [at for at, each in enumerate(arguments) if str(each.type) == "Tensor"]
        self._outs = {argument.name for argument in arguments if argument.is_out}
        self._written = {a.name for a in arguments if a.alias_info and a.alias_info.is_write}
        self.is_seeded = torch.Tag.nondeterministic_seeded in op.tags
        self.tells_the_host = torch.Tag.data_dependent_output in op.tags
        self._has_cpu_kernel = private.has_computed_kernel(qualified_name, "CPU")

    def on_cpu(self, *args: Any, **kwargs: Any) -> Any:
        if self.name.startswith("_use_"):  # whether to call one of the vendor's libraries
            return False
        if not self._has_cpu_kernel:
            if decomposition := private.decompositions.get(self.op):
                return decomposition(*args, **kwargs)
            raise NotImplementedError(
                f"{self.op} is not modelled: torch has it only for a real GPU"
            )
        # A number that C++ had wrapped in a tensor arrives bare, and may need another overload.
        is_bare = any(
            isinstance(args[at], numbers.Number) for at in self._tensors if at < len(args)
        )
        return (self.op.overloadpacket if is_bare else self.op)(*args, **kwargs)

    def mutated(self, args: Any, kwargs: Any) -> list[torch.Tensor]:
        given, written = self._by_name(args, kwargs), self._written
        if self.name == "native_batch_norm" and given["training"]:  # its schema does not say so
            written = written | {"running_mean", "running_var"}
        return tensors_in([value for name, value in given.items() if name in written])

    def read(self, args: Any, kwargs: Any) -> list[torch.Tensor]:
        is_filled = self.name in _OVERWRITES or (self.name.endswith("_") and self.is_seeded)
        given = self._by_name(args, kwargs)
        return tensors_in([given[name] for name in given if name not in self._outs][is_filled:])

    def pick(self, args: Any) -> Pick | None:
        """Selects the elements of the first argument that it uses, unless that is all."""
        if self.name not in _SELECTING or not args[0].dim():
            return None
        name, count = _SELECTING[self.name]
        return lambda tensor: getattr(torch.ops.aten, name)(tensor, *args[1 : 1 + count])

    def waits(self, args: Any, kwargs: Any) -> bool:
        """Whether the host waits for the stream, because it needs values or moves them."""
        if self.name == "copy_":
            destination, source, *non_blocking = args
            is_pageable = destination.is_cpu and not destination.is_pinned()
            is_from_host = isinstance(source, numbers.Number) or source.is_cpu
            return destination.is_cpu != is_from_host and (is_pageable or not any(non_blocking))
        if self.name in ("index", "_index_put_impl_"):
            indices = tensors_in(args[1])
            is_mask = [index.dtype in _MASKS for index in indices]
            fills = is_mask == [True] and self.name != "index" and args[2].is_cpu
            return any(t.is_cpu and t.dim() for t in indices) or (any(is_mask) and not fills)
        if _ALSO_WAIT.match(str(self.op)):
            return all(tensor.is_cuda for tensor in tensors_in(args))
        is_sized_by_values = torch.Tag.dynamic_output_shape in self.op.tags
        return self.tells_the_host or (is_sized_by_values and not kwargs.get("output_size"))

    def require_one_device(self, args: Any, kwargs: Any) -> None:
        if self.name == "copy_" or "ctc_loss" in self.name:
            return
        takes_cpu_indices = self.name in ("index", "_index_put_impl_") and args[0].is_cuda
        operands = tensors_in((args[0], *args[2:]) if takes_cpu_indices else args, kwargs)
        strangers = [t for t in operands if t.dim()] + self.mutated(args, kwargs)
        if not all(tensor.is_cuda for tensor in strangers):
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"cuda:0 and cpu! (in torch.{self.name})"
            )

    def _by_name(self, args: Any, kwargs: Any) -> dict[str, Any]:
        return dict(zip(self._names, args, strict=False)) | kwargs
