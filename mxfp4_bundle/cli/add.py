from pathlib import Path

import click

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_text
from mxfp4_bundle.bundle.config import load_config, write_choices
from mxfp4_bundle.bundle.span import Span, outside
from mxfp4_bundle.cli._options import FILE, SHAPE

_MAX_LOG_BYTES = 1_000_000


@click.command()
@click.argument("spans", metavar="[MxNxK]...", type=SHAPE, nargs=-1)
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
def add(spans: tuple[Span, ...], missed: Path | None, variant: str | None, path: Path) -> None:
    """Add shapes, or ranges of M such as 1-64x4096x512, to shapes.yaml."""
    if not spans and not missed:
        raise click.UsageError("name a shape, or a log with --missed")
    config = load_config(path)
    listed = [] if variant else [entry.choice.span for entry in config.entries]
    new: list[Span] = []
    for span in sorted({*spans, *(_logged(missed) if missed else ())}, reverse=True):
        new += outside(span, [*listed, *new])
    write_choices(
        path,
        {
            s: config.catalog.choose(s.shape, variant, None, s.min_m) if variant else None
            for s in sorted(new)
        },
    )
    for span in sorted(new):
        click.echo(f"added {span}" + f" with {variant}" * bool(variant))
    click.echo("next: mxfp4-bundle build" if new else f"{path} lists all of them already")


def _logged(path: Path) -> list[Span]:
    spans = []
    for number, line in enumerate(read_text(path, _MAX_LOG_BYTES).splitlines(), 1):
        try:
            spans += [Span.parse(text)] if (text := line.partition("#")[0].strip()) else []
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
    return spans
