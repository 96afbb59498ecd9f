"""One layer with a range of batches, which is what a kernel serves."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.ops.op import Op, OpSize
from mxfp4_bundle.ops.registry import read_values

_RANGE = re.compile(r"\s*([0-9]{1,12})\s*(?:-|\u2013|\.\.)\s*([0-9]{1,12})\s*")


def range_in(batch: Any) -> tuple[Any, Any]:
    """Both ends of `1-16`. Anything else is both ends itself."""
    match = _RANGE.fullmatch(str(batch))
    return (int(match[1]), int(match[2])) if match else (batch, batch)


class Span(NamedTuple):
    shape: OpSize  # the largest
    min_batch: int

    def __str__(self) -> str:
        """`4x2880x512`, or `1-16x2880x512` for a range."""
        return self.shape.spelled(self.batches)

    @property
    def batches(self) -> int | str:
        top = self.shape.batch
        return top if self.min_batch == top else f"{self.min_batch}-{top}"

    @classmethod
    def parse(cls, text: str, pads: bool = False) -> "Span":
        return cls.from_values(*read_values(text), pads)

    @classmethod
    def from_values(cls, op: Op, values: Mapping[str, Any], pads: bool = False) -> "Span":
        batch = op.size.names()[0]
        low, high = range_in(values.get(batch))
        shape = op.size.of({**values, batch: high} if batch in values else values, pads)
        if not 1 <= low <= high:
            name = batch.upper() if len(batch) == 1 else batch
            raise InputError(f"the range of {name}, {low}-{high}, must run upwards from 1 or more")
        return cls(shape, low)

    @classmethod
    def of(cls, shape: "OpSize | Span") -> "Span":
        return shape if isinstance(shape, Span) else cls(shape, shape.batch)

    def at(self, batch: int) -> OpSize:
        return self.shape.at(batch)

    def between(self, low: int, high: int) -> "Span":
        return Span(self.at(high), low)

    def overlaps(self, other: "Span") -> bool:
        meets = self.min_batch <= other.shape.batch and other.min_batch <= self.shape.batch
        return meets and self.shape.layer == other.shape.layer

    def without(self, other: "Span") -> list["Span"]:
        if not self.overlaps(other):
            return [self]
        ends = (self.min_batch, other.min_batch - 1), (other.shape.batch + 1, self.shape.batch)
        return [self.between(low, high) for low, high in ends if low <= high]

    @property
    def ends(self) -> list[OpSize]:
        return [self.at(self.min_batch), self.shape]

    @property
    def samples(self) -> list[OpSize]:
        """Where to judge it: at both ends, and at 16, 64, 256 and so on well between them."""
        low, high = self.min_batch, self.shape.batch
        inner = (4**power for power in range(2, 11) if low < 4**power < high / 2)
        return [self.at(batch) for batch in sorted({low, *inner, high})]


def outside(span: Span, others: Iterable[Span]) -> list[Span]:
    """The parts of a span that none of the others has."""
    parts = [span]
    for other in others:
        parts = [rest for part in parts for rest in part.without(other)]
    return parts
