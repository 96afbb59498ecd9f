"""Traces a line of a bundle's Python to the file under kernels/ that it came from."""

import ast
import contextlib
import functools
import linecache
import re
from collections.abc import Iterator
from pathlib import Path

from mxfp4_bundle.base.files import DATA_DIR

_HEADING = re.compile(r"^# (kernels/[^\n:]+\.py)\b", re.MULTILINE)


@functools.lru_cache(64)
def origins_in(file: str) -> dict[int, tuple[str, int]]:
    """Formatting moves lines but keeps the syntax tree. An edited file no longer matches."""
    text = "".join(linecache.getlines(file))
    origins: dict[int, tuple[str, int]] = {}
    for name in _HEADING.findall(text):
        for root in (Path(file).parent.parent, Path(), DATA_DIR):
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                written = {_form(each): each for each in ast.parse((root / name).read_bytes()).body}
                for statement in ast.parse(text).body:
                    if original := written.get(_form(statement)):
                        # The innermost node that starts on a line comes last, and so decides.
                        for ours, theirs in zip(_lines(statement), _lines(original), strict=True):
                            origins[ours] = name, theirs
                break
    return origins


def _form(statement: ast.stmt) -> str:
    """A statement's tree without white space, which formatting may change inside a docstring."""
    return re.sub(r"\s|\\n", "", ast.dump(statement))


def _lines(statement: ast.stmt) -> Iterator[int]:
    return (node.lineno for node in ast.walk(statement) if hasattr(node, "lineno"))
