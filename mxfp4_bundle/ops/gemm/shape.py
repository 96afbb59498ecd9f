"""GEMM shapes, and how they are spelled."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.ops.gemm.signature import gemm_most_rows, gemm_overflow
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.problems.size import Value


@dataclass(frozen=True, eq=False)
class Shape(OpSize):
    """C[m, n] = A[m, k] times B[n, k] transposed."""

    m: int
    n: int
    k: int
    op = "gemm"

    def __post_init__(self) -> None:
        super().__post_init__()
        if cause := gemm_overflow(self.m, self.n, self.k):
            raise InputError(cause)

    @classmethod
    def check(cls, name: str, value: Value) -> None:
        super().check(name.upper(), value)
        if name != "m" and int(value) % 64:
            raise InputError(f"{name.upper()} = {value} must be a multiple of 64")

    @classmethod
    def of(cls, values: Mapping[str, Any], pads: bool = False) -> Self:
        n, k = values.get("n"), values.get("k")
        if pads and isinstance(n, int) and isinstance(k, int):
            if k % 32:
                raise InputError(f"K = {k} must be a multiple of 32, the values that share a scale")
            values = {**values, "n": round_up(n, 64), "k": round_up(k, 64)}
        return super().of(values)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `4x2880x512`, in either case and with or without spaces."""
        return cls.of(values_in(text))

    @property
    def most_batch(self) -> int:
        return gemm_most_rows(self.n, self.k)

    def written(self, batch: int | str) -> dict[str, Any]:
        return self.values | {"m": batch}

    def spelled(self, batch: int | str) -> str:
        return f"{batch}x{self.n}x{self.k}"

    def to_json(self) -> dict[str, Any]:
        return self.values


def values_in(text: str) -> dict[str, Any]:
    """M stays text unless it is a number, since it may be a range."""
    found = re.fullmatch(
        r"([0-9][-0-9.\u2013\s]{0,40}?)\s*[xX\u00d7]\s*([0-9]{1,12})\s*[xX\u00d7]\s*([0-9]{1,12})",
        text.strip(),
    )
    if not found:
        raise InputError(f"{text[:60]!r} is not a shape; write MxNxK, such as 4x2880x512")
    return {
        "m": int(found[1]) if found[1].isdigit() else found[1],
        "n": int(found[2]),
        "k": int(found[3]),
    }
