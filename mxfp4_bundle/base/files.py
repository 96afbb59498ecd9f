"""Reading text as people save it, writing it safely, and finding a project's files."""

import contextlib
import errno
import fcntl
import json
import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.scratch import holding, is_held

_PACKAGE = Path(__file__).resolve().parents[1]
# Holds templates/, kernels/ and shapes.yaml: in the package in a wheel, beside it in a checkout.
DATA_DIR = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

MAX_SOURCE_BYTES = 1_000_000


def read_bytes(path: Path, count: int) -> bytes:
    """At most the first `count` bytes of a file."""
    try:
        with open(path, "rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def readable_file(file: Path | str) -> Path:
    path = Path(file)
    if not path.exists() and path.parent.name == "dist":
        raise InputError(f"{path} does not exist; `mxfp4-bundle build` writes it")
    read_bytes(path, 1)
    return path.resolve()


def decoded(path: Path, limit: int, errors: str = "strict") -> str:
    """A file of at most `limit` bytes in any of Unicode's encodings, with no byte-order mark."""
    data = read_bytes(path, limit + 1)
    if len(data) > limit:
        raise InputError(f"{path}: the file is larger than the limit of {limit:,} bytes")
    return data.decode(json.detect_encoding(data), errors)


def read_text(path: Path, limit: int = MAX_SOURCE_BYTES) -> str:
    """A text file, with LF line ends."""
    try:
        text = decoded(path, limit)
    except UnicodeDecodeError as error:
        line, encoding = error.object.count(b"\n", 0, error.start) + 1, error.encoding.upper()
        raise InputError(f"{path}:{line}: not {encoding} text; save the file as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: holds a NUL byte; save the file as UTF-8 text")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, text: str) -> None:
    """Replace a file in one step, keeping its permissions and any link to it.

    If the text comes of what the file held, read and write it within `locked`.
    """
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be renamed over
            path.write_bytes(text.encode())
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with _draft_of(target) as (partial, file):
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            partial.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for others who are changing the file. A missing one is created, empty.

    The lock is on the file itself, so that no lock file is left. A kill releases it.
    """
    while True:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise InputError(f"{path}: cannot write: {error.strerror}") from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The writer before may have put a new file in the place of the one that we hold.
            if path.exists() and os.path.samestat(os.fstat(descriptor), path.stat()):
                yield
                return
        finally:
            os.close(descriptor)


def create_all(files: Mapping[Path, str]) -> None:
    """Writes all of these new files, or else none, whoever else is creating them."""
    with contextlib.ExitStack() as undo:
        for path, text in files.items():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(exist_ok=False)
            except OSError as error:
                is_there = os.path.lexists(path)
                cause = f"it would replace {path}" if is_there else f"{path}: {error.strerror}"
                raise InputError(f"nothing was written, as {cause}") from None
            undo.callback(path.unlink)
            write_atomically(path, text)
        undo.pop_all()


def require_writable(path: Path) -> None:
    """Fails now if `write_atomically` would, so that no long work is done in vain."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.stat().st_mode & 0o222:
            raise PermissionError(errno.EACCES, "it is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        with _draft_of(target) as (_, file):
            file.write(b"\n")
            file.flush()
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


@contextlib.contextmanager
def _draft_of(target: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A file beside the target. Any that a killed run left there goes first."""
    for old in target.parent.glob(f".{'[0-9a-f]' * 16}.partial"):
        with contextlib.suppress(OSError):
            if old.stat().st_size and not is_held(old):  # a draft is locked before it is filled
                old.unlink()
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as file, holding(partial):
            yield partial, file
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class Project:
    """A folder whose templates/ and kernels/ add to the packaged ones, or override them by file."""

    folder: Path | None = None

    @property
    def roots(self) -> tuple[Path, ...]:
        return (DATA_DIR,) if self.folder is None else (self.folder, DATA_DIR)

    def find(self, name: str) -> Path | None:
        """The file that a name such as `kernels/x.hip` stands for."""
        return next((root / name for root in self.roots if os.path.isfile(root / name)), None)
