"""Lets a checkout's own JIT build aiter's HIP code with our hipcc, and keeps the result."""

import enum
import functools
import importlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from mxfp4_bundle.base.aiter_tables import in_wheel
from mxfp4_bundle.base.cache import cached, stamp, tree_digest
from mxfp4_bundle.fake_rocm import patching
from mxfp4_bundle.fake_rocm.aiter import context
from mxfp4_bundle.fake_rocm.hip import torch_cpp
from mxfp4_bundle.fake_rocm.hip.failures import FAILURES_VARIABLE
from mxfp4_bundle.toolchain.headers import find_hip
from mxfp4_bundle.toolchain.hip_command import toolchain_key

_CK = "3rdparty/composable_kernel"
_SETTING = re.compile(r"AITER_(?!JIT_DIR|ASM_DIR|LOG)|CK_|ENABLE_CK|GPU_ARCHS|OPUS_")
_ENUMS = "csrc/include/aiter_enum.h"
_ENUM = re.compile(r"enum\s+class\s+(\w+)[^{;]*\{([^}]*)\}")
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")


def operators() -> Any:
    """`torch.ops`. Only a program that imports aiter pays for importing torch."""
    return importlib.import_module("torch").ops


def prepare(root: Path) -> None:
    """Before `aiter.jit.core` is imported."""
    wheels = in_wheel(f"aiter_meta/{_CK}")
    if wheels and wheels.is_dir() and not (root / _CK / "include").is_dir():  # a submodule
        os.environ.setdefault("CK_DIR", str(wheels))


def adapt(core: ModuleType, root: Path) -> None:
    """`core` is `aiter.jit.core`. Nothing is built until one of its operators is called."""
    enums, names = _read_enums(root / _ENUMS), vars(core).copy()
    binders: list[Callable[[], object]] = []  # each has pybind11 learn an enum

    def compile_ops(module: str, fc_name: str | None = None, *args: Any, **named: Any) -> Any:
        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            name = fc_name or function.__name__
            real = functools.cache(
                lambda: names["compile_ops"](module, fc_name, *args, **named)(function)
            )
            if name in enums:  # which every import needs
                binders.append(lambda: real()(0))
                return enums[name]

            @functools.wraps(function)
            def call(*args: Any, **named: Any) -> Any:
                _require_headers(name)
                while binders:
                    binders.pop()()
                if vars(operators().aiter).get(function.__name__) is call:
                    delattr(operators().aiter, function.__name__)  # the real one takes this name
                return real()(*args, **named)

            vars(operators().aiter).setdefault(function.__name__, call)
            return call

        return decorate

    def build_module(md_name: str, *args: Any, **named: Any) -> None:
        _require_headers(md_name)
        library = Path(os.environ["AITER_JIT_DIR"], f"{md_name}.so")

        def build(folder: Path) -> None:
            # It tries the compiler with code that may fail, which is no fault of the caller's.
            with mock.patch.dict(os.environ, {FAILURES_VARIABLE: ""}):
                names["build_module"](md_name, *args, **named)
            shutil.copy(library, folder)

        settings = sorted(item for item in os.environ.items() if _SETTING.match(item[0]))
        arguments = repr((md_name, args, named)).replace(str(root), "")
        try:
            built = cached("aiter", [*_sources(root), settings, arguments], build)
        except (Exception, SystemExit) as error:
            context.refuse(f"aiter's {md_name} does not build here: {error}")
        library.parent.mkdir(exist_ok=True)
        library.unlink(missing_ok=True)
        shutil.copy(built / library.name, library)
        importlib.invalidate_caches()

    vars(core).update(
        compile_ops=compile_ops,
        build_module=build_module,
        clone_3rdparty=lambda name: None,  # the checkout is only read
    )


@functools.cache
def _sources(root: Path) -> list[object]:
    """aiter would keep a module whose source has changed, so our key holds all of it."""
    suffixes = (".cu", ".cuh", ".cpp", ".hip", ".h", ".hpp", ".py", ".json", ".csv", ".jinja")
    folders = ("csrc", "aiter/jit", "aiter/configs", "3rdparty/ck_helper")
    ck = Path(os.environ.get("CK_DIR") or root / _CK)
    stamps = [stamp(file) for file in sorted(ck.glob("include/**/*.hpp"))]
    trees = [tree_digest((root / folder).resolve(), suffixes) for folder in folders]
    return [os.environ["ROCM_PATH"], toolchain_key(), torch_cpp.version(), stamps, *trees]


def _require_headers(name: str) -> None:
    if not find_hip().rocm:
        context.refuse(f"aiter's {name} is HIP code that needs more headers: {find_hip().advice}")


def allow_qualified_schemas() -> None:
    """aiter repeats its library's namespace in each schema, which trips torch's clean-up."""

    @patching.around(importlib.import_module("torch").library.Library, "define")
    def define(original: Any, library: Any, schema: str, *args: Any, **named: Any) -> Any:
        return original(library, schema.removeprefix(f"{library.ns}::"), *args, **named)


def _read_enums(header: Path) -> dict[str, Any]:
    enums = {}
    text = _COMMENT.sub("", header.read_text("utf-8")) if header.is_file() else ""
    for name, body in _ENUM.findall(text):
        members, value = {}, -1
        for member, given in re.findall(r"(\w+)\s*(?:=\s*(-?\d+))?\s*(?:,|$)", body):
            value = members[member] = int(given) if given else value + 1
        enums[name] = enum.IntEnum(name, members)
    return enums
