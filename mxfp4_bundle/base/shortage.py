"""Recognizes a failure that comes of what this machine lacks, and so says nothing about a file."""

import errno
import os
import re
import resource

_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_WORDS = (
    *map(os.strerror, _ERRORS),
    *("NoSpaceLeft", "OutOfMemory", "out of memory", "bad_alloc", "MemoryError"),
    *("can't allocate memory", "memory allocation", "failed to map segment"),
    *("can't start new thread", "thread creation failed", "pthread_create failed"),
)
# An indented line quotes source code, which may say anything.
_SHORTAGE = re.compile(rf"^(?!\s).*(?:{'|'.join(map(re.escape, _WORDS))}).*", re.I | re.M)


def shortage_in(output: str) -> str | None:
    """A message, if a program's output tells of a shortage of memory or disk."""
    found = _SHORTAGE.search(output)
    return found and f"this machine ran short of memory or disk{limits()}: {found[0][:300]}"


def shortage_behind(error: BaseException | None) -> str | None:
    for _ in range(20):
        if error is None:
            break
        if cause := shortage_in(f"{type(error).__name__}: {error}"):
            return cause
        error = error.__cause__ or error.__context__
    return None


def limits() -> str:
    """The `ulimit` settings in force, as words to append. Under them a crash proves nothing."""
    flags = {"v": resource.RLIMIT_AS, "d": resource.RLIMIT_DATA, "f": resource.RLIMIT_FSIZE}
    found = [
        f"ulimit -{flag} {limit // 1024}"
        for flag, name in flags.items()
        if (limit := resource.getrlimit(name)[0]) != resource.RLIM_INFINITY
    ]
    return f" (under {', '.join(found)})" if found else ""
