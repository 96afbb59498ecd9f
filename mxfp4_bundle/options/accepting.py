"""The options that accept findings."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mxfp4_bundle.options import FILE, Command, with_options

_OPTIONS = (
    click.option(
        "--accept",
        metavar="KIND@FILE:LINE",
        multiple=True,
        help="Show this finding, but do not count it. Repeat it for several.",
    ),
    click.option(
        "--accepted",
        "accepted_files",
        type=FILE,
        multiple=True,
        help="Accept the findings that this file lists, one on each line.",
    ),
)


def accept_options(command: Command) -> Command:
    """Passes them on as one `accepted`. Put it above `emulation_options`."""

    @functools.wraps(command)
    def with_accepted(accept: Sequence[str], accepted_files: Sequence[Path], **options: Any) -> Any:
        from mxfp4_bundle.base.accepted import parse_acceptance, read_accepted

        try:
            accepted = list(map(parse_acceptance, accept))
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="'--accept'") from None
        accepted += [each for file in accepted_files for each in read_accepted(file)]
        return command(accepted=tuple(accepted), **options)

    return with_options(with_accepted, _OPTIONS)
