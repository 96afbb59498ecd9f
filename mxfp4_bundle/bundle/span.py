"""One N and K with a range of M, which is what a kernel serves."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.problems.mxfp4.shape import Shape, sizes_in

RANGE = re.compile(r"\s*([0-9]{1,12})\s*(?:-|\u2013|\.\.)\s*([0-9].*)", re.DOTALL)


class Span(NamedTuple):
    shape: Shape  # the largest
    min_m: int

    def __str__(self) -> str:
        """`4x2880x512`, or `1-16x2880x512` for a range of M."""
        return str(self.shape) if self.min_m == self.shape.m else f"{self.min_m}-{self.shape}"

    @classmethod
    def parse(cls, text: str, pads: bool = False) -> "Span":
        match = RANGE.fullmatch(text)
        m, n, k = sizes_in(match[2] if match else text)
        shape = Shape.padded(m, n, k) if pads else Shape(m, n, k)
        return cls.checked(shape, int(match[1]) if match else shape.m)

    @classmethod
    def checked(cls, shape: Shape, min_m: int) -> "Span":
        if not 1 <= min_m <= shape.m:
            raise InputError(f"the range of M, {min_m}-{shape.m}, must run upwards from 1 or more")
        return cls(shape, min_m)

    @classmethod
    def of(cls, shape: "Shape | Span") -> "Span":
        return shape if isinstance(shape, Span) else cls(shape, shape.m)

    def at(self, m: int) -> Shape:
        return Shape(m, self.shape.n, self.shape.k)

    def between(self, min_m: int, max_m: int) -> "Span":
        return Span(self.at(max_m), min_m)

    def overlaps(self, other: "Span") -> bool:
        same_weights = (self.shape.n, self.shape.k) == (other.shape.n, other.shape.k)
        return same_weights and self.min_m <= other.shape.m and other.min_m <= self.shape.m

    def without(self, other: "Span") -> list["Span"]:
        if not self.overlaps(other):
            return [self]
        ends = (self.min_m, other.min_m - 1), (other.shape.m + 1, self.shape.m)
        return [self.between(low, high) for low, high in ends if low <= high]

    @property
    def samples(self) -> list[Shape]:
        """Where to judge it: at both ends, and at 16, 64, 256 and so on well between them."""
        inner = (4**power for power in range(2, 11) if self.min_m < 4**power < self.shape.m / 2)
        return [self.at(m) for m in sorted({self.min_m, *inner, self.shape.m})]


def outside(span: Span, others: Iterable[Span]) -> list[Span]:
    """The parts of a span that none of the others has."""
    parts = [span]
    for other in others:
        parts = [rest for part in parts for rest in part.without(other)]
    return parts
