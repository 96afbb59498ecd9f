from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.config import find_config, load_config
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants import Catalog, Choice, Variant
from mxfp4_bundle.bundle.variants.variant import spell
from mxfp4_bundle.cli._options import SHAPE, json_option, print_json, shapes_file_option
from mxfp4_bundle.cli._project import warn


@click.command()
@click.option(
    "--shape", type=SHAPE, help="Say which variant serves this shape, and why not others."
)
@shapes_file_option
@json_option
def variants(shape: Span | None, shapes_file: Path | None, as_json: bool) -> None:
    """List the variants and their parameters."""
    path = find_config(shapes_file)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    catalog = Catalog(path.parent)
    rows = [_describe(variant) for variant in catalog.variants.values()]
    report: dict[str, Any] = {"variants": rows}
    if shape is not None:
        chosen, why = _chosen(catalog, path, shape)
        for row, variant in zip(rows, catalog.variants.values(), strict=True):
            row |= _fit(variant, shape, chosen)
        report = {"shape": str(shape), "chosen": chosen.variant.name, "why": why} | report
    if as_json:
        print_json(report)
        return
    console = Console(markup=False, emoji=False, highlight=False)
    if shape is None:
        _print_variants(console, rows)
    else:
        console.print(f"{shape}: {chosen}\n{why}\n", soft_wrap=True)
        _print_fits(console, rows)


def _chosen(catalog: Catalog, path: Path, span: Span) -> tuple[Choice, str]:
    why = "The tool's choice when the shape is listed with no variant."
    try:
        config = load_config(path)
    except InputError as error:  # this command is how one finds out what to write there instead
        warn(str(error))
    else:
        if entry := config.entry_for(span.shape):
            return entry.choice, f"Listed at {path}:{entry.line}."
        catalog = config.catalog
        why += f" It is not listed, so `fallback: {config.fallback}` applies."
    *lower, last = catalog.cover(span)
    return last, why + "".join(f"\nFor {piece.label}, it is {piece}." for piece in lower)


def _describe(variant: Variant) -> dict[str, Any]:
    return {
        "name": variant.name,
        "summary": variant.summary,
        "op": variant.op.name,
        "kind": variant.kind,
        "row_ranges": variant.row_ranges,
        "params": {
            name: {"default": param.default.source, "search": param.search, "doc": param.doc}
            for name, param in variant.params.items()
        },
        "conditions": [condition.require.source for condition in variant.conditions],
    }


def _fit(variant: Variant, span: Span, chosen: Choice) -> dict[str, Any]:
    fit = chosen if variant == chosen.variant else variant.fit(span.shape, None, span.min_batch)
    if isinstance(fit, Choice):
        facts = {"values": fit.params, "preference": fit.preference}
        return {"fits": True, "chosen": fit is chosen, "reason": None} | facts
    return {"fits": False, "chosen": False, "reason": fit.reason}


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading == headings[0])
    return table


def _print_variants(console: Console, rows: list[dict[str, Any]]) -> None:
    for row in rows:
        ranges = ", serves ranges" if row["row_ranges"] else ""
        console.print(f"{row['name']} ({row['op']}, {row['kind']}{ranges})", style="bold")
        console.print(row["summary"])
        for condition in row["conditions"]:
            console.print(f"needs {condition}")
        if row["params"]:
            table = _table("parameter", "default", "search", "meaning")
            for name, param in row["params"].items():
                search = ", ".join(map(spell, param["search"]))
                table.add_row(name, param["default"], search, param["doc"])
            console.print(table)
        console.print()


def _print_fits(console: Console, rows: list[dict[str, Any]]) -> None:
    table = _table("variant", "fits", "preference", "parameters, or why not")
    for row in rows:
        if row["fits"]:
            values = ", ".join(f"{name}={spell(value)}" for name, value in row["values"].items())
            verdict = "chosen" if row["chosen"] else "yes"
            table.add_row(row["name"], verdict, f"{row['preference']:g}", values)
        else:
            table.add_row(row["name"], "no", "", row["reason"])
    console.print(table)
