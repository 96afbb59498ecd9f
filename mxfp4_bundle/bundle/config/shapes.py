"""The ways in which people write a shape, or a range of batches with one layer."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from mxfp4_bundle.base.document import Node
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.span import Span, range_in
from mxfp4_bundle.ops.op import Op
from mxfp4_bundle.ops.registry import GEMM, OPS

MAX_SHAPES = 512

_ENTRY_KEYS = ("op", "shape", "variant", "params", "calls")


@dataclass(frozen=True)
class Listing:
    """One item of `shapes`, before a variant is chosen for it."""

    span: Span
    node: Node
    fields: dict[str, Node]

    @property
    def calls(self) -> int:
        if (node := self.fields.get("calls")) and node.integer("calls") < 0:
            raise node.error("calls must be 0 or more")
        return node.integer("calls") if node else 1


def read_listings(shapes: Node) -> list[Listing]:
    items = shapes.items("shapes")
    if len(items) > MAX_SHAPES:
        raise items[MAX_SHAPES].error(f"more than the limit of {MAX_SHAPES} shapes")
    listings: list[Listing] = []
    for node in items:
        fields = _fields(node) if node.kind == "mapping" else {}
        listing = Listing(_read_shape(node), node, fields)
        for earlier in listings:
            _refuse_overlap(earlier, listing)
        listings.append(listing)
    return listings


@contextmanager
def located(node: Node) -> Iterator[None]:
    """Give a node's file and line to an error that has none."""
    try:
        yield
    except InputError as error:
        raise node.error(error) from None


def _op_of(node: Node) -> Op:
    pairs = node.pairs("a shape") if node.kind == "mapping" else []
    named = (value for key, value in pairs if key.scalar.strip().lower() == "op")
    return next((OPS[each.option("op", OPS)] for each in named if each.kind != "nothing"), GEMM)


def _fields(node: Node, required: Collection[str] = ()) -> dict[str, Node]:
    return node.fields("a shape", (*_op_of(node).size.names(), *_ENTRY_KEYS), required)


def _read_shape(node: Node) -> Span:
    if node.kind == "scalar":
        with located(node):
            return Span.parse(node.scalar)
    op = _op_of(node)
    names, defaults = op.size.names(), op.size.defaults()
    if node.kind == "mapping" and (whole := _fields(node).get("shape")):
        if _fields(node).keys() & names:
            raise node.error(
                f"give either `shape` or {', '.join(names[:-1])} and {names[-1]}, not both"
            )
        return _read_shape(whole)
    if node.kind == "mapping":
        fields = _fields(node, [name for name in names if name not in defaults])
    elif len(node.children) == len(names):
        fields = dict(zip(names, node.children, strict=True))
    else:
        raise node.error("write a shape as 4x2880x512, [4, 2880, 512] or {m: 4, n: 2880, k: 512}")
    low, high = _read_batches(fields[names[0]], names[0])
    values: dict[str, Any] = {names[0]: high}
    for name in filter(fields.__contains__, names):
        if isinstance(defaults.get(name), str):
            values[name] = fields[name].text(name).lower()
        elif name not in values:
            values[name] = fields[name].integer(name)
        with located(fields[name]):  # each alone first, so that the message names its own line
            op.size.check(name, values[name])
    with located(node):
        return Span.from_values(op, values | {names[0]: f"{low}-{high}"})


def _read_batches(node: Node, name: str) -> tuple[int, int]:
    if node.kind == "list":
        if len(node.children) != 2:
            raise node.error("write a range as 1-16 or [1, 16]")
        return node.children[0].integer(name), node.children[1].integer(name)
    low, high = range_in(node.text(name))
    return (low, high) if isinstance(low, int) else (node.integer(name), node.integer(name))


def _refuse_overlap(earlier: Listing, later: Listing) -> None:
    if (first := earlier.span).overlaps(second := later.span):
        clash = "is repeated (first" if first == second else f"overlaps {first} (listed"
        raise later.node.error(f"the shape {second} {clash} on line {earlier.node.line})")
