import os
import shlex
from pathlib import Path

import click

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import DATA_DIR, read_text, write_atomically

_STARTER = DATA_DIR / "templates" / "starter"
_FILES = ("shapes.yaml", "templates/variants/my_kernel.j2", "kernels/my_kernel.hip")


@click.command()
@click.argument(
    "folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=Path()
)
def init(folder: Path) -> None:
    """Start a project in DIR with a small working kernel of your own."""
    if existing := [str(folder / name) for name in _FILES if os.path.lexists(folder / name)]:
        raise InputError(f"nothing was written, as it would replace {', '.join(existing)}")
    for name in _FILES:
        write_atomically(folder / name, read_text(_STARTER / Path(name).name))
        click.echo(f"wrote {folder / name}")
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"next: {enter}mxfp4-bundle build && mxfp4-bundle verify")
