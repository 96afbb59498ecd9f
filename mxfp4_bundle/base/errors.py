"""Errors that reach the user as one message and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager

INSTALL_EXTRA = "pip install 'mxfp4-bundle[verify]'"
_VERIFY_EXTRA = {"elftools", "msgpack", "numpy", "psutil", "pycxxfilt", "scipy"}
_VERIFY_EXTRA |= {"torch", "triton", "ziglang"}


class BundleError(Exception):
    """The submission is wrong, stale or breaks a rule."""

    exit_status = 1


class InputError(BundleError):
    """Bad usage or a bad input file. The message names the file, line and cause."""

    exit_status = 2


class UnjudgedError(BundleError):
    """A tool is missing, or the file needs something that is not modelled."""

    exit_status = 3


@contextmanager
def explaining_missing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _VERIFY_EXTRA:
            raise
        raise UnjudgedError(f"this needs the `verify` extra: {INSTALL_EXTRA}") from error
