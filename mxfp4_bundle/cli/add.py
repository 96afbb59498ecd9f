from collections import defaultdict
from pathlib import Path

import click

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.config import load_config, write_choices
from mxfp4_bundle.bundle.config.missed import read_missed
from mxfp4_bundle.bundle.config.shapes import MAX_SHAPES
from mxfp4_bundle.bundle.span import Span, outside
from mxfp4_bundle.bundle.variants import Choice
from mxfp4_bundle.options import FILE


@click.command()
@click.argument("texts", metavar="[MxNxK]...", nargs=-1)
@click.option("--missed", type=FILE, help="Also add the shapes in this log of an engine's plugin.")
@click.option(
    "--variant", help="Give the shapes to this variant, even where they are listed already."
)
@click.option(
    "--shapes",
    "path",
    type=FILE,
    default="shapes.yaml",
    show_default=True,
    help="The project's shapes file.",
)
def add(texts: tuple[str, ...], missed: Path | None, variant: str | None, path: Path) -> None:
    """Add shapes, or ranges of M such as 1-64x4096x512, to shapes.yaml.

    In a library's project, N and K are padded to multiples of 64, as its call pads them.
    """
    if not texts and not missed:
        raise click.UsageError("name a shape, or a log with --missed")
    config = load_config(path)
    spans = {Span.parse(text, pads=config.target == "library") for text in texts}
    spans.update(read_missed(missed) if missed else ())

    def choose(listed: list[Span]) -> dict[Span, Choice | None]:
        new = _unlisted(spans, [] if variant else listed)
        return {
            s: config.catalog.choose(s.shape, variant, None, s.min_batch) if variant else None
            for s in new
        }

    added = write_choices(path, choose)
    for span in added:
        click.echo(f"added {span}" + f" with {variant}" * bool(variant))
    click.echo("next: mxfp4-bundle build" if added else f"{path} lists all of them already")


def _unlisted(spans: set[Span], listed: list[Span]) -> list[Span]:
    layers: dict[object, list[Span]] = defaultdict(list)
    for span in listed:
        layers[span.shape.layer].append(span)
    new: list[Span] = []
    for span in sorted(spans, reverse=True):
        parts = outside(span, layers[span.shape.layer])
        layers[span.shape.layer] += parts
        if len(new := new + parts) > MAX_SHAPES:
            raise InputError(
                f"nothing was added: there are more than the limit of {MAX_SHAPES} shapes"
            )
    return sorted(new)
