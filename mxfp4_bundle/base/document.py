"""YAML as a tree of located text, for shapes.yaml, task.yml and variants' front matter.

Scalars stay text until the reader says what it wants, so `4` and `"4"` are alike and no tag runs.
"""

import difflib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from ruamel.yaml import YAML, YAMLError, events

from mxfp4_bundle.base.errors import InputError

MAX_DEPTH = 8
MAX_ALIASES = 256
MAX_NODES = 20_000  # counted with aliases expanded

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def unknown(what: str, name: str, known: Collection[str]) -> str:
    """A message for a name that is not known, with the nearest one that is."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name[:60].lower(), by_lower_case, n=1)
    hint = f"; did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
    return f"unknown {what} {name[:60]!r}{hint} (known: {', '.join(known) or 'none'})"


def parse_literal(text: str) -> int | bool | str:
    """A whole number, true or false, or else the text itself."""
    if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return int(text)
    return {"true": True, "false": False}.get(text.lower(), text)


@dataclass(frozen=True)
class Node:
    """A scalar, a list or a mapping (as pairs), with its place in the file."""

    kind: str
    file: str
    line: int
    start: int
    end: int
    scalar: str = ""
    children: tuple["Node", ...] = ()  # a mapping's keys and values alternate
    size: int = 1
    anchored: tuple[int, int] | None = None  # for an alias, the start and end of what it repeats

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.where}: {cause}")

    def text(self, what: str) -> str:
        if self.kind != "scalar":
            raise self.error(f"{what} must be a single value, not {self._description}")
        return self.scalar

    def integer(self, what: str) -> int:
        value = parse_literal(self.text(what))
        if type(value) is not int:
            raise self.error(f"{what} must be a whole number, not {self._description}")
        return value

    def boolean(self, what: str) -> bool:
        value = _BOOLEANS.get(self.text(what).lower())
        if value is None:
            raise self.error(f"{what} must be true or false, not {self._description}")
        return value

    def option(self, what: str, known: Collection[str]) -> str:
        value = self.text(what).lower()
        if value not in known:
            raise self.error(unknown(what, self.scalar, known))
        return value

    def items(self, what: str) -> tuple["Node", ...]:
        if self.kind != "list":
            raise self.error(f"{what} must be a list, not {self._description}")
        return self.children

    def pairs(self, what: str) -> list[tuple["Node", "Node"]]:
        """Keys and values in order, `<<` merged in. Keys that differ only in case are repeats."""
        if self.kind != "mapping":
            raise self.error(f"{what} must be `key: value` pairs, not {self._description}")
        found: dict[str, tuple[Node, Node]] = {}
        for key, value in zip(self.children[::2], self.children[1::2], strict=True):
            name = key.text("a key").lower()
            if name in found:
                first = found[name][0].line
                raise key.error(f"the key {key.scalar[:60]!r} is repeated (first on line {first})")
            found[name] = key, value
        if merged := found.pop("<<", None):
            found = {pair[0].scalar.lower(): pair for pair in merged[1].pairs("`<<`")} | found
        return list(found.values())

    def fields(
        self, what: str, known: Collection[str], required: Collection[str] = ()
    ) -> dict[str, "Node"]:
        """Values by their key in lower case. A key with no value counts as left out."""
        named = {key.option("key", known): value for key, value in self.pairs(what)}
        fields = {name: value for name, value in named.items() if value.kind != "nothing"}
        for name in required:
            if name not in fields:
                raise named.get(name, self).error(f"{what} needs a value for `{name}`")
        return fields

    @property
    def _description(self) -> str:
        nouns = {"list": "a list", "mapping": "a mapping", "nothing": "left empty"}
        return nouns.get(self.kind) or repr(self.scalar[:60])


def parse_document(text: str, file: str, first_line: int = 1) -> Node:
    """Read one YAML document, refusing it as soon as it passes a limit."""
    try:
        return _Composer(text, file, first_line).document()
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        cause = cause.replace("'<stream end>'", "the end of the file")
        if "'\\t'" in cause:
            cause = "found a tab; use spaces"
        elif (context := getattr(error, "context_mark", None)) and context.line != line:
            cause += f" ({getattr(error, 'context', '')} from line {context.line + first_line})"
        raise InputError(f"{file}:{line + first_line}: broken YAML: {cause}") from None
    except (AssertionError, ValueError, OverflowError) as error:  # a bad version or escape
        raise InputError(f"{file}:{first_line}: broken YAML: {error}") from None


class _Composer:
    def __init__(self, text: str, file: str, first_line: int) -> None:
        spaced = text.replace("\u00a0", " ")  # pasted from a web page; it looks like a space
        self.events: Iterator[events.Event] = YAML(typ="safe", pure=True).parse(spaced)
        self.text, self.file, self.first_line = text, file, first_line
        self.anchors: dict[str, Node] = {}
        self.aliases = self.nodes = 0

    def document(self) -> Node:
        roots = (self.node(e, 0) for e in self.events if isinstance(e, events.NodeEvent))
        filled = (root for root in roots if root.kind != "nothing")
        root = next(filled, None)
        if root is None:
            raise InputError(f"{self.file}:{self.first_line}: empty: it holds no settings")
        if second := next(filled, None):
            raise second.error("a second YAML document starts here; keep only one")
        return root

    def node(self, event: events.NodeEvent, depth: int) -> Node:
        line = event.start_mark.line + self.first_line
        node = Node("nothing", self.file, line, event.start_mark.index, event.end_mark.index)
        if isinstance(event, events.AliasEvent):
            return self.alias(event.anchor, node)
        self.count(node)
        if isinstance(event, events.ScalarEvent):
            if event.style or event.value.lower() not in ("", "~", "null"):
                node = replace(node, kind="scalar", scalar=event.value.strip())
        elif isinstance(event, events.CollectionStartEvent):
            node = self.collection(event, node, depth)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def collection(self, start: events.CollectionStartEvent, node: Node, depth: int) -> Node:
        if depth >= MAX_DEPTH:
            raise node.error(f"nested deeper than the limit of {MAX_DEPTH} levels")
        children: list[Node] = []
        while isinstance(event := next(self.events), events.NodeEvent):
            child = self.node(event, depth + 1)
            if (
                child.start == child.end
                and children
                and isinstance(start, events.MappingStartEvent)
            ):
                # The parser puts a missing value at the next token, which may be lines away.
                colon = self.text.find(":", children[-1].end, child.start) + 1
                child = replace(child, start=colon, end=colon) if colon else child
            children.append(child)
        return replace(
            node,
            kind="list" if isinstance(start, events.SequenceStartEvent) else "mapping",
            end=event.end_mark.index if start.flow_style else children[-1].end,
            children=tuple(children),
            size=1 + sum(child.size for child in children),
        )

    def alias(self, anchor: str, place: Node) -> Node:
        self.aliases += 1
        if self.aliases > MAX_ALIASES:
            raise place.error(f"more than the limit of {MAX_ALIASES} aliases")
        if anchor not in self.anchors:
            raise place.error(f"the alias *{anchor[:60]} has no complete anchor before it")
        node = self.anchors[anchor]
        span = node.start, node.end
        node = replace(node, line=place.line, start=place.start, end=place.end, anchored=span)
        self.count(node)
        return node

    def count(self, node: Node) -> None:
        self.nodes += node.size
        if self.nodes > MAX_NODES:
            raise node.error(f"more than the limit of {MAX_NODES:,} values, aliases expanded")
