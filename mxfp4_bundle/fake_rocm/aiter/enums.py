"""`aiter.ops.enum`."""

import enum

__all__ = ["ActivationType", "QuantType"]

ActivationType = enum.IntEnum("ActivationType", "No Silu Gelu Swiglu", start=-1)
QuantType = enum.IntEnum(
    "QuantType", "No per_Tensor per_Token per_1x32 per_1x128 per_128x128", start=0
)
