"""The log of shapes that a library lacked in an engine: a range of M on each line."""

from pathlib import Path

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import locked, read_text, write_atomically
from mxfp4_bundle.bundle.span import Span


def read_missed(path: Path) -> list[Span]:
    spans = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            spans += (
                [Span.parse(text, pads=True)] if (text := line.partition("#")[0].strip()) else []
            )
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
    return spans


def log_missed(path: Path, span: Span) -> None:
    """Every worker of an engine may do this at once."""
    with locked(path):
        lines = read_text(path).splitlines()
        if str(span) not in lines:
            write_atomically(path, "\n".join([*lines, str(span), ""]))
