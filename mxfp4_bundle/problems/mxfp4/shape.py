"""GEMM shapes, their limits, and the leaderboard's cases."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import round_up

BOARD = "amd-mxfp4-mm"

# Kernels address every tensor with signed 32-bit byte offsets.
MAX_TENSOR_BYTES = 2**31 - 1
MAX_DIMENSION = 2**20


@dataclass(frozen=True, order=True)
class Shape:
    """C[m, n] = A[m, k] times B[n, k] transposed."""

    m: int
    n: int
    k: int

    def __post_init__(self) -> None:
        for name, value in (("M", self.m), ("N", self.n), ("K", self.k)):
            if not 1 <= value <= MAX_DIMENSION:
                raise InputError(f"{name} = {value} must be between 1 and {MAX_DIMENSION:,}")
            if name != "M" and value % 64:
                raise InputError(f"{name} = {value} must be a multiple of 64")
        rows = round_up(self.m, 256)  # the last tile forms offsets for rows that do not exist
        sizes = {"A": 2 * rows * self.k, "B": self.n * self.k // 2, "C": 2 * rows * self.n}
        for name, size in sizes.items():
            if size > MAX_TENSOR_BYTES:
                raise InputError(f"{self} is too large: 32-bit offsets into {name} would overflow")

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def parse(cls, text: str) -> "Shape":
        """Read `4x2880x512`, in either case and with or without spaces."""
        return cls(*sizes_in(text))

    @classmethod
    def padded(cls, m: int, n: int, k: int) -> "Shape":
        """The shape that serves a library's layer, which can have any N."""
        if k % 32:
            raise InputError(f"K = {k} must be a multiple of 32, the values that share a scale")
        return cls(m, round_up(n, 64), round_up(k, 64))

    @property
    def scale_shape(self) -> tuple[int, int]:
        """Rows and columns of B's shuffled scales, padding included."""
        return round_up(self.n, 256), round_up(self.k // 32, 8)


def sizes_in(text: str) -> list[int]:
    parts = re.split(r"\s*[xX\u00d7]\s*", text.strip())
    if len(parts) != 3 or not all(re.fullmatch(r"[0-9]{1,12}", part) for part in parts):
        raise InputError(f"{text[:60]!r} is not a shape; write MxNxK, such as 4x2880x512")
    return list(map(int, parts))


def most_rows(n: int, k: int) -> int:
    """The largest M within the limits."""
    return max(1, min(MAX_DIMENSION, MAX_TENSOR_BYTES // (2 * max(n, k))) // 256 * 256)


def distinct_shapes(shapes: Iterable[Shape | str]) -> list[Shape]:
    """The shapes that a caller names, each once. With none, a run would pass by doing nothing."""
    listed = [shapes] if isinstance(shapes, Shape | str) else shapes
    if not (found := list(dict.fromkeys(Shape.parse(str(shape)) for shape in listed))):
        raise InputError("no shapes were given")
    return found


# The leaderboard's shapes, each with the seed of its inputs.
TEST_SEEDS = {
    Shape(8, 2112, 7168): 124,
    Shape(16, 3072, 1536): 6635,
    Shape(64, 3072, 1536): 45,
    Shape(256, 2880, 512): 78,
}
BENCHMARK_SEEDS = {
    Shape(4, 2880, 512): 4565,
    Shape(16, 2112, 7168): 15,
    Shape(32, 4096, 512): 457,
    Shape(32, 2880, 512): 54,
    Shape(64, 7168, 2048): 687,
    Shape(256, 3072, 1536): 7856,
}
LEADERBOARD_SEEDS = TEST_SEEDS | BENCHMARK_SEEDS
