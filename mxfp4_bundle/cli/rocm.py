import shlex
from pathlib import Path

import click

from mxfp4_bundle.toolchain.debian import unpack_headers


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--mirror", metavar="URL", help="A Debian mirror.  [default: the system's own]")
def rocm(folder: Path, mirror: str | None) -> None:
    """Unpack ROCm's real headers into FOLDER, for use as ROCM_PATH.

    They are those of HIP, rocPRIM, hipCUB, rocThrust, rocRAND and hipRAND, from Debian's packages.
    Nothing is installed, and it needs no root.
    """
    click.echo("\n".join(unpack_headers(folder, mirror)))
    click.echo(f"\nTo use them: export ROCM_PATH={shlex.quote(str(folder.resolve()))}")
