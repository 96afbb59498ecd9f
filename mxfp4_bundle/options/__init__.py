"""Options that the commands share with the pytest plugin.

Every run of pytest imports these modules, so at first they import click and nothing else.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

FILE = click.Path(dir_okay=False, path_type=Path)


def with_options(command: Command, options: Sequence[Decorator]) -> Command:
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)
