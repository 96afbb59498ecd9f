"""The terminal."""

import contextlib
from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table

from mxfp4_bundle.base import progress

_PIPED_WIDTH = 100


def console(stderr: bool = False) -> Console:
    output = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not output.is_terminal:
        output.width = _PIPED_WIDTH
    return output


def table(*left: str, right: tuple[str, ...] = (), title: str | None = None) -> Table:
    """A table whose `right` columns hold numbers."""
    result = Table(
        box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False, show_edge=False
    )
    for heading in left:
        result.add_column(heading, overflow="fold")
    for heading in right:
        result.add_column(heading, justify="right", overflow="fold")
    return result


@contextlib.contextmanager
def showing_progress(title: str) -> Iterator[None]:
    """A spinner on stderr. A log has none, and gets a line now and then."""
    errors = console(stderr=True)
    with errors.status(title) as status:
        progress.send_to(
            status.update if errors.is_terminal else progress.now_and_then(errors.print)
        )
        try:
            yield
        finally:
            progress.send_to(lambda text: None)
