"""Keeps the cache within its size, by dropping what has gone unused for longest."""

import atexit
import contextlib
import functools
import math
import os
import shutil
from pathlib import Path

from mxfp4_bundle.base import manifest
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.scratch import holding, is_held

LIMIT_VARIABLE = "MXFP4_BUNDLE_CACHE_GB"
_DEFAULT_GB = 5
_GROWN = ".grown"
_DIGEST = "[0-9a-f]" * 32


def limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if (gigabytes := float(text)) >= 0:
            return gigabytes * 1e9
    raise InputError(f"{LIMIT_VARIABLE} must be a number of gigabytes, not {text[:40]!r}")


@functools.cache
def join(cache: Path) -> None:
    """From now on, nothing that this process uses is evicted. When it ends, it tidies up."""
    limit, stack = limit_bytes(), contextlib.ExitStack()
    with contextlib.suppress(OSError):
        (cache / "runs").mkdir(parents=True, exist_ok=True)
        stack.enter_context(holding(cache / "runs" / f"{os.urandom(16).hex()}.run"))
        atexit.register(tidy, cache, limit)
        atexit.register(stack.close)  # which runs first


def note_growth(cache: Path) -> None:
    (cache / _GROWN).write_text("")


def size_of(folder: Path) -> int:
    total = 0
    for root, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):  # a build may be at work there
                total += os.lstat(os.path.join(root, name)).st_size
    return total


def tidy(cache: Path, limit: float) -> None:
    """Evicts the entries unused for longest. A folder with no manifest is not ours, and stays."""
    with contextlib.suppress(OSError):
        oldest_run = _clear_leftovers(cache)
        mark = cache / _GROWN
        if mark.exists() and mark.read_text() == str(limit):
            return
        mark.write_text(str(limit))
        manifests = cache.glob(f"*/{_DIGEST}/{manifest.NAME}")
        entries = sorted((m.stat().st_mtime, size_of(m.parent), m.parent) for m in manifests)
        excess = sum(size for _, size, _ in entries) - limit
        for used, size, folder in entries:
            if excess <= 0:
                return
            if used >= oldest_run:
                return note_growth(cache)
            shutil.rmtree(folder, ignore_errors=True)
            excess -= size


def _clear_leftovers(cache: Path) -> float:
    """Removes what killed runs left. Returns when the oldest run that is still going began."""
    oldest = math.inf
    for run in cache.glob(f"runs/{_DIGEST}.run"):
        if is_held(run):
            oldest = min(oldest, run.stat().st_mtime)
        else:
            run.unlink(missing_ok=True)
    for lock in cache.glob(f"*/{_DIGEST}.lock"):
        if lock.stat().st_mtime < oldest and not is_held(lock):
            shutil.rmtree(lock.with_suffix(".draft"), ignore_errors=True)
            lock.unlink(missing_ok=True)
    return oldest
