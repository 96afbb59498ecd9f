"""What a kernel requires of each tensor."""

import math
from typing import Any, NamedTuple

# Each as torch spells it, with the preferred one first.
BF16_TYPES = ("bfloat16",)
FP4_TYPES = ("float4_e2m1fn_x2", "uint8")
E8M0_TYPES = ("float8_e8m0fnu", "uint8")
ELEMENT_BYTES = {"bfloat16": 2, "float32": 4, "int32": 4}

# Kernels address memory with signed 32-bit byte offsets, which they form for whole tiles of rows.
MAX_TENSOR_BYTES = 2**31 - 1
MAX_DIMENSION = 2**20
MAX_TILE_ROWS = 256


def next_multiple(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def has_dtype(tensor: Any, dtypes: tuple[str, ...]) -> bool:
    return str(tensor.dtype).removeprefix("torch.") in dtypes


def is_dense(tensor: Any) -> bool:
    return tensor.is_contiguous() and tensor.data_ptr() % 16 == 0


class TensorSpec(NamedTuple):
    name: str
    dtypes: tuple[str, ...]
    size: tuple[int, ...]

    @property
    def bytes(self) -> int:
        return math.prod(self.size) * ELEMENT_BYTES.get(self.dtypes[0], 1)

    def check(self, tensor: Any, device: Any) -> None:
        name, dtypes, size = self
        if not has_dtype(tensor, dtypes):
            raise TypeError(f"{name} must have dtype torch.{dtypes[0]}, not {tensor.dtype}")
        if tuple(tensor.shape) != size:
            raise ValueError(f"{name} must have size {size}, not {tuple(tensor.shape)}")
        if not tensor.is_cuda or tensor.device != device:
            raise ValueError(f"{name} is on {tensor.device}; inputs must share one GPU")
        if not is_dense(tensor):
            raise ValueError(f"{name} must be contiguous and aligned to 16 bytes")
