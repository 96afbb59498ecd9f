"""A cache entry's record of the files in it, and of those that were read to make it."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

# Eviction knows the entries of earlier releases by this name. Its time is that of the last use.
NAME = ".seal"
_ALWAYS_HASHED_BYTES = 4 << 20


def write_manifest(folder: Path, started_ns: int = 0) -> None:
    """Records the folder's files, and those that a compiler's `*.d` file there says it read.

    `started_ns` is when the build began, on the files' clock.
    """
    records = {}
    for name in _dependencies(folder):
        # One that changed during the build may or may not be in it, so it will match nothing.
        records[name] = [-1] if os.stat(name).st_ctime_ns > started_ns else _record(Path(name))
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink() and path.name != NAME:
            records[str(path.relative_to(folder))] = _record(path)
    (folder / NAME).write_text(json.dumps(records))


def is_intact(folder: Path) -> bool:
    try:
        records = json.loads((folder / NAME).read_bytes())
        if not all(_matches(folder, name, record) for name, record in records.items()):
            return False
    except (OSError, ValueError, TypeError, AttributeError, IndexError):
        return False
    with contextlib.suppress(OSError):  # a cache that cannot be written can still be read
        os.utime(folder / NAME)
    return True


def _matches(folder: Path, name: str, record: list[object]) -> bool:
    path = os.path.join(folder, name)
    status = os.stat(path)
    is_small_output = not os.path.isabs(name) and status.st_size < _ALWAYS_HASHED_BYTES
    if not is_small_output and record[:3] == _stamp(status):
        return True
    return record[0] == status.st_size and record[3] == _record(Path(path))[3]


def _stamp(status: os.stat_result) -> list[object]:
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _record(path: Path) -> list[object]:
    with path.open("rb") as file:
        return [*_stamp(path.stat()), hashlib.file_digest(file, "sha256").hexdigest()[:32]]


def _dependencies(folder: Path) -> Iterator[str]:
    """The files outside the cache, whose entries have manifests of their own."""
    for rules in folder.glob("*.d"):
        text = os.fsdecode(rules.read_bytes()).replace("\\\n", " ")
        rules.unlink()
        for word in re.findall(r"(?:\\[ #]|\S)+", text.partition(": ")[2]):
            name = os.path.join(folder, re.sub(r"\\([ #])", r"\1", word).replace("$$", "$"))
            if os.path.isfile(name) and not _is_in_an_entry(name, folder.parents[1]):
                yield os.path.realpath(name) if not os.path.isabs(word) else name


def _is_in_an_entry(name: str, cache: Path) -> bool:
    return bool(re.match(rf"{re.escape(str(cache))}/[^/]+/[0-9a-f]{{32}}", os.path.normpath(name)))
