"""Undoes what terminals, shells and chat programs do to a log."""

import re
from pathlib import Path

from mxfp4_bundle.base.files import decoded

_MAX_LINE = 2000
_MAX_SUBMISSION_BYTES = 16_000_000
_TERMINAL_CODE = re.compile(
    r"(?:\x1b|\\x1b|\\033|\^\[|\u241b)\[[0-9;?]{0,40}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,999}(?:\x07|\x1b\\)"
)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_LOST_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u200b-\u200f\ud800-\udfff\ufe0f\ufeff]")
# What stands before a line: a CI log's timestamp, a quotation mark, or the border of a box.
_MARGIN = re.compile(r"^(?:\d{4}-\d\d-\d\dT[\d:.]+Z)?[\s>\u2502\u2503]*")
_SHORTCODES = {
    ":white_check_mark:": "✅",
    ":x:": "❌",
    ":stopwatch:": "⏱",
    ":zap:": "⚡",
    ":snail:": "🐌",
}


def read_leniently(path: Path, limit: int) -> str:
    """Reads a log that may be cut inside a character. Bytes that are no text are spelled out."""
    return decoded(path, limit, "backslashreplace")


def read_submission(path: Path) -> str:
    """The text that identifies a measured file, whichever line ends it was saved with."""
    return read_leniently(path, _MAX_SUBMISSION_BYTES).replace("\r\n", "\n")


def clean_lines(text: str) -> list[str]:
    """The lines as they were first printed. The last is empty if the text ends a line."""
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    text = _LOST_BYTE.sub("?", _TERMINAL_CODE.sub("", text))
    for shortcode, emoji in _SHORTCODES.items():
        text = text.replace(shortcode, emoji)
    lines = re.split(r"[\r\n]+|\\n", text)
    return [
        " ".join(_MARGIN.sub("", _INVISIBLE.sub("", line[:_MAX_LINE])).split()).rstrip(
            " \u2502\u2503"
        )
        for line in lines
    ]
