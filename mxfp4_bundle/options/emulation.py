"""The options that say how the emulator runs."""

import dataclasses
import functools
import os
import shutil
from pathlib import Path
from typing import Any

import click

from mxfp4_bundle.options import Command, with_options

_QUICK = click.option(
    "--quick",
    is_flag=True,
    help="Run only one configuration of each autotuned kernel. A GPU runs them all.",
)
_CHECKS = click.option(
    "--checks",
    type=click.Choice(["all", "none"]),
    default="all",
    show_default=True,
    callback=lambda ctx, param, value: value == "all",
    help="none is faster, and judges only results and bounds.",
)
_EMULATION = (
    click.option(
        "--aiter",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        help="A checkout of ROCm/aiter, whose Python and code objects are then used.",
    ),
    click.option(
        "--compiler",
        help="The clang to compile HIP with.  [default: ROCm's, else zig's with the runner's LLVM]",
    ),
    click.option(
        "--max-instructions",
        type=click.IntRange(1, 2**62),
        help="A kernel hangs after this many with no wave ending.  [default: 20000000]",
    ),
)


def checks_options(command: Command) -> Command:
    return with_options(command, (_CHECKS, _QUICK))


def emulation_options(command: Command) -> Command:
    """Passes all of the command's options that are fields of `Settings` on as one `settings`."""

    @functools.wraps(command)
    def with_settings(compiler: str | None, **options: Any) -> Any:
        from mxfp4_bundle.backends.settings import Settings

        if compiler:  # by the environment, to reach the stand-in hipcc too
            found = shutil.which(compiler) or (compiler if os.path.exists(compiler) else None)
            os.environ["MXFP4_BUNDLE_COMPILER"] = os.path.abspath(found) if found else compiler
        given = {
            field.name: options.pop(field.name, None) for field in dataclasses.fields(Settings)
        }
        return command(
            settings=Settings(**{k: v for k, v in given.items() if v is not None}), **options
        )

    return with_options(with_settings, _EMULATION)
