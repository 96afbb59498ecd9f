"""The options of `run`. The pytest plugin has each of them as --gfx950-NAME."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import click

from mxfp4_bundle.options import FILE, Command, with_options
from mxfp4_bundle.options.accepting import accept_options
from mxfp4_bundle.options.debugging import breakpoint_options
from mxfp4_bundle.options.emulation import checks_options, emulation_options


class Outputs(NamedTuple):
    """Where a report goes, beside the terminal."""

    report: Path | None = None
    html: Path | None = None
    sarif: Path | None = None
    write_accepted: Path | None = None
    annotate: bool = False


_FINDINGS = (
    click.option(
        "--write-accepted",
        type=FILE,
        help="Add the findings that can be accepted to this file, for later runs to read.",
    ),
    click.option("--sarif", type=FILE, help="Write the findings here, as SARIF 2.1.0."),
    click.option("--annotate", is_flag=True, help="Print the findings as GitHub's annotations."),
)
_PROGRAM = (
    click.option("--strict", is_flag=True, help="Fail on warnings too."),
    click.option(
        "--schedule",
        type=click.IntRange(0, 2**62),
        default=2,
        show_default=True,
        help="Orders the workgroups: 0 in order, odd from the last, even shuffled.",
    ),
    click.option("--profile", is_flag=True, help="Estimate each kernel's time too."),
    click.option("--html", type=FILE, help="Profile, and write the estimates here as one page."),
    click.option("--report", type=FILE, help="Write the findings and estimates here, as JSON."),
)


def output_options(command: Command) -> Command:
    """Passes all of the command's options that are fields of `Outputs` on as one `outputs`."""

    @functools.wraps(command)
    def with_outputs(**options: Any) -> Any:
        given = {name: options.pop(name) for name in Outputs._fields if name in options}
        return command(outputs=Outputs(**given), **options)

    return with_options(with_outputs, _FINDINGS)


def program_options(command: Command) -> Command:
    """Passes them on as `settings`, `outputs`, `strict` and `schedule`."""

    @functools.wraps(command)
    def with_program(settings: Any, outputs: Outputs, **options: Any) -> Any:
        from mxfp4_bundle.fake_rocm.aiter_kernels import checkout_root

        if settings.aiter:
            checkout_root(settings.aiter)
        settings = dataclasses.replace(settings, profile=settings.profile or bool(outputs.html))
        return command(settings=settings, outputs=outputs, **options)

    groups = output_options, accept_options, checks_options, breakpoint_options, emulation_options
    return with_options(with_program, (*_PROGRAM, *groups))
