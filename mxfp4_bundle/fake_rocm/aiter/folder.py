"""The file's own copy of aiter's folder, since many files write tuning tables or patches there."""

import atexit
import builtins
import contextlib
import functools
import io
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mxfp4_bundle.base import scratch
from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.locations import count_as_library
from mxfp4_bundle.fake_rocm import aiter_kernels, patching
from mxfp4_bundle.fake_rocm.aiter import context
from mxfp4_bundle.fake_rocm.aiter_kernels import ON_THE_RUNNER
from mxfp4_bundle.isolation.installs import started_command

_CORE = "aiter/jit/core.py"
# A sparse checkout, with no core, can supply these. They need nothing else of aiter's.
_SELF_CONTAINED = ("aiter/ops/triton", "aiter/ops/shuffle.py", "aiter/utility")

# Audit events that change a file, and which of their arguments are paths.
_CHANGES = {
    "os.chmod": [0],
    "os.link": [0, 1],
    "os.mkdir": [0],
    "os.remove": [0],
    "os.rename": [0, 1],
    "os.rmdir": [0],
    "os.symlink": [1],
    "os.truncate": [0],
    "os.utime": [0],
    "shutil.rmtree": [0],
}
# The functions of `os` that os.path, pathlib, glob and shutil are built on.
_TAKE_PATHS = (
    *("open", "stat", "lstat", "access", "listdir", "scandir", "mkdir", "rmdir"),
    *("remove", "unlink", "rename", "replace", "chmod", "utime", "listxattr"),
)
# The stand-in hipcc follows a search path to the checkout. No other program is redirected.
_IN_A_COMMAND = re.compile(rf"(-I\s*|-isystem\s*)?{ON_THE_RUNNER}(?![\w.-])")


class AiterFolder:
    """Holds the parts of aiter that are modelled. A file that needs another part is refused."""

    def __init__(self, checkout: Path | None, is_copied: bool) -> None:
        self._checkout, self._is_served = checkout, False
        self._is_whole = checkout is not None and (checkout / _CORE).is_file()
        self._is_copied = is_copied or not self._is_whole
        self._writable = ("aiter",) if self._is_whole else _SELF_CONTAINED if checkout else ()
        self._readable = ["."] if self._is_whole else list(self._writable)
        self._held = contextlib.ExitStack()

    def has_module(self, name: str) -> bool:
        packages = (part.removesuffix(".py").replace("/", ".") for part in self._writable)
        return any(f"{name}.".startswith(f"{package}.") for package in packages)

    @functools.cached_property
    def root(self) -> Path:
        folder = os.environ.get(scratch.VARIABLE) or self._held.enter_context(
            scratch.scratch_folder()
        )
        atexit.register(self._held.close)
        os.environ["AITER_JIT_DIR"] = str(Path(folder, "aiter-builds"))
        if self._checkout and not self._is_copied:
            return self._checkout
        root = Path(folder, "aiter-copy").resolve()
        root.mkdir()
        count_as_library(root)
        if self._checkout:
            for part in self._writable:
                _copy(self._checkout / part, root / part)
            for other in self._checkout.iterdir() if self._is_whole else ():
                if other.name != "aiter":
                    (root / other.name).symlink_to(other)
        # Not writable: gemm_a4w4 loads the originals, so it would miss a change to these.
        with contextlib.suppress(BundleError):
            [kernel, *_] = aiter_kernels.find_kernels(self._checkout).values()
            if not self._is_whole:
                _copy(kernel.path.parent, root / aiter_kernels.FOLDER)
            self._readable.append(aiter_kernels.FOLDER)
        sys.addaudithook(functools.partial(self._guard_files, root))
        return root

    def serve_runners_path_to(self, file: Path) -> None:
        """Make Python's file functions find the copy where the runner keeps aiter."""
        if self._is_served or ON_THE_RUNNER.encode() not in file.read_bytes():
            return  # other files keep the real `open`
        self._is_served = True
        root = self.root

        def moved(path: Any) -> Any:
            name = os.fspath(path) if isinstance(path, os.PathLike) else path
            if not isinstance(name, str) or not f"{name}/".startswith(f"{ON_THE_RUNNER}/"):
                return path
            part = Path(name).relative_to(ON_THE_RUNNER)
            # Told that it is absent, the file would take a path that it does not on the runner.
            if not any(part.is_relative_to(p) or part in Path(p).parents for p in self._readable):
                context.refuse_missing(f"aiter's {part}")
            return str(root / part)

        def redirected(function: Callable[..., Any]) -> Callable[..., Any]:
            # Like a builtin, a partial does not become a method when a class keeps it.
            return functools.partial(lambda *args, **named: function(*map(moved, args), **named))

        for owner, name in ((builtins, "open"), (io, "open"), *((os, n) for n in _TAKE_PATHS)):
            patching.replace(owner, **{name: redirected(getattr(owner, name))})
        sys.addaudithook(_guard_commands)

    def _guard_files(self, root: Path, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            paths, is_change = arguments[:1], arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
        elif event in _CHANGES:
            paths, is_change = tuple(arguments[index] for index in _CHANGES[event]), True
        else:
            return
        for path in paths:
            if isinstance(path, int):
                continue
            file = Path(os.path.realpath(os.fsdecode(path)))
            if file.is_relative_to(root):
                part = file.relative_to(root)
                if not any(
                    map(part.is_relative_to, self._writable if is_change else self._readable)
                ):
                    context.refuse_missing(f"{'changing ' if is_change else ''}aiter's {part}")
            elif is_change and self._is_original(file) and "__pycache__" not in file.parts:
                context.refuse(f"the file changes {file}, but --aiter's checkout is only read")

    def _is_original(self, file: Path) -> bool:
        """Not the whole checkout, which may hold the user's cache or temporary folder."""
        if not self._checkout:
            return False
        tops = [self._checkout / name for name in ("aiter", "hsa", "csrc", "3rdparty")]
        return file == self._checkout or any(map(file.is_relative_to, tops))


def _guard_commands(event: str, arguments: tuple[Any, ...]) -> None:
    command = started_command(event, arguments)
    if any(not mention[1] for mention in _IN_A_COMMAND.finditer(command)):
        context.refuse(
            f"the file runs `{command[:300]}`, but only Python finds {ON_THE_RUNNER} here"
        )


def _copy(source: Path, destination: Path) -> None:
    """Contents only: a link would lead back to the checkout, and its files may be read-only."""
    for file in source.rglob("*") if source.is_dir() else [source]:
        if file.is_file() and file.suffix != ".pyc":
            copy = destination / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
