"""Where long work says how far it has got. Whoever owns the terminal or the pipe listens."""

from collections.abc import Callable

_listeners: list[Callable[[str], None]] = []


def send_to(listener: Callable[[str], None]) -> None:
    _listeners[:] = [listener]


def tell(text: str) -> None:
    for listener in _listeners:
        listener(text)
