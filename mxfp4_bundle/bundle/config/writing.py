"""Records choices in shapes.yaml by splicing its text, so the rest stays as the user typed it."""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from mxfp4_bundle.base.document import Node
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_bytes, read_text, require_writable, write_atomically
from mxfp4_bundle.bundle.config.reading import MAX_CONFIG_BYTES, parse_config, read_fields
from mxfp4_bundle.bundle.config.shapes import Listing, read_listings
from mxfp4_bundle.bundle.span import Span, outside
from mxfp4_bundle.bundle.variants import Choice
from mxfp4_bundle.bundle.variants.variant import spell

_KEPT_KEYS = ("calls", "variant", "params")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


Choices = Mapping[Span, Choice | None]  # with None, the tool chooses at each build


def write_choices(path: Path, choices: Choices) -> None:
    """Set each span's variant and parameters, listing new ones last. Creates a missing file.

    A listed range that reaches beyond one of these keeps its other parts.
    """
    if choices:
        write_atomically(path, _with_choices(path, choices))


def check_writable(path: Path, choices: Choices) -> None:
    """Fails now if writing choices for these shapes would."""
    require_writable(path)
    _with_choices(path, choices)


def _with_choices(path: Path, choices: Choices) -> str:
    if path.exists():
        text, saved = read_text(path, MAX_CONFIG_BYTES), read_bytes(path, MAX_CONFIG_BYTES)
    else:
        text, saved = "shapes: []\n", b""
    shapes = read_fields(text, path)["shapes"]
    edits: list[_Edit] = []
    unplaced = dict(choices)
    for item in read_listings(shapes):
        own = {span: unplaced.pop(span) for span in list(unplaced) if span.overlaps(item.span)}
        if list(own) == [item.span] and (choice := own[item.span]):
            edits += _set(text, item.node, choice)
        elif any(span.overlaps(item.span) for span in choices):
            edits += _cut(text, shapes, item, own, choices)
    edits += list(_expanded_aliases(text, shapes, edits))
    # From the end of the file backwards, so that earlier positions hold.
    text = _append(text, shapes, [_mapping(*pair) for pair in unplaced.items()])
    for start, end, new in reversed(sorted(edits, key=lambda edit: edit[:2])):
        text = text[:start] + new + text[end:]
    saved_text = text.replace("\n", "\r\n") if b"\r\n" in saved else text
    try:
        if len(saved_text.encode()) + len(codecs.BOM_UTF8) > MAX_CONFIG_BYTES:
            raise InputError(f"it would pass the limit of {MAX_CONFIG_BYTES:,} bytes")
        parse_config(text, path)
    except InputError as error:
        raise InputError(
            f"{path} is unchanged, because the result would not load: {error}"
        ) from None
    return "\ufeff" * saved.startswith(codecs.BOM_UTF8) + saved_text


def _params(choice: Choice) -> dict[str, str]:
    return {name: spell(value) for name, value in choice.params.items()}


def _in_braces(values: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in values.items()) + "}"


def _mapping(span: Span, choice: Choice | None, kept: Mapping[str, str] = {}) -> str:
    fields = dict(zip("mnk", str(span).split("x"), strict=True)) | dict(kept)
    if choice:
        fields["variant"] = choice.variant.name
        fields |= {"params": _in_braces(_params(choice))} if choice.params else {}
    return _in_braces(fields)


def _cut(text: str, shapes: Node, item: Listing, own: Choices, every: Choices) -> Iterator[_Edit]:
    """Lists `own` in an item's place, among what is left of the item."""
    left = outside(item.span, every)
    kept = {key: _spelled(node) for key, node in item.fields.items() if key in _KEPT_KEYS}
    pieces = {span: _mapping(span, None, kept) for span in left}
    calls = {key: value for key, value in kept.items() if key == "calls"}
    pieces |= {span: _mapping(span, choice, calls) for span, choice in own.items()}
    if not pieces:
        raise item.node.error(f"{item.span} lies inside a range to be written; remove it first")
    first, *others = (pieces[span] for span in sorted(pieces))
    if _is_bracketed(shapes):
        yield from _replace(text, item.node, ", ".join([first, *others]))
    else:
        yield from _replace(text, item.node, first)
        yield _insertion(text, shapes, item.node, others)


def _is_bracketed(shapes: Node) -> bool:
    return not shapes.children or shapes.end > shapes.children[-1].end


def _insertion(text: str, shapes: Node, after: Node, mappings: list[str]) -> _Edit:
    dashes = re.findall(r"^ *-(?=\s)", text[: shapes.children[0].start], re.MULTILINE)
    at = (text + "\n").index("\n", after.end)
    return _Edit(at, at, "".join(f"\n{dashes[-1]} {mapping}" for mapping in mappings))


