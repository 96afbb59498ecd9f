"""The `#!POPCORN` lines that say where a file is to be sent."""

import re
from itertools import takewhile

_DIRECTIVE = re.compile(r"(?:#|//)!POPCORN\s+(leaderboard|gpu)s?\s+(\S+)", re.IGNORECASE)


def header_of(text: str) -> dict[str, str]:
    """The `leaderboard` and the `gpu`, if the opening comments name them."""
    lines = text.removeprefix("\ufeff").splitlines()
    opening = takewhile(lambda line: line.startswith(("#", "//")), lines)
    return {found[1].lower(): found[2] for found in map(_DIRECTIVE.match, opening) if found}
