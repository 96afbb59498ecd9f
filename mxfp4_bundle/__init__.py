"""Build, verify and tune MXFP4 GEMM kernels for the AMD MI355X.

The names in `__all__` are the public API. Each is imported on first use, so that building a
submission needs neither torch nor a compiler.
"""

TYPE_CHECKING = False  # not from `typing`: until `__main__` runs, Ctrl-C gives a traceback
if TYPE_CHECKING:
    from typing import Any

_PUBLIC = {
    "Shape": "ops.gemm.shape:Shape",
    "BundleError": "base.errors:BundleError",
    "InputError": "base.errors:InputError",
    "UnjudgedError": "base.errors:UnjudgedError",
    "load_config": "bundle.config:load_config",
    "render": "bundle:render",
    "verify_file": "verify:verify",
    "quantize": "mxfp4:quantize",
    "shuffle_weight": "mxfp4:shuffle_weight",
    "shuffle_scales": "mxfp4:shuffle_scales",
    "profile_file": "profile:profile",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> "Any":
    import pkgutil

    from mxfp4_bundle.base.errors import explaining_missing_extra

    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with explaining_missing_extra():
        return pkgutil.resolve_name(f"{__name__}.{_PUBLIC[name]}")
