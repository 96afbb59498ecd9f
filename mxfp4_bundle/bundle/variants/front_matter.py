"""Reads a variant from the YAML in the comment that opens its template."""

import re
from pathlib import Path

from mxfp4_bundle.base.document import Node, parse_document, parse_literal
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import Project, read_text
from mxfp4_bundle.bundle.variants.templating import HELPERS, Expression, Formula, Templates
from mxfp4_bundle.bundle.variants.variant import Condition, Param, Value, Variant
from mxfp4_bundle.ops.registry import GEMM, OPS

MAX_VARIANT_BYTES = 65_536
MAX_PARAMS = 32
KINDS = ("hip", "triton", "aiter", "flydsl")

_KEYS = (
    *("summary", "kind", "sources", "row_ranges", "params", "derived", "conditions"),
    *("workspace", "counters", "preference", "estimate", "flags", "epilogue", "based_on"),
    *("op", "needs", "any_a"),
)
_RESERVED = {"dims", "true", "false", "none", *HELPERS}
_FRONT_MATTER = re.compile(r"\s*\{#---[ \t]*\n(.*?)^[ \t]*---#\}", re.DOTALL | re.MULTILINE)


def _front_matter(path: Path) -> tuple[Node, dict[str, Node]]:
    text = read_text(path, MAX_VARIANT_BYTES)
    match = _FRONT_MATTER.match(text)
    if match is None:
        cause = "a variant starts with YAML between a line `{#---` and a line `---#}`"
        raise InputError(f"{path}:1: {cause}")
    root = parse_document(match[1], str(path), text.count("\n", 0, match.start(1)) + 1)
    return root, root.fields("the front matter", _KEYS, required=["summary"])


def read_variant(path: Path, project: Project, templates: Templates, is_library: bool) -> Variant:
    root, fields = _front_matter(path)
    if base := fields.get("based_on"):
        name = base.text("based_on")
        found = re.fullmatch(r"[\w-]+", name) and project.find(f"templates/variants/{name}.j2")
        if not found or "based_on" in (inherited := _front_matter(found)[1]):
            raise base.error(f"{name[:60]!r} must be a variant that is based on no other")
        fields = inherited | fields

    op = OPS[fields["op"].option("op", OPS)] if "op" in fields else GEMM

    def expression(key: str) -> Expression | None:
        found = _expression(fields[key], key) if key in fields else None
        if found and found.source in op.formulas:
            return Formula(found.source, found.where, op.formulas[found.source])
        return found

    if not isinstance(needs := expression("needs"), Formula | None):
        raise fields["needs"].error("needs names a packaged kernel's formula; use `workspace`")

    def items(key: str) -> tuple[Node, ...]:
        return fields[key].items(key) if key in fields else ()

    taken = {*_RESERVED, *op.size.names(), f"min_{op.size.names()[0]}"}

    def named(key: str) -> dict[str, Node]:
        pairs = fields[key].pairs(key) if key in fields else []
        return {_claim(name, taken): value for name, value in pairs}

    params = {name: _param(name, node) for name, node in named("params").items()}
    if len(params) > MAX_PARAMS:
        raise fields["params"].error(f"more than the limit of {MAX_PARAMS} parameters")
    row_ranges = "row_ranges" in fields and fields["row_ranges"].boolean("row_ranges")
    has_fp32 = "epilogue" in fields and fields["epilogue"].scalar.lower() == "fp32"
    has_epilogue = has_fp32 or ("epilogue" in fields and fields["epilogue"].boolean("epilogue"))
    any_a = "any_a" in fields and fields["any_a"].boolean("any_a")
    return Variant(
        name=path.stem,
        where=root.where,
        op=op,
        summary=" ".join(fields["summary"].text("summary").split()),
        kind=fields["kind"].option("kind", KINDS if op.python_parameters else KINDS[:1])
        if "kind" in fields
        else "hip",
        sources={node.text("a source"): node.where for node in items("sources")},
        row_ranges=row_ranges or path.stem in op.fallbacks["generic"],
        params=params,
        derived={name: _expression(node, name) for name, node in named("derived").items()},
        conditions=tuple(map(_condition, items("conditions"))),
        needs=needs,
        workspace=expression("workspace"),
        counters=expression("counters"),
        preference=expression("preference"),
        estimate=expression("estimate"),
        flags=tuple(_expression(node, "a flag") for node in items("flags")),
        takes=("epilogue",) * has_epilogue + ("fp32",) * has_fp32 + ("any_a",) * any_a,
        is_library=is_library,
        project=project,
        templates=templates,
    )


def _claim(key: Node, taken: set[str]) -> str:
    name = key.scalar
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise key.error(f"{name[:60]!r} is not a name: use letters, digits and underscores")
    if name in taken:
        raise key.error(f"the name {name} is already in use")
    taken.add(name)
    return name


def _expression(node: Node, what: str) -> Expression:
    return Expression(node.text(what), node.where)


def _condition(node: Node) -> Condition:
    keys = ("require", "reason")
    fields = node.fields("a condition", keys, required=keys)
    return Condition(*(_expression(fields[key], key) for key in keys))


def _param(name: str, node: Node) -> Param:
    keys = ("default", "search", "doc", "choices_only")
    fields = node.fields(f"parameter {name}", keys, required=["default"])
    search = _search_list(fields["search"]) if "search" in fields else ()
    source = fields["default"].text("default")
    literal = parse_literal(source)
    if not isinstance(literal, str) or literal in search:
        source = repr(literal)
    return Param(
        name,
        Expression(source, fields["default"].where),
        search,
        " ".join(fields["doc"].text("doc").split()) if "doc" in fields else "",
        "choices_only" in fields and fields["choices_only"].boolean("choices_only"),
    )


def _search_list(node: Node) -> tuple[Value, ...]:
    values = [parse_literal(item.text("a value to search")) for item in node.items("search")]
    words = (value for value in values if isinstance(value, str))
    if len(set(map(type, values))) > 1 or not all(re.fullmatch(r"[A-Za-z0-9_]+", w) for w in words):
        raise node.error("search must be all whole numbers, all true or false, or all single words")
    return tuple(dict.fromkeys(values))