def _set(text: str, entry: Node, choice: Choice) -> Iterator[_Edit]:
    if entry.kind != "mapping":
        yield from _replace(text, entry, _mapping(choice.span, choice))
        return
    values, params = {"variant": choice.variant.name}, _own(entry).get("params")
    if params and params.kind == "mapping" and _is_block(params) and not params.anchored:
        yield from _update(text, params, _params(choice))
        names = {name.lower() for name in choice.params}
        for key, value in zip(params.children[::2], params.children[1::2], strict=True):
            if key.scalar.lower() not in names:
                yield _removal(text, key.start, value.end)
    elif choice.params or "params" in (key.scalar.lower() for key, _ in entry.pairs("a shape")):
        values["params"] = _in_braces(_params(choice))
    yield from _update(text, entry, values)


def _own(mapping: Node) -> dict[str, Node]:
    """Without what `<<` merges in."""
    pairs = zip(mapping.children[::2], mapping.children[1::2], strict=True)
    return {key.scalar.lower(): value for key, value in pairs}


def _is_block(mapping: Node) -> bool:
    return bool(mapping.children) and mapping.end == mapping.children[-1].end


def _update(text: str, mapping: Node, values: Mapping[str, str]) -> Iterator[_Edit]:
    """Changes or adds these keys, in the mapping's own style."""
    own, added = _own(mapping), []
    for key, value in values.items():
        if (node := own.get(key.lower())) is None:
            added.append(f"{key}: {value}")
        elif node.kind != "scalar" or node.scalar != value:
            yield from _replace(text, node, " " * (text[node.start - 1] == ":") + value)
    if added and _is_block(mapping):
        first = mapping.children[0].start
        indent = " " * (first - text.rfind("\n", 0, first) - 1)
        at = (text + "\n").index("\n", mapping.end)
        yield _Edit(at, at, "".join(f"\n{indent}{pair}" for pair in added))
    elif added:
        at = mapping.children[-1].end
        yield _Edit(at, at, "".join(f", {pair}" for pair in added))


def _removal(text: str, start: int, end: int) -> _Edit:
    """With its line, unless a comment follows."""
    line_end = (text + "\n").index("\n", end)
    if text[end:line_end].strip():
        return _Edit(start, line_end, text[end:line_end].strip())
    return _Edit(text.rfind("\n", 0, start), line_end, "")


def _replace(text: str, node: Node, new: str) -> Iterator[_Edit]:
    """Comments from inside the node go above it."""
    line_start = text.rfind("\n", 0, node.start) + 1
    before = text[line_start : node.start]
    indent = before[: len(before) - len(before.lstrip())]
    comments = re.findall(r"(?<=\s)#.*", text[node.start : node.end])  # no valid value holds `#`
    if comments:
        yield _Edit(line_start, line_start, "".join(f"{indent}{each}\n" for each in comments))
    yield _Edit(node.start, node.end, new)


def _expanded_aliases(text: str, node: Node, edits: list[_Edit]) -> Iterator[_Edit]:
    """An alias of something that changes is written out, so that it keeps its value."""
    if not node.anchored:
        for child in node.children:
            yield from _expanded_aliases(text, child, edits)
    elif not any(edit.start <= node.start < edit.end for edit in edits):
        start, end = node.anchored
        if node.children and end == node.children[-1].end:  # a block grows at its last line's end
            end = (text + "\n").index("\n", end) + 1
        if any(start < edit.end and edit.start < end for edit in edits):
            yield _Edit(node.start, node.end, _spelled(node))


def _spelled(node: Node) -> str:
    parts = list(map(_spelled, node.children))
    if node.kind == "mapping":
        return _in_braces(dict(zip(parts[::2], parts[1::2], strict=True)))
    return f"[{', '.join(parts)}]" if node.kind == "list" else node.scalar or "null"


def _append(text: str, shapes: Node, mappings: list[str]) -> str:
    if not mappings:
        return text
    if empty := re.search(r"^(shapes:) *\[ *\](.*)", text, re.MULTILINE | re.IGNORECASE):
        items = "".join(f"\n  - {mapping}" for mapping in mappings)
        return text[: empty.start()] + empty[1] + empty[2] + items + text[empty.end() :]
    if _is_bracketed(shapes):
        at = shapes.children[-1].end if shapes.children else shapes.end - 1
        return text[:at] + ", " * bool(shapes.children) + ", ".join(mappings) + text[at:]
    at, _, items = _insertion(text, shapes, shapes, mappings)
    return text[:at] + items + text[at:]
