import signal
from typing import TYPE_CHECKING

import click

from mxfp4_bundle.base.findings import EXIT_STATUS
from mxfp4_bundle.options.program import Outputs, program_options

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
@program_options
@click.argument(
    "command", metavar="COMMAND [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED
)
def run(
    command: tuple[str, ...], settings: "Settings", outputs: Outputs, strict: bool, schedule: int
) -> None:
    """Run any program as if this machine had one MI355X, and check its kernels.

    COMMAND is a program such as make or ./a.out, a .py file, or -m and a Python module.
    The exit status is 1 for an error finding or a failed program, and 3 if something was not
    modelled.
    """
    from mxfp4_bundle.program.run import run_program
    from mxfp4_bundle.report.console import console
    from mxfp4_bundle.report.outputs import annotations, check_outputs, write_outputs
    from mxfp4_bundle.report.programs import print_program_report

    if command == ("-m",):
        raise click.UsageError("-m needs the name of a module")
    check_outputs(outputs, settings, command[:1])
    report = run_program(list(command), settings, strict, schedule)
    try:
        report.notes += write_outputs(outputs, report, settings, strict)
    finally:  # a full disk must not hide the findings
        if outputs.annotate:
            click.echo(annotations(report.findings, strict), nl=False)
        print_program_report(console(stderr=True), report)
    raise SystemExit(130 if report.status == -signal.SIGINT else EXIT_STATUS[report.verdict])
