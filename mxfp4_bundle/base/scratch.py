"""Temporary folders, and marks in them. Each is a lock, which a killed process gives up."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

VARIABLE = "MXFP4_BUNDLE_SCRATCH"  # a child's own folder
PROGRAM_VARIABLE = "MXFP4_BUNDLE_PROGRAM"  # the folder of the program that a process is part of
_PREFIX, _OWNER, _COMPILING = "mxfp4-", ".owner", ".compiling"


@contextlib.contextmanager
def holding(file: Path, how: int = fcntl.LOCK_SH) -> Iterator[None]:
    with file.open("a") as lock:
        fcntl.flock(lock, how)
        yield


def is_held(file: Path) -> bool:
    try:
        with file.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder. Those that killed runs left behind go first."""
    for owner in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_OWNER}"):
        if os.access(owner, os.W_OK) and not is_held(owner):
            shutil.rmtree(owner.parent, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        claim = Path(name, "claim")
        with holding(claim):
            claim.rename(claim.with_name(_OWNER))  # so it is never seen before it is held
            yield Path(name)


def compiling() -> contextlib.AbstractContextManager[None]:
    """Within this, a child's time does not count towards a hang."""
    folder = os.environ.get(VARIABLE, "")
    return holding(Path(folder, _COMPILING)) if os.path.isdir(folder) else contextlib.nullcontext()


def is_compiling(folder: Path) -> bool:
    return is_held(folder / _COMPILING)


def lasting_name(file: str) -> str:
    """A file's name without the child's folder, which has another name in each run."""
    return file.removeprefix(os.environ.get(VARIABLE, ""))
