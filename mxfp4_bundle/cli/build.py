from pathlib import Path

import click

from mxfp4_bundle.base.errors import BundleError, InputError
from mxfp4_bundle.base.files import read_bytes, write_atomically
from mxfp4_bundle.bundle import TARGETS, render
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.cli._options import shapes_file_option
from mxfp4_bundle.cli._project import DEFAULT_OUTPUTS
from mxfp4_bundle.options import FILE


@click.command()
@shapes_file_option
@click.option(
    "-o",
    "--output",
    type=FILE,
    help="Where to write.  [default: dist/submission.py, or dist/mxfp4_mm.py for a library]",
)
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the file is out of date.")
@click.option(
    "--target",
    type=click.Choice(list(TARGETS)),
    help="A submission, or an importable file with a torch custom op.  "
    "[default: the `target` in shapes.yaml, else leaderboard]",
)
def build(shapes_file: Path | None, output: Path | None, check: bool, target: str | None) -> None:
    """Render the kernels that shapes.yaml names into one Python file."""
    if output == Path("-"):
        raise InputError("-o names a file, and `-` does not stand for standard output")
    config = load_config(shapes_file)
    target = target or config.target
    output = output or DEFAULT_OUTPUTS[target]
    project = config.catalog.project
    inputs = [root / name for root in project.roots for name in ("kernels", "templates")]
    if any(output.resolve().is_relative_to(p.resolve()) for p in [config.path, *inputs] if p):
        raise InputError(f"{output} is among the build's inputs; write somewhere else")
    text = render(config, target)
    data = text.encode()
    if output.is_file() and read_bytes(output, len(data) + 1) == data:
        click.echo(f"{output} is up to date")
    elif check:
        state = "is out of date" if output.exists() else "does not exist"
        raise BundleError(f"{output} {state}; run the build without --check")
    else:
        write_atomically(output, text)
        count = len(config.entries)
        shapes = f"{count} shape{'s' * (count != 1)}, fallback {config.fallback}"
        click.echo(f"wrote {output}: {shapes}, {len(data):,} bytes")
