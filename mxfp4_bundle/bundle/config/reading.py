"""Reads shapes.yaml and settles each shape's variant and parameters."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from mxfp4_bundle.base.document import Node, parse_document, parse_literal
from mxfp4_bundle.base.files import DATA_DIR, read_text
from mxfp4_bundle.bundle.config.shapes import Listing, located, read_listings
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants import Catalog, Choice
from mxfp4_bundle.ops.op import Op, OpSize
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.ops.registry import GEMM, op_of_board

FILE_NAME = "shapes.yaml"
MAX_CONFIG_BYTES = 131_072
TARGETS = ("leaderboard", "library")
FALLBACKS = ("generic", "aiter", "error")

_GPU = "MI355X"


@dataclass(frozen=True)
class Entry:
    choice: Choice
    line: int = 0
    calls: int = 1  # of the layer in a step of its model

    @property
    def shape(self) -> OpSize:
        """For a range of M, the largest shape."""
        return self.choice.shape

    @property
    def min_batch(self) -> int:
        return self.choice.min_batch

    def serves(self, shape: OpSize) -> bool:
        return self.choice.span.overlaps(Span.of(shape))


@dataclass(frozen=True)
class Config:
    path: Path | None
    named_board: str  # if the file names one
    gpu: str
    fallback: str
    entries: tuple[Entry, ...]
    catalog: Catalog
    target: str = "leaderboard"  # what `build` makes unless it is told

    @classmethod
    def from_choices(
        cls,
        catalog: Catalog,
        choices: Iterable[Choice],
        fallback: str = "error",
        target: str = "leaderboard",
    ) -> "Config":
        """A config with no file, such as one candidate to try."""
        entries = tuple(map(Entry, choices))
        return cls(None, "", _GPU, fallback, entries, catalog, target)

    @property
    def ops(self) -> list[Op]:
        """Those of its shapes, or else that of its board."""
        listed = dict.fromkeys(entry.choice.variant.op for entry in self.entries)
        return list(listed) or [op_of_board(self.named_board) or GEMM]

    @property
    def leaderboard(self) -> str:
        return self.named_board or self.ops[0].board

    @property
    def problem(self) -> OpProblem:
        """What the file that it builds is judged by."""
        return OpProblem(self.ops[0], self.target == "library", self.named_board)

    def with_only(self, choices: Iterable[Choice], fallback: str = "error") -> "Config":
        """Other kernels for the same project, and so for the same target."""
        return replace(self, entries=tuple(map(Entry, choices)), fallback=fallback)

    def entry_for(self, shape: OpSize) -> Entry | None:
        return next((entry for entry in self.entries if entry.serves(shape)), None)


def find_config(path: Path | None = None) -> Path:
    """The given file, else ./shapes.yaml, else the packaged one."""
    return path or (Path(FILE_NAME) if os.path.lexists(FILE_NAME) else DATA_DIR / FILE_NAME)


def load_config(path: Path | str | None = None) -> Config:
    path = find_config(Path(path) if path else None)
    return parse_config(read_text(path, MAX_CONFIG_BYTES), path)


def read_fields(text: str, path: Path) -> dict[str, Node]:
    keys = ("leaderboard", "gpu", "target", "shapes", "fallback")
    return parse_document(text, str(path)).fields("the file", keys, required=["shapes"])


def parse_config(text: str, path: Path) -> Config:
    fields = read_fields(text, path)
    leaderboard, gpu = (
        _word(fields[key], key) if key in fields else default
        for key, default in (("leaderboard", ""), ("gpu", _GPU))
    )
    fallback = (
        fields["fallback"].option("fallback", FALLBACKS) if "fallback" in fields else "generic"
    )
    listings = read_listings(fields["shapes"])
    if not listings and fallback == "error":
        raise fields["shapes"].error("with no shapes and `fallback: error`, nothing could run")
    target = fields["target"].option("target", TARGETS) if "target" in fields else Config.target
    catalog = Catalog(path.parent, target)
    entries = tuple(
        Entry(choice, listing.node.line, listing.calls)
        for listing in listings
        for choice in _choices(listing, catalog)
    )
    return Config(path, leaderboard, gpu, fallback, entries, catalog, target)


def _word(node: Node, what: str) -> str:
    word = node.text(what)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", word):
        raise node.error(f"{what} must be one word of letters, digits and `_.-`, not {word[:60]!r}")
    return word


def _choices(listing: Listing, catalog: Catalog) -> list[Choice]:
    fields = listing.fields
    name = fields["variant"].text("variant") if "variant" in fields else None
    pairs = fields["params"].pairs("params") if "params" in fields else []
    params = {key.scalar: parse_literal(value.text(key.scalar[:60])) for key, value in pairs}
    if name is not None:
        with located(fields["variant"]):
            variant = catalog.variant(name)
        for key, _ in pairs:
            with located(key):
                variant.param_name(key.scalar)
    with located(listing.node):
        if name is None and not params:
            return catalog.cover(listing.span)
        return [catalog.choose(listing.span.shape, name, params, listing.span.min_batch)]
