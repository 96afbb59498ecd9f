"""Records choices in shapes.yaml, and leaves the rest of the file as the user typed it."""

import codecs
import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, YAMLError

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import locked, read_text, require_writable, write_atomically
from mxfp4_bundle.bundle.config.reading import MAX_CONFIG_BYTES, parse_config, read_fields
from mxfp4_bundle.bundle.config.shapes import MAX_SHAPES, read_listings
from mxfp4_bundle.bundle.span import Span, outside
from mxfp4_bundle.bundle.variants import Choice

Choices = Mapping[Span, Choice | None]  # with None, the tool chooses at each build

_COMMENT = re.compile(r"(?<!\S)#.*")  # no valid value holds a `#`


def write_choices(path: Path, choose: Callable[[list[Span]], Choices]) -> Choices:
    """Sets each span's variant and parameters, listing new ones last.

    `choose` gets what the file lists, which nobody else can change until this returns. A listed
    range that reaches beyond one of the chosen spans keeps its other parts.
    """
    read_text(path, MAX_CONFIG_BYTES)  # a missing file is an error, and is not created
    with locked(path):
        if choices := choose(_listed(path)):
            write_atomically(path, _with_choices(path, choices))
    return choices


def check_writable(path: Path, choices: Choices) -> None:
    """Fails now if writing choices for these shapes would."""
    require_writable(path)
    _with_choices(path, choices)


def _listed(path: Path) -> list[Span]:
    shapes = read_fields(read_text(path, MAX_CONFIG_BYTES), path)["shapes"]
    return [listing.span for listing in read_listings(shapes)]


def _with_choices(path: Path, choices: Choices) -> str:
    typed, saved, listed = read_text(path, MAX_CONFIG_BYTES), path.read_bytes(), _listed(path)
    try:
        if len(choices) > MAX_SHAPES:
            raise InputError(f"it would pass the limit of {MAX_SHAPES} shapes")
        text = _edited(typed, lambda items: _record(items, listed, choices))
        as_saved = text.replace("\n", "\r\n") if b"\r\n" in saved else text
        if len(as_saved.encode()) + len(codecs.BOM_UTF8) > MAX_CONFIG_BYTES:
            raise InputError(f"it would pass the limit of {MAX_CONFIG_BYTES:,} bytes")
        parse_config(text, path)
    except (InputError, YAMLError) as error:
        cause = f"the result would not load: {error}"
        raise InputError(f"{path} is unchanged, because {cause}") from None
    return "\ufeff" * saved.startswith(codecs.BOM_UTF8) + as_saved


def _edited(typed: str, edit: Callable[[Any], None]) -> str:
    """The text, once `edit` has changed its list of shapes."""
    yaml, output = YAML(), io.StringIO()
    dash = re.search(r"^( *)- +", typed, re.MULTILINE)
    yaml.indent(offset=len(dash[1]) if dash else 2, sequence=len(dash[0]) if dash else 4)
    yaml.preserve_quotes, yaml.width = True, MAX_CONFIG_BYTES
    yaml.explicit_start = typed.startswith("---")
    root = next(filter(None, yaml.load_all(typed.replace("\u00a0", " "))))
    if not (items := root[_key(root, "shapes")]):
        items.fa.set_block_style()
    edit(items)
    yaml.dump(root, output)
    # The round trip tidies the spaces within lines, and drops the comments of what was removed.
    as_typed = {_untidied(line): line for line in typed.split("\n")}
    text = "\n".join(as_typed.get(_untidied(each), each) for each in output.getvalue().split("\n"))
    return text + "".join(f"{each}\n" for each in _COMMENT.findall(typed) if each not in text)


def _untidied(line: str) -> tuple[int, str]:
    return len(line) - len(line.lstrip()), "".join(line.split())


def _record(items: Any, listed: list[Span], choices: Choices) -> None:
    unplaced = dict(choices)
    for index, span in reversed(list(enumerate(listed))):
        if not any(map(span.overlaps, choices)):
            continue
        own = {each: unplaced.pop(each) for each in list(unplaced) if each.overlaps(span)}
        item = items[index] if isinstance(items[index], dict) else _entry(span)
        if list(own) == [span] and (choice := own[span]):
            items[index] = _chosen(item, choice)
            continue
        pieces = {
            rest: _entry(rest, item, "calls", "variant", "params")
            for rest in outside(span, choices)
        }
        pieces |= {each: _chosen(_entry(each, item, "calls"), own[each]) for each in own}
        if not pieces:
            raise InputError(f"{span} lies inside a range to be written; remove it first")
        items[index], *others = (pieces[each] for each in sorted(pieces))
        for offset, piece in enumerate(others, 1):
            items.insert(index + offset, piece)
    items.extend(_chosen(_entry(span), choice) for span, choice in unplaced.items())


def _entry(span: Span, like: Mapping[str, Any] = {}, *kept: str) -> CommentedMap:
    sizes = span.shape.written(span.batches)
    values = {name: like[_key(like, name)] for name in kept if _key(like, name) in like}
    return _in_braces(
        sizes | {k: _in_braces(v) if isinstance(v, dict) else v for k, v in values.items()}
    )


def _chosen(item: CommentedMap, choice: Choice | None) -> CommentedMap:
    if choice is None:
        return item
    values: dict[str, Any] = {"variant": choice.variant.name}
    if params := item.get(_key(item, "params")):
        params = _in_braces(params) if item.anchor.value or item.merge else params
        unused = dict.fromkeys(params.keys() - {_key(params, name) for name in choice.params})
        values["params"] = _updated(params, unused | choice.params)
    elif choice.params:
        values["params"] = _in_braces(choice.params)
    return _updated(item, values)


def _updated(mapping: CommentedMap, values: Mapping[str, Any]) -> CommentedMap:
    """The mapping with these values set, in its own style. None removes a key."""
    if mapping.anchor.value or mapping.merge:  # whatever repeats it keeps the old values
        mapping = CommentedMap(mapping) if not mapping.fa.flow_style() else _in_braces(mapping)
    comments, last = mapping.ca.items, [*mapping][-1]
    for name, value in values.items():
        if value is None:
            del mapping[name]
        else:
            mapping[_key(mapping, name)] = value
    # The lines of comment below a mapping hang on its last key.
    if mapping and last in comments and comments[last][2] and comments[last][2].value[0] == "\n":
        comments[[*mapping][-1]] = comments.pop(last)
    return mapping


def _in_braces(values: Mapping[str, Any]) -> CommentedMap:
    mapping = CommentedMap(values)
    mapping.fa.set_flow_style()
    return mapping


def _key(mapping: Mapping[str, Any], name: str) -> str:
    """A key as the file spells it, since keys ignore case."""
    return next((key for key in mapping if str(key).strip().lower() == name.lower()), name)
