"""Records choices in shapes.yaml by splicing its text, so the rest stays as the user typed it."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_bytes, read_text, write_atomically
from mxfp4_bundle.bundle.config.reading import MAX_CONFIG_BYTES, parse_config, read_fields
from mxfp4_bundle.bundle.config.shapes import read_listings
from mxfp4_bundle.bundle.variants import Choice
from mxfp4_bundle.bundle.variants.document import Node
from mxfp4_bundle.bundle.variants.variant import spell
from mxfp4_bundle.problems.mxfp4.shape import Shape


def write_choices(path: Path, choices: Mapping[Shape, Choice]) -> None:
    """Set each shape's variant and parameters, listing new shapes last. Creates a missing file."""
    if not choices:
        return
    if path.exists():
        text, saved = read_text(path, MAX_CONFIG_BYTES), read_bytes(path, MAX_CONFIG_BYTES)
    else:
        text, saved = "shapes: []\n", b""
    shapes = read_fields(text, path)["shapes"]
    listed = {(item.shape, item.min_m): item.node for item in read_listings(shapes)}
    wanted = {(shape, choice.min_m): choice for shape, choice in choices.items()}
    # From the end of the file backwards, so that earlier positions hold.
    text = _append(text, shapes, [_mapping(wanted[key]) for key in wanted if key not in listed])
    for key, node in reversed(listed.items()):
        if key in wanted:
            text = _replace(text, node, _mapping(wanted[key]))
    saved_text = text.replace("\n", "\r\n") if b"\r\n" in saved else text
    try:
        if len(saved_text.encode()) + len(codecs.BOM_UTF8) > MAX_CONFIG_BYTES:
            raise InputError(f"it would pass the limit of {MAX_CONFIG_BYTES:,} bytes")
        parse_config(text, path)
    except InputError as error:
        raise InputError(
            f"{path} is unchanged, because the result would not load: {error}"
        ) from None
    write_atomically(path, "\ufeff" * saved.startswith(codecs.BOM_UTF8) + saved_text)


def _mapping(choice: Choice) -> str:
    rows, n, k = choice.label.split("x")
    fields = f"m: {rows}, n: {n}, k: {k}, variant: {choice.variant.name}"
    params = ", ".join(f"{name}: {spell(value)}" for name, value in choice.params.items())
    return f"{{{fields}, params: {{{params}}}}}" if params else f"{{{fields}}}"


def _replace(text: str, node: Node, mapping: str) -> str:
    """Put a one-line mapping in a node's place. Comments from inside it go above it."""
    line_start = text.rfind("\n", 0, node.start) + 1
    before = text[line_start : node.start]
    indent = before[: len(before) - len(before.lstrip())]
    comments = re.findall(r"(?<=\s)#.*", text[node.start : node.end])  # no valid value holds `#`
    moved = "".join(f"{indent}{comment}\n" for comment in comments)
    return text[:line_start] + moved + before + mapping + text[node.end :]


def _append(text: str, shapes: Node, mappings: list[str]) -> str:
    if not mappings:
        return text
    if empty := re.search(r"^(shapes:) *\[ *\](.*)", text, re.MULTILINE | re.IGNORECASE):
        items = "".join(f"\n  - {mapping}" for mapping in mappings)
        return text[: empty.start()] + empty[1] + empty[2] + items + text[empty.end() :]
    if not shapes.children or shapes.end > shapes.children[-1].end:  # in brackets
        at = shapes.children[-1].end if shapes.children else shapes.end - 1
        return text[:at] + ", " * bool(shapes.children) + ", ".join(mappings) + text[at:]
    dashes = re.findall(r"^ *-(?=\s)", text[: shapes.children[0].start], re.MULTILINE)
    at = (text + "\n").index("\n", shapes.end)
    return text[:at] + "".join(f"\n{dashes[-1]} {mapping}" for mapping in mappings) + text[at:]
