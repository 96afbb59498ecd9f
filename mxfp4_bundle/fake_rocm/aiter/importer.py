"""Decides what each `aiter` module is: a stand-in, a checkout's real file, or a placeholder."""

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from mxfp4_bundle.fake_rocm import flydsl
from mxfp4_bundle.fake_rocm.aiter import context, native
from mxfp4_bundle.fake_rocm.aiter.folder import AiterFolder

# The modules of this package whose `__all__` each of aiter's modules offers.
_STAND_INS = {
    "aiter": ("runtime", "enums", "quant", "gemm"),
    "aiter.fused_moe": ("moe",),
    "aiter.jit.core": ("runtime",),
    "aiter.jit.utils.chip_info": ("runtime",),
    "aiter.jit.utils.torch_guard": ("runtime",),
    "aiter.ops.enum": ("enums",),
    "aiter.ops.gemm_op_a4w4": ("gemm",),
    "aiter.ops.quant": ("enums", "quant"),
    "aiter.ops.shuffle": ("shuffle",),
    "aiter.ops.triton.quant": ("triton_quant",),
    "aiter.ops.triton.quant.quant": ("triton_quant",),
    "aiter.ops.triton.utils._triton.arch_info": ("architecture",),
    "aiter.utility.dtypes": ("dtypes",),
    "aiter.utility.fp4_utils": ("fp4_utils",),
}
_ALIASES = {"aiter.dtypes": "aiter.utility.dtypes", "aiter.fp4_utils": "aiter.utility.fp4_utils"}
# Where aiter keeps each function of triton_helpers.py, which is loaded only if one is asked for.
_TRITON_HELPERS = {
    f"aiter.ops.triton.{name}"
    for name in (
        "_triton_kernels.quant.quant._mxfp4_quant_op",
        "gemm.basic.gemm_afp4wfp4.get_splitk",
        "quant._mxfp4_quant_op",
        "quant.quant._mxfp4_quant_op",
        "utils._triton.pid_preprocessing.pid_grid",
        "utils._triton.pid_preprocessing.remap_xcd",
    )
}
_MODELLED = (
    "aiter.ops.gemm_op_a4w4",
    "aiter.fused_moe",
)  # in a checkout too, as they are native code


class _Placeholder(ModuleType):
    """Any name at all: it may be imported and passed around, and is refused when used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        full_name = f"{self.__name__}.{name}"
        if full_name in _TRITON_HELPERS:
            context.gpu.note(f"aiter's {name} is a stand-in; --aiter DIR gives the real one")
            return getattr(importlib.import_module(f"{__package__}.triton_helpers"), name)
        return importlib.import_module(_ALIASES.get(full_name, full_name))

    def __refuse__(self) -> NoReturn:
        context.refuse_missing(self.__name__)

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        self.__refuse__()

    __call__ = __getitem__ = __setitem__ = __iter__ = __len__ = __contains__ = _refuse
    __enter__ = __exit__ = __index__ = __float__ = __fspath__ = __mro_entries__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __triton_builtin__ = property(_refuse)  # what Triton asks of each name in a kernel

    def __bool__(self) -> bool:
        return True


class _Misfit(_Placeholder):
    """A module that needs another FlyDSL, or a name in it. What imports it may never use it."""

    __reason__: str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        full_name = f"{self.__name__}.{name}"
        if "__path__" in vars(self) and PathFinder.find_spec(full_name, self.__path__):
            return importlib.import_module(full_name)
        part = _Misfit(full_name)
        part.__reason__ = self.__reason__
        return part

    def __refuse__(self) -> NoReturn:
        context.refuse(f"{self.__name__} cannot be used. {self.__reason__}")


class _SourceLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if self.name == "aiter":
            native.allow_qualified_schemas()
        elif self.name == "aiter.jit.core":
            native.prepare(Path(self.path).parents[2])
        blank = dict(vars(module))
        try:
            super().exec_module(module)
        except Exception as error:
            if not (reason := flydsl.misfit(error)):
                raise
            vars(module).clear()
            vars(module).update(blank, __reason__=reason)
            module.__class__ = _Misfit
        if self.name == "aiter.jit.core":
            native.adapt(module, Path(self.path).parents[2])
        elif self.name in _MODELLED:
            _add_stand_ins(module)
            vars(native.operators().aiter).update(_stand_ins_for(self.name))

    def path_stats(self, path: str) -> NoReturn:
        """Turns bytecode off, since it could hide a patch made within the same second."""
        raise OSError


class Importer:
    def __init__(self, folder: AiterFolder) -> None:
        self._folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "aiter":
            return None
        place = self._folder.root.joinpath(*name.split("."))
        if self._folder.has_module(name):
            spec = PathFinder.find_spec(name, [str(place.parent)])
            if spec and spec.origin:
                spec.loader = _SourceLoader(name, spec.origin)
            return spec
        is_package = name == "aiter" or place.is_dir()
        origin = place / "__init__.py" if is_package else place.with_suffix(".py")
        spec = ModuleSpec(name, self, origin=str(origin), is_package=True)  # type: ignore[arg-type]
        spec.submodule_search_locations, spec.has_location = [str(place)], True
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Placeholder(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        _add_stand_ins(module)
        if module.__name__ == "aiter":
            vars(native.operators())["aiter"] = module  # where aiter registers its functions too


def _stand_ins_for(module: str) -> dict[str, Any]:
    sources = (importlib.import_module(f"{__package__}.{n}") for n in _STAND_INS.get(module, ()))
    return {export: getattr(source, export) for source in sources for export in source.__all__}


def _add_stand_ins(module: ModuleType) -> None:
    vars(module).update(_stand_ins_for(module.__name__))
