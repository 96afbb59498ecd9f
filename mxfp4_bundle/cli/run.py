import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mxfp4_bundle.base.files import require_writable, write_atomically
from mxfp4_bundle.base.findings import EXIT_STATUS
from mxfp4_bundle.cli._debugging import breakpoint_options
from mxfp4_bundle.cli._options import FILE
from mxfp4_bundle.cli._running import accept_option, checks_options, emulation_options

if TYPE_CHECKING:
    from mxfp4_bundle.backends.settings import Settings


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As with `python`, whatever follows `-m MODULE` is the module's."""
        valued = {
            name for each in self.params if not getattr(each, "is_flag", True) for name in each.opts
        }
        at = 0
        while at < len(args) and args[at].startswith("-") and args[at] not in ("-m", "--"):
            at += 2 if args[at] in valued else 1
        return super().parse_args(
            ctx, [*args[:at], "--", *args[at:]] if args[at : at + 1] == ["-m"] else args
        )


@click.command(cls=_Run, context_settings={"allow_interspersed_args": False})
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--report", "report_file", type=FILE, help="Write the findings here, as JSON.")
@click.option(
    "--schedule",
    type=click.IntRange(0, 2**62),
    default=2,
    show_default=True,
    help="Orders the workgroups: 0 in order, odd from the last, even shuffled.",
)
@click.option("--profile", is_flag=True, help="Estimate each kernel's time too.")
@click.option("--html", type=FILE, help="Write the estimates here, as one offline page.")
@accept_option
@checks_options
@breakpoint_options
@emulation_options
@click.argument(
    "command", metavar="COMMAND [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED
)
def run(
    command: tuple[str, ...],
    strict: bool,
    report_file: Path | None,
    schedule: int,
    html: Path | None,
    settings: "Settings",
) -> None:
    """Run any program as if this machine had one MI355X, and check its kernels.

    COMMAND is a program such as make or ./a.out, a .py file, or -m and a Python module.
    The exit status is 1 for an error finding or a failed program, and 3 if something was not
    modelled.
    """
    from mxfp4_bundle.fake_rocm.aiter_kernels import checkout_root
    from mxfp4_bundle.program.run import run_program
    from mxfp4_bundle.report.console import console
    from mxfp4_bundle.report.page import render_page
    from mxfp4_bundle.report.programs import print_program_report

    if command == ("-m",):
        raise click.UsageError("-m needs the name of a module")
    if settings.aiter:
        checkout_root(settings.aiter)
    if report_file and report_file.resolve() == Path(command[0]).resolve():
        raise click.BadParameter("that is the program", param_hint="--report")
    if report_file:
        require_writable(report_file)
    settings = replace(settings, profile=settings.profile or bool(html))
    report = run_program(list(command), settings, strict, schedule)
    print_program_report(console(stderr=True), report)
    if report_file:
        write_atomically(report_file, json.dumps(report.to_json(), indent=2) + "\n")
    if html and report.profile:
        write_atomically(html, render_page(report.profile))
    raise SystemExit(EXIT_STATUS[report.verdict])
