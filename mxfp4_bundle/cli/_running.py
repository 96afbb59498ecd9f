"""Options of the commands that run a file."""

import dataclasses
import functools
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mxfp4_bundle.cli._options import SHAPE, Positive

shapes_option = click.option(
    "--shape", "shapes", type=SHAPE, multiple=True, help="A shape to run. Repeat it for several."
)

_POSITIVE = Positive(1e9)
_SETTINGS = (
    click.option(
        "--aiter",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        help="A checkout of ROCm/aiter, whose Triton code and code objects are then used.",
    ),
    click.option(
        "--compiler", help="The clang to compile HIP with.  [default: ROCm's, else zig's]"
    ),
    click.option(
        "--max-instructions",
        type=click.IntRange(1, 2**62),
        help="A kernel hangs after this many with no wave ending.  [default: 20000000]",
    ),
    click.option(
        "--timeout",
        type=_POSITIVE,
        metavar="SECONDS",
        help="For each case.  [default: 240, and more for large shapes]",
    ),
    click.option(
        "--memory",
        "memory_gb",
        type=_POSITIVE,
        metavar="GB",
        help="For the file's processes.  [default: 12]",
    ),
    click.option("--show-output", is_flag=True, help="Pass what the file prints on to stderr."),
)


def settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of `Settings`, and passes them on as one `settings` argument."""

    @functools.wraps(command)
    def with_settings(compiler: str | None, **options: Any) -> None:
        from mxfp4_bundle.backends.settings import Settings

        if compiler:
            os.environ["MXFP4_BUNDLE_COMPILER"] = os.path.abspath(
                shutil.which(compiler) or compiler
            )
        given = {field.name: options.pop(field.name) for field in dataclasses.fields(Settings)}
        command(settings=Settings(**{k: v for k, v in given.items() if v is not None}), **options)

    for option in reversed(_SETTINGS):
        with_settings = option(with_settings)
    return with_settings
