"""A cache of build folders, keyed on everything that went into them."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from mxfp4_bundle.base import eviction
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.manifest import NAME, is_intact, write_manifest
from mxfp4_bundle.base.scratch import compiling, holding


def cache_dir() -> Path:
    if chosen := os.environ.get("MXFP4_BUNDLE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mxfp4-bundle"


def digest(parts: Iterable[object]) -> str:
    """A hash of bytes, strings, paths (their names) and lists of them."""
    hashed = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        hashed.update(len(data).to_bytes(8, "little") + data)
    return hashed.hexdigest()[:32]


def tree_digest(folder: Path, suffixes: tuple[str, ...]) -> str:
    """A hash of the names and contents of the files under `folder` with these suffixes."""
    files = sorted(path for path in folder.rglob("*") if path.suffix in suffixes and path.is_file())
    return digest(part for path in files for part in (path.relative_to(folder), path.read_bytes()))


def stamp(path: Path) -> tuple[str, int, int]:
    """Identifies an installed file that is too large to hash."""
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns


def entry(kind: str, key_parts: Iterable[object]) -> Path:
    """Where `cached` keeps this folder. It exists only once it is complete."""
    return cache_dir() / kind / digest(key_parts)


def cached(kind: str, key_parts: Iterable[object], build: Callable[[Path], None]) -> Path:
    """The folder for this key. On a miss `build` fills a draft, which is then renamed.

    An entry that is damaged, or whose `*.d` files named a file that has since changed, is a miss.
    """
    folder = entry(kind, key_parts)
    eviction.join(cache_dir())
    if is_intact(folder):
        return folder
    lock, draft = folder.with_suffix(".lock"), folder.with_suffix(".draft")
    with _writing(), compiling():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The kernel drops the lock when its holder dies, so a killed build blocks nobody.
        with holding(lock, fcntl.LOCK_EX):
            if is_intact(folder):
                return folder
            shutil.rmtree(draft, ignore_errors=True)
            try:
                draft.mkdir()
                started_ns = draft.stat().st_ctime_ns
                build(draft)
                write_manifest(draft, started_ns)
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
                eviction.note_growth(cache_dir())
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            lock.unlink(missing_ok=True)
    return folder


def lent(kind: str, key_parts: Iterable[object]) -> Path:
    """A folder that another program fills and checks. It is only counted, and evicted whole."""
    folder = entry(kind, key_parts)
    eviction.join(cache_dir())
    with _writing():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / NAME).touch()
        eviction.note_growth(cache_dir())
    return folder


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnjudgedError(
            f"cannot write to the cache {cache_dir()} ({error.strerror}); "
            "make room, or set MXFP4_BUNDLE_CACHE to a writable folder"
        ) from None
