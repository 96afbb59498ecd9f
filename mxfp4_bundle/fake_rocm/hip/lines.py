"""Finds where a line of compiled C++ stands in the Python file that holds it as a string."""

import difflib
import re
from collections import defaultdict

# What Python's quoting adds to a line: the opening or closing quotes, escapes and doubled braces.
_QUOTING = re.compile(r"""^[^"']*?[rRfF]{0,2}(?:\"{3}|'{3})(?=.*[#;{/])|(?:\"{3}|'{3}).*$|[\s\\]""")
_CONTEXT = 40  # lines compared on each side, to tell repeated lines apart
_DISTINCTIVE = 12  # characters; a shorter line must be confirmed by its neighbours


class LineMatcher:
    """Matches by text, so it follows joined strings, f-strings and hipify's rewriting."""

    def __init__(self, python: str, compiled: str) -> None:
        self._python, self._compiled = _bare_lines(python), _bare_lines(compiled)
        self._places: dict[str, list[int]] = defaultdict(list)
        for index, text in enumerate(self._python):
            self._places[text].append(index)
        self._found: dict[int, int | None] = {}

    def python_line(self, line: int) -> int | None:
        if line not in self._found:
            index = self._match(line - 1) if 0 < line <= len(self._compiled) else None
            self._found[line] = None if index is None else index + 1
        return self._found[line]

    def _match(self, index: int) -> int | None:
        text = self._compiled[index]
        # A line may stand inside a longer one, as where Python appends lines to a list.
        exact = [place for place, other in enumerate(self._python) if _holds(other, text)]
        candidates = sorted(exact, key=lambda place: self._python[place] != text)
        candidates = candidates or self._resembling(index)
        best = max(candidates, key=lambda place: self._agreement(index, place), default=None)
        if best is None or (len(text) < _DISTINCTIVE and not self._agreement(index, best)):
            return None
        return best

    def _resembling(self, index: int) -> list[int]:
        """For a line that was rewritten: where its neighbours put it, or else its look-alikes."""
        text = self._compiled[index]
        beside = {
            place - step
            for step in (-3, -2, -1, 1, 2, 3)
            if len(neighbour := _at(self._compiled, index + step)) >= _DISTINCTIVE
            for place in self._places.get(neighbour, ())
        }
        similar = [
            place
            for place in sorted(beside)
            if difflib.SequenceMatcher(None, text, _at(self._python, place)).ratio() > 0.4
        ]
        if similar:
            return similar
        alike = difflib.get_close_matches(text, list(self._places), n=3, cutoff=0.7)
        return [place for other in alike for place in self._places[other]]

    def _agreement(self, index: int, place: int) -> float:
        return sum(
            1 / abs(step)
            for step in range(-_CONTEXT, _CONTEXT + 1)
            if step and _holds(_at(self._python, place + step), _at(self._compiled, index + step))
        )


def _bare_lines(text: str) -> list[str]:
    bare = (_QUOTING.sub("", line) for line in text.split("\n"))
    return [re.sub(r"([{}])\1+", r"\1", line) for line in bare]


def _holds(python: str, compiled: str) -> bool:
    return compiled in python if len(compiled) >= _DISTINCTIVE else compiled == python != ""


def _at(lines: list[str], index: int) -> str:
    return lines[index] if 0 <= index < len(lines) else ""
