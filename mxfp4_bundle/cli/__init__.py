"""The command line. Each command lives in the module of its name and is imported on use."""

import importlib
import io
import pkgutil
import sys
from typing import Any

import click

from mxfp4_bundle.base.errors import BundleError, UnjudgedError, explaining_missing_extra
from mxfp4_bundle.cli._options import OWES_JSON, print_json


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with explaining_missing_extra():
                return super().invoke(ctx)
        except BundleError as error:
            message, status = str(error), error.exit_status
        except BrokenPipeError:
            raise
        except OSError as error:
            message, status = f"{error.filename or 'system'}: {error.strerror or error}", 2
        except KeyboardInterrupt:
            message, status = "interrupted", 130
        click.echo(f"error: {message}", err=True)
        if ctx.meta.get(OWES_JSON):
            verdict = {"verdict": "unjudged"} if status == UnjudgedError.exit_status else {}
            print_json(verdict | {"error": message})
        ctx.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mxfp4-bundle")
def main() -> None:
    """Build, verify and tune MXFP4 GEMM kernels for the AMD MI355X, with or without one."""
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(errors="replace")  # an ASCII locale must not end in a traceback
