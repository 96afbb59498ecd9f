"""Options and output that several commands share."""

import json
import math
from pathlib import Path
from typing import Any

import click

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.cli._project import DEFAULT_OUTPUTS, projects_setting
from mxfp4_bundle.options import FILE

OWES_JSON = "owes_json"  # in click's context, until the one object has been printed


class _ShapeType(click.ParamType):
    name = "MxNxK"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Span:
        try:
            return value if isinstance(value, Span) else Span.parse(value)
        except InputError as error:
            self.fail(str(error), param, ctx)


class Positive(click.FloatRange):
    def __init__(self, most: float) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number", param, ctx)
        return number


def _promise_json(ctx: click.Context, param: click.Parameter, is_given: bool) -> bool:
    ctx.meta[OWES_JSON] = is_given
    return is_given


def _built_file() -> Path:
    target = projects_setting("target").lower()
    return DEFAULT_OUTPUTS.get(target, DEFAULT_OUTPUTS["leaderboard"])


SHAPE = _ShapeType()

submission_argument = click.argument("file", type=FILE, default=_built_file)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_promise_json, help="Print one JSON object."
)
shapes_file_option = click.option(
    "--shapes",
    "shapes_file",
    type=FILE,
    help="The project's shapes file.  [default: ./shapes.yaml, else the packaged one]",
)


def print_json(value: dict[str, Any]) -> None:
    click.get_current_context().meta[OWES_JSON] = False
    click.echo(json.dumps(value, indent=2))
