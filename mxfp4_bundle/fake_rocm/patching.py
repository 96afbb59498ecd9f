"""Changes to other packages. Each checks what it replaces, and all can be undone."""

import contextlib
import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from mxfp4_bundle.fake_rocm import private

_undoing = contextlib.ExitStack()
undo = _undoing.close


def replace(owner: Any, **attributes: Any) -> None:
    for name in attributes:
        if not hasattr(owner, name):
            kind = owner if isinstance(owner, type | ModuleType) else type(owner)
            home = kind.__name__ if isinstance(kind, ModuleType) else kind.__module__
            raise private.missing(home.partition(".")[0], f"{kind.__name__}.{name}")
    provide(owner, **attributes)


def provide(owner: Any, **attributes: Any) -> None:
    """For names that only some releases or builds have."""
    for name, value in attributes.items():
        if name in vars(owner):
            _undoing.callback(setattr, owner, name, vars(owner)[name])
        else:
            _undoing.callback(delattr, owner, name)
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


def add_finder(finder: Any) -> None:
    sys.meta_path.insert(0, finder)
    _undoing.callback(sys.meta_path.remove, finder)


def after_import(package: str, action: Callable[[], None]) -> None:
    """Acts once the package has been imported. Asking whether it is installed does nothing."""
    if package in sys.modules:
        action()
    else:
        add_finder(_AfterImport(package, action))


class _AfterImport:
    def __init__(self, package: str, action: Callable[[], None]) -> None:
        self._package, self._action = package, functools.cache(action)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == self._package else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                self._action()

            spec.loader.exec_module = execute_then_act
        return spec
