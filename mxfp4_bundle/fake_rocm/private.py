"""Every private name of torch and Triton that the stand-ins rely on.

A release may drop any of them. Each is probed before a file runs, so that the verdict is then
`unjudged`, with the name.
"""

import importlib
import operator
from typing import Any

from mxfp4_bundle.base.errors import UnjudgedError

_OPERATOR = "torch:ops.aten.add.Tensor"
_NAMES = {
    "DispatchKey": "torch._C:DispatchKey",
    "DispatchKeySet": "torch._C:DispatchKeySet",
    "TorchDispatchMode": "torch.utils._python_dispatch:TorchDispatchMode",
    "autograd_engine": "torch.autograd:Variable._execution_engine",
    "bindings": "torch:_C",
    "has_kernel": "torch._C:_dispatch_has_computed_kernel_for_dispatch_key",
    "has_storage": "torch._C:_has_storage",
    "no_dispatch_modes": "torch._C:_DisableTorchDispatch",
    "no_function_modes": "torch._C:DisableTorchFunction",
    "no_subclasses": "torch._C:DisableTorchFunctionSubclass",
    "schema_of_add": f"{_OPERATOR}._schema",
    "storage_handle": "torch._C:StorageBase._cdata",
    "storage_use_count": "torch._C:_storage_Use_Count",
    "tensor_use_count": "torch:Tensor._use_count",
    "tree_leaves": "torch.utils._pytree:tree_leaves",
    "tree_map_only": "torch.utils._pytree:tree_map_only",
    "with_function_modes": "torch._C:_EnableTorchFunction",
}
schema_of = operator.attrgetter("_schema")

# Those that are patched, which `patching` probes.
AUTOGRAD_ENGINE = "_execution_engine"
TRITON_AUTOTUNE_TRIAL = "_bench"
TRITON_COMPILE = "_do_compile"
TRITON_DEFAULT_DRIVER = "_default"
TRITON_LOAD = "_init_handles"
# Where a JITFunction keeps its text, which files patch.
TRITON_SOURCE = "_src"
# Those that only a GPU build of torch has, and that are added.
CURRENT_RAW_STREAM = "_cuda_getCurrentRawStream"
CLEAR_WORKSPACES = "_cuda_clearCublasWorkspaces"


def probe() -> None:
    for name in _NAMES:
        __getattr__(name)


def missing(package: str, name: str) -> UnjudgedError:
    version = getattr(importlib.import_module(package), "__version__", "")
    return UnjudgedError(
        f"{package} {version} has no {name}, which the emulated GPU relies on; "
        "use an older release of it, or a newer mxfp4-bundle"
    )


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(name)
    module, _, path = _NAMES[name].partition(":")
    try:
        globals()[name] = operator.attrgetter(path)(importlib.import_module(module))
    except (ImportError, AttributeError):
        raise missing(module.partition(".")[0], f"{module}.{path}") from None
    return globals()[name]
