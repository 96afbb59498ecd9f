"""Hooks SGLang's MXFP4 linear scheme, so that the library runs the layers that it lists."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from mxfp4_bundle.serving.plugin import Plugin, require_signature, taken_of

_QUARK = "sglang.srt.layers.quantization.quark"
_SCHEME, _CONFIG = (
    f"{_QUARK}.schemes.quark_w4a4_mxfp4.QuarkW4A4MXFP4",
    f"{_QUARK}.quark.QuarkConfig",
)

Original = Callable[..., Any]


def register() -> None:
    """The entry point."""
    if not (plugin := Plugin.if_enabled("SGLang")):
        return
    try:
        from sglang.srt.plugins.hook_registry import HookRegistry, HookType

        hooks: dict[tuple[str, ...], Callable[..., Any]] = {
            (_CONFIG, "get_quant_method", "layer", "prefix"): _note_name,
            (_SCHEME, "apply_weights", "layer", "x", "bias"): _apply,
            (_SCHEME, "process_weights_after_loading", "layer"): functools.partial(
                _prepare, plugin
            ),
        }
        # SGLang only logs a hook that fails, so all are checked before any is registered.
        for owner, *signature in hooks:
            module, _, name = owner.rpartition(".")
            require_signature(getattr(importlib.import_module(module), name), *signature)
        for (owner, method, *_), hook in hooks.items():
            HookRegistry.register(f"{owner}.{method}", hook, HookType.AROUND)
    except (AttributeError, ImportError, TypeError) as error:
        plugin.stand_down(f"SGLang's interface has changed ({error})")


def _note_name(original: Original, config: Any, layer: Any, prefix: str) -> Any:
    """Most of SGLang's layers do not keep theirs."""
    layer.mxfp4_bundle_name = prefix
    return original(config, layer, prefix)


def _prepare(plugin: Plugin, original: Original, scheme: Any, layer: Any) -> None:
    from sglang.srt.environ import envs

    taken = None
    if envs.SGLANG_ENABLE_DETERMINISTIC_INFERENCE.get():
        plugin.stand_down("the library is not batch invariant, as its kernels change with M")
    else:
        name, dtype = getattr(layer, "mxfp4_bundle_name", ""), getattr(scheme, "out_dtype", None)
        taken = plugin.take(layer, name, dtype, _replace)
    if not (taken and taken.is_in_place):
        original(scheme, layer)


def _replace(layer: Any, name: str, tensor: Any) -> None:
    getattr(layer, name).data = tensor


def _apply(original: Original, scheme: Any, layer: Any, x: Any, bias: Any = None) -> Any:
    """`x` is a tensor, or has already quantized values with their scales, a buffer, or both."""
    taken, parts = taken_of(layer), x if isinstance(x, tuple) else (x,)
    if taken is not None and len(parts) <= 3:
        values, scales, out = (*parts, None, None)[:3]
        return taken(layer, values, bias, a_scale=scales, out=out, dtype=scheme.out_dtype)
    if taken is None or not taken.is_in_place:
        return original(scheme, layer, x, bias)
    # Each head's results are split into a key, to which `tail` is joined, and a value.
    import torch

    values, tail, key_size, value_size, dtype = parts
    heads = taken(layer, values, bias).to(dtype).view(len(values), -1, key_size + value_size)
    return torch.cat([heads[..., :key_size], tail.to(dtype)], -1), heads[
        ..., key_size:
    ].contiguous()
