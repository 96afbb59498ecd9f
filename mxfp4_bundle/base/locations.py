"""Which of the files on Python's stack are the user's, and what findings call them."""

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import FrameType

from mxfp4_bundle.base.origins import origins_in

_PACKAGE = str(Path(__file__).parents[1])
_LIBRARIES = {_PACKAGE, sysconfig.get_path("stdlib")}
_USERS: set[str] = set()
_root = os.curdir
# Names the running line of a program that is not written in Python.
outside_python: Callable[[Sequence[int]], str] = lambda stack: ""  # noqa: E731


def count_as_library(folder: Path) -> None:
    _LIBRARIES.add(str(folder))
    is_users.cache_clear()


def count_as_users(file: Path) -> None:
    """Has findings name lines of this file, even if it lies among the libraries."""
    _USERS.add(str(file))
    is_users.cache_clear()


def name_files_from(folder: str) -> None:
    """Makes names relative to `folder`, so that processes that work elsewhere agree on them."""
    global _root
    _root = folder
    short_name.cache_clear()


@functools.cache
def is_users(file: str) -> bool:
    is_library = "-packages/" in file or any(file.startswith(f"{each}/") for each in _LIBRARIES)
    return file in _USERS or not (is_library or file.startswith("<"))


@functools.lru_cache(1024)
def short_name(file: str) -> str:
    """What findings call a file: a relative path if it is the user's and near, else its name."""
    path = os.path.relpath(file, _root) if os.path.isabs(file) else file
    return path if is_users(file) and not path.startswith("..") else os.path.basename(file)


def location_of(file: str, line: int) -> tuple[str, int]:
    """Where its author wrote a line of Python."""
    return origins_in(file).get(line) or (short_name(file), line)


def where(file: str, line: int) -> str:
    return "{}:{}".format(*location_of(file, line))


def users_lines(frames: Iterable[tuple[FrameType, int]] | None = None) -> list[tuple[str, int]]:
    """The file and line of each of the user's frames; by default on the stack, innermost first."""
    lines = (
        (frame.f_code.co_filename, line) for frame, line in frames or traceback.walk_stack(None)
    )
    return [(file, line) for file, line in lines if is_users(file)]


def running_line(stack: Sequence[int] = ()) -> str:
    """The user's innermost. `stack` has the addresses of C++ that ran, if it is running no more."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return where(frame.f_code.co_filename, frame.f_lineno) if frame else outside_python(stack)
