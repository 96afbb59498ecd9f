"""The ways in which people write a shape, or a range of M with one N and K."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mxfp4_bundle.base.document import Node
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.span import RANGE, Span
from mxfp4_bundle.problems.mxfp4.shape import Shape

MAX_SHAPES = 512

_ENTRY_KEYS = ("m", "n", "k", "shape", "variant", "params", "calls")


@dataclass(frozen=True)
class Listing:
    """One item of `shapes`, before a variant is chosen for it."""

    span: Span
    node: Node
    fields: dict[str, Node]

    @property
    def calls(self) -> int:
        if (node := self.fields.get("calls")) and node.integer("calls") < 1:
            raise node.error("calls must be 1 or more")
        return node.integer("calls") if node else 0


def read_listings(shapes: Node) -> list[Listing]:
    items = shapes.items("shapes")
    if len(items) > MAX_SHAPES:
        raise items[MAX_SHAPES].error(f"more than the limit of {MAX_SHAPES} shapes")
    listings: list[Listing] = []
    for node in items:
        fields = node.fields("a shape", _ENTRY_KEYS) if node.kind == "mapping" else {}
        listing = Listing(_read_shape(node, fields), node, fields)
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


def _read_shape(node: Node, fields: dict[str, Node]) -> Span:
    if "shape" in fields:
        if fields.keys() & {"m", "n", "k"}:
            raise node.error("give either `shape` or m, n and k, not both")
        return _read_shape(fields["shape"], {})
    if node.kind == "scalar":
        with located(node):
            return Span.parse(node.scalar)
    if node.kind == "mapping":
        fields = node.fields("a shape", _ENTRY_KEYS, required=("m", "n", "k"))
        m, n, k = fields["m"], fields["n"], fields["k"]
    elif len(node.children) == 3:
        m, n, k = node.children
    else:
        raise node.error("write a shape as 4x2880x512, [4, 2880, 512] or {m: 4, n: 2880, k: 512}")
    (min_m, max_m), columns, depth = _read_rows(m), n.integer("n"), k.integer("k")
    # Each dimension alone first, so that the message names its own line.
    for place, alone in ((m, (max_m, 64, 64)), (n, (1, columns, 64)), (k, (1, 64, depth))):
        with located(place):
            Shape(*alone)
    with located(node):
        return Span.checked(Shape(max_m, columns, depth), min_m)


def _read_rows(node: Node) -> tuple[int, int]:
    if node.kind == "list":
        if len(node.children) != 2:
            raise node.error("write a range of M as 1-16 or [1, 16]")
        return node.children[0].integer("m"), node.children[1].integer("m")
    match = RANGE.fullmatch(node.text("m"))
    if match and re.fullmatch(r"[0-9]{1,12}", match[2]):
        return int(match[1]), int(match[2])
    return node.integer("m"), node.integer("m")


def _refuse_overlap(earlier: Listing, later: Listing) -> None:
    if (first := earlier.span).overlaps(second := later.span):
        clash = "is repeated (first" if first == second else f"overlaps {first} (listed"
        raise later.node.error(f"the shape {second} {clash} on line {earlier.node.line})")
