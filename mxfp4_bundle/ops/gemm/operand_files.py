"""Reads a user's own A and B."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from mxfp4_bundle import mxfp4
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.ops.gemm.operands import Operands
from mxfp4_bundle.ops.gemm.shape import Shape


def read_operands(path: Path, device: str = "cpu") -> Operands:
    """Reads `a` [M, K] and `b` [N, K], named in either case, from .npz, .pt or .safetensors."""
    try:
        stored = {str(name).lower(): value for name, value in _load(path).items()}
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or (str(error) or "it is damaged").splitlines()[0]
        raise InputError(f"cannot read {path}: {cause[:200]}") from None
    a, b = (_matrix(path, stored, name).to(device) for name in "ab")
    if a.shape[1] != b.shape[1]:
        sizes = f"a is {list(a.shape)} and b is {list(b.shape)}"
        raise InputError(f"{path}: {sizes}, but they must be [M, K] and [N, K]")
    try:
        Shape(len(a), *b.shape)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Operands(a, b, *mxfp4.quantize(b))


def _load(path: Path) -> Any:
    """The file's tensors by name. None of these readers runs code from the file."""
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return np.load(path, allow_pickle=False)
    if suffix in (".pt", ".pth"):
        stored = torch.load(path, map_location="cpu", weights_only=True)
        return dict(zip("ab", stored, strict=False)) if isinstance(stored, list | tuple) else stored
    if suffix == ".safetensors":
        from safetensors.torch import load_file

        return load_file(path)
    raise InputError(f"{path} must be an .npz, .pt or .safetensors file")


def _matrix(path: Path, stored: dict[str, Any], name: str) -> torch.Tensor:
    if name not in stored:
        raise InputError(f"{path} has no `{name}`; it holds {', '.join(stored)[:200] or 'nothing'}")
    try:
        tensor = torch.as_tensor(stored[name]).detach()
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{path}: `{name}` is not an array of numbers") from None
    if tensor.dtype == torch.uint16:  # as `--keep` saves bf16
        tensor = tensor.view(torch.bfloat16)
    if tensor.dim() != 2 or not tensor.is_floating_point() or tensor.element_size() < 2:
        found = f"{tensor.dtype} of size {list(tensor.shape)}"
        raise InputError(f"{path}: `{name}` must be a matrix of floats, not {found}")
    tensor = tensor.to(torch.bfloat16, memory_format=torch.contiguous_format, copy=True)
    if not tensor.isfinite().all():
        raise InputError(f"{path}: `{name}` holds an infinity or a NaN, which has no right result")
    return tensor
