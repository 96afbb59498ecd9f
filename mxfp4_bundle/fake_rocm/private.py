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
    "FrameAction": "torch._C._dynamo.eval_frame:_FrameAction",
    "FrameStrategy": "torch._C._dynamo.eval_frame:_FrameExecStrategy",
    "TorchDispatchMode": "torch.utils._python_dispatch:TorchDispatchMode",
    "base_of_view": "torch:Tensor._base",
    "bindings": "torch:_C",
    "decompositions": "torch._decomp:decomposition_table",
    "dynamo_guards": "torch._C:_dynamo.guards",
    "has_computed_kernel": "torch._C:_dispatch_has_computed_kernel_for_dispatch_key",
    "has_kernel": "torch._C:_dispatch_has_kernel_for_dispatch_key",
    "memory_stats": "torch._C:_accelerator_getDeviceStats",
    "no_dispatch_keys": "torch._C:_ExcludeDispatchKeyGuard",
    "no_function_modes": "torch._C:DisableTorchFunction",
    "no_subclasses": "torch._C:DisableTorchFunctionSubclass",
    "operator_names": "torch._C:_dispatch_get_all_op_names",
    "record_functions": "torch._C:_autograd._enable_record_function",
    "schema_of_add": f"{_OPERATOR}._schema",
    "set_conjugate": "torch._C:_set_conj",
    "set_frame_strategy": "torch._C._dynamo.eval_frame:set_code_exec_strategy",
    "set_negative": "torch._C:_set_neg",
    "storage_at": "torch._C:_construct_storage_from_data_pointer",
    "storage_handle": "torch._C:StorageBase._cdata",
    "storage_use_count": "torch._C:_storage_Use_Count",
    "tensor_use_count": "torch:Tensor._use_count",
    "tree_leaves": "torch.utils._pytree:tree_leaves",
    "tree_map_only": "torch.utils._pytree:tree_map_only",
}
base_of, schema_of = operator.attrgetter("_base"), operator.attrgetter("_schema")

# Those that are patched, which `patching` probes.
DLPACK_EXPORTS = ("_to_dlpack", "_to_dlpack_versioned")
DLPACK_IMPORT = "_from_dlpack"
PROFILER_PARSE = "_parse_kineto_results"
PROFILER_START = "_start_trace"
TRITON_AUTOTUNE_TRIAL = "_bench"
TRITON_COMPILE = "_do_compile"
TRITON_DEFAULT_DRIVER = "_default"
TRITON_LOAD = "_init_handles"
# Where a JITFunction keeps its text, which files patch.
TRITON_SOURCE = "_src"


def hide_from_dynamo(*functions: Any) -> None:
    """torch.compile would trace them and all that they call, if compiled code got there."""
    skip = __getattr__("FrameAction").SKIP
    for function in functions:
        __getattr__("set_frame_strategy")(
            function.__code__, __getattr__("FrameStrategy")(skip, skip)
        )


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
