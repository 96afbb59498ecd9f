"""The options that stop at a source line."""

import functools
import re
from typing import Any

import click

from mxfp4_bundle.options import Command, with_options

_OPTIONS = (
    click.option(
        "--break",
        "where",
        metavar="FILE:LINE",
        help="Show the registers and LDS that this line's instructions read and wrote.",
    ),
    click.option(
        "--workgroup", metavar="X[,Y[,Z]]", default="0", help="For --break.  [default: 0]"
    ),
    click.option(
        "--wave", type=click.IntRange(0, 15), default=0, help="For --break.  [default: 0]"
    ),
    click.option(
        "--lanes", metavar="FIRST[-LAST]", default="0-63", help="For --break.  [default: 0-63]"
    ),
)


def breakpoint_options(command: Command) -> Command:
    """Passes them on as one `breakpoint`. Put it above `emulation_options`."""

    @functools.wraps(command)
    def with_breakpoint(
        where: str | None, workgroup: str, wave: int, lanes: str, **options: Any
    ) -> Any:
        if where is None:
            return command(**options)
        from mxfp4_bundle.base import hardware
        from mxfp4_bundle.emulator.breakpoints import Breakpoint

        if not re.fullmatch(r".+:[0-9]{1,9}", where):
            raise click.BadParameter("write it as kernels/mine.hip:41", param_hint="--break")
        if not re.fullmatch(
            r"[0-9]{1,10}( ?, ?[0-9]{1,10}){0,2}", workgroup := workgroup.strip("() ")
        ):
            raise click.BadParameter("write it as 3 or 3,1,0", param_hint="--workgroup")
        span = re.fullmatch(r"([0-9]{1,2})(?:-([0-9]{1,2}))?", lanes)
        shown = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not shown or shown.stop > hardware.LANES:
            raise click.BadParameter("write it as 5 or 0-15, within 0-63", param_hint="--lanes")
        x, y, z = map(int, f"{workgroup},0,0".split(",")[:3])
        return command(
            breakpoint=Breakpoint(where.removeprefix("./"), (x, y, z), wave, shown), **options
        )

    return with_options(with_breakpoint, _OPTIONS)
