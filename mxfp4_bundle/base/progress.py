"""Where long work says how far it has got. Whoever owns the terminal or the pipe listens."""

import time
from collections.abc import Callable

_SECONDS_BETWEEN_LINES = 15
_listeners: list[Callable[[str], None]] = []


def send_to(listener: Callable[[str], None]) -> None:
    _listeners[:] = [listener]


def tell(text: str) -> None:
    for listener in _listeners:
        listener(text)


def now_and_then(write: Callable[[str], None]) -> Callable[[str], None]:
    """A listener for a log, which should not get every word."""
    start = last = time.monotonic()

    def listen(text: str) -> None:
        nonlocal last
        if (now := time.monotonic()) > last + _SECONDS_BETWEEN_LINES:
            write(f"{now - start:.0f} s: {text}")
            last = now

    return listen
