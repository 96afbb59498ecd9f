"""Writes commands.md from the commands' own help: `python docs/commands.py`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from mxfp4_bundle.cli import main

PAGE = Path(__file__).with_suffix(".md")
_OPENING = """\
<!-- Written by docs/commands.py. Change a command's help, and run `make docs`. -->

# Commands

This page holds what `mxfp4-bundle COMMAND --help` prints. The exit status is 0 for success, 1 for \
a failure, 2 for a wrong argument or input, and 3 for what could not be judged. `--json` prints \
`{"error": ...}` if the command ends in an error.
"""


def page() -> str:
    commands = list(_commands(click.Context(main, info_name="mxfp4-bundle")))
    index = ["| command | what it does |", "| --- | --- |"]
    for context in commands:
        name, summary = _name(context), context.command.get_short_help_str(limit=200)
        index.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {_cell(summary)} |")
    return "\n".join(
        [_OPENING, *index, *(line for each in commands for line in _section(each)), ""]
    )


def _commands(context: click.Context) -> Iterator[click.Context]:
    """Each command that can be run, which a group cannot."""
    if not isinstance(group := context.command, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        if (command := group.get_command(context, name)) and not command.hidden:
            yield from _commands(click.Context(command, context, name))


def _name(context: click.Context) -> str:
    return context.command_path.partition(" ")[2]


def _section(context: click.Context) -> Iterator[str]:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"\n## {_name(context)}\n\n```sh\n{usage}\n```"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        yield f"\n{_prose(paragraph)}"
    options = [
        each for each in command.params if isinstance(each, click.Option) and not each.hidden
    ]
    if options:
        yield "\n| option | what it does | default |\n| --- | --- | --- |"
        yield from (_row(option, context) for option in options)


def _row(option: click.Option, context: click.Context) -> str:
    spelling = ", ".join([*option.opts, *option.secondary_opts])
    if not option.is_flag:
        spelling += " " + option.make_metavar(context).replace("INTEGER RANGE", "N")
    # A default that takes words to say is written into the help, in click's own form.
    meaning, _, default = (option.help or "").partition("[default: ")
    default = default.removesuffix("]") or option.get_help_extra(context).get("default", "")
    return f"| {_cell(f'`{spelling}`')} | {_cell(meaning)} | {_cell(default)} |"


def _prose(text: str) -> str:
    """On one line, with the flags that it names set as code."""
    return re.sub(r"(`[^`]*`)|(?<![\w-])(--[a-z][\w-]*)", _as_code, " ".join(text.split()))


def _as_code(found: re.Match[str]) -> str:
    return found[1] or f"`{found[2]}`"


def _cell(text: str) -> str:
    return _prose(text).replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(page())
