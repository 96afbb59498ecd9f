"""Changes to other packages. Each checks what it replaces."""

import functools
import sys
from collections import defaultdict
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from mxfp4_bundle.fake_rocm import private

Action = Callable[[ModuleType], object]


def replace(owner: Any, **attributes: Any) -> None:
    for name, value in attributes.items():
        if not hasattr(owner, name):
            kind = owner if isinstance(owner, type | ModuleType) else type(owner)
            home = kind.__name__ if isinstance(kind, ModuleType) else kind.__module__
            raise private.missing(home.partition(".")[0], f"{kind.__name__}.{name}")
        setattr(owner, name, value)


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function with the decorated one, which gets the original first."""

    def decorate(wrapper: Callable[..., Any]) -> None:
        original: Any = getattr(owner, name, None)
        patched = functools.wraps(original)(
            lambda *args, **named: wrapper(original, *args, **named)
        )
        replace(owner, **{name: patched})

    return decorate


def after_import(name: str, action: Action) -> None:
    """Acts on a module once it has been imported. Asking whether it is installed does nothing."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    _AfterImport.actions[name].append(action)
    if _AfterImport not in sys.meta_path:
        sys.meta_path.insert(0, _AfterImport)


class _AfterImport:
    actions: dict[str, list[Action]] = defaultdict(list)  # noqa: RUF012

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = [finder for finder in sys.meta_path if finder is not cls and name in cls.actions]
        spec: Any = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                for action in cls.actions.pop(name, ()):
                    action(module)

            spec.loader.exec_module = execute_then_act
        return spec
