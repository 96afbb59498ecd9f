"""Takes the place of the part of a checkout that builds and loads aiter's native code."""

import enum
import functools
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from mxfp4_bundle.fake_rocm import patching
from mxfp4_bundle.fake_rocm.aiter import context

_ENUMS = "csrc/include/aiter_enum.h"
_ENUM = re.compile(r"enum\s+class\s+(\w+)[^{;]*\{([^}]*)\}")
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")


def operators() -> Any:
    """`torch.ops`. Only a program that imports aiter pays for importing torch."""
    return importlib.import_module("torch").ops


def disarm(core: ModuleType, root: Path) -> None:
    """`core` is `aiter.jit.core`."""
    enums = _read_enums(root / _ENUMS)

    def compile_ops(module: str, fc_name: str | None = None, *args: Any, **named: Any) -> Any:
        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            name = fc_name or function.__name__
            if name in enums:
                return enums[name]
            stub = functools.wraps(function)(lambda *args, **named: _refuse(name))
            vars(operators().aiter).setdefault(function.__name__, stub)
            return stub

        return decorate

    vars(core).update(
        compile_ops=compile_ops,
        get_module=_refuse,
        build_module=lambda md_name, *args, **named: _refuse(md_name),
    )


def allow_qualified_schemas() -> None:
    """aiter repeats its library's namespace in each schema, which trips torch's clean-up."""

    @patching.around(importlib.import_module("torch").library.Library, "define")
    def define(original: Any, library: Any, schema: str, *args: Any, **named: Any) -> Any:
        return original(library, schema.removeprefix(f"{library.ns}::"), *args, **named)


def _refuse(name: str) -> NoReturn:
    context.refuse(f"aiter's {name} is native code, which is not modelled")


def _read_enums(header: Path) -> dict[str, Any]:
    enums = {}
    text = _COMMENT.sub("", header.read_text("utf-8")) if header.is_file() else ""
    for name, body in _ENUM.findall(text):
        members, value = {}, -1
        for member, given in re.findall(r"(\w+)\s*(?:=\s*(-?\d+))?\s*(?:,|$)", body):
            value = members[member] = int(given) if given else value + 1
        enums[name] = enum.IntEnum(name, members)
    return enums
