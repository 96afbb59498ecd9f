"""Hooks SGLang's MXFP4 linear scheme and aiter runner, so that the library runs what it lists."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from mxfp4_bundle.serving.plugin import Plugin, require_signature, taken_of

_LINEAR = "sglang.srt.layers.linear.LinearBase"
_QUARK = "sglang.srt.layers.quantization.quark.schemes"
_SCHEME = f"{_QUARK}.quark_w4a4_mxfp4.QuarkW4A4MXFP4"
_EXPERTS_SCHEME = f"{_QUARK}.quark_w4a4_mxfp4_moe.QuarkW4A4MXFp4MoE"
_RUNNER = "sglang.srt.layers.moe.moe_runner.aiter.AiterRunnerCore"
_EXPERTS = "mxfp4_bundle.serving.sglang_experts"
_LOAD_FORMATS = {
    *("auto", "pt", "safetensors", "instanttensor", "npcache", "dummy", "sharded_state"),
    *("presharded", "mistral", "layered", "remote", "fastsafetensors", "runai_streamer"),
}

Original = Callable[..., Any]


def register() -> None:
    """The entry point."""
    if not (plugin := Plugin.if_enabled("SGLang")):
        return
    try:
        from sglang.srt.plugins.hook_registry import HookRegistry, HookType

        sizes = "input_size", "output_size", "skip_bias_add", "params_dtype"
        hooks: dict[tuple[str, ...], Callable[..., Any]] = {
            (_LINEAR, "__init__", *sizes, "quant_config", "prefix"): _create,
            (_SCHEME, "process_weights_after_loading", "layer"): _prepare,
            (_SCHEME, "apply_weights", "layer", "x", "bias"): _apply,
            (_EXPERTS_SCHEME, "process_weights_after_loading", "layer"): _prepare_experts,
            (_RUNNER, "__init__", "args", "kwargs"): _create_runner,
            (_RUNNER, "run", "runner_input", "quant_info", "running_state", "hooks"): _run,
        }
        importlib.import_module(_EXPERTS)
        # SGLang only logs a hook that fails, so all are checked before any is registered.
        for owner, *signature in hooks:
            module, _, name = owner.rpartition(".")
            require_signature(getattr(importlib.import_module(module), name), *signature)
        for (owner, method, *_), hook in hooks.items():
            bound = functools.partial(hook, plugin)
            HookRegistry.register(f"{owner}.{method}", bound, HookType.AROUND)
    except (AttributeError, ImportError, TypeError) as error:
        plugin.stand_down(f"SGLang's interface has changed ({error})")


def _create(plugin: Plugin, original: Original, layer: Any, *args: Any, **named: Any) -> None:
    """Keeps the layer's name, as most of SGLang's do not, and says which we will never see."""
    original(layer, *args, **named)
    layer.mxfp4_bundle_name = args[5] if len(args) > 5 else named.get("prefix", "")
    scheme = type(getattr(layer, "scheme", None) or layer.quant_method).__name__
    if not _SCHEME.endswith(f".{scheme}") and scheme != "UnquantizedLinearMethod":
        leaf = layer.mxfp4_bundle_name.rpartition(".")[2] or "a layer"
        plugin.decline(leaf, f"its scheme is {scheme}, which does not multiply MXFP4 by MXFP4")


def _prepare(plugin: Plugin, original: Original, scheme: Any, layer: Any) -> None:
    step = functools.partial(original, scheme)
    if _stands_down(plugin):
        return step(layer)
    name = getattr(layer, "mxfp4_bundle_name", "")
    plugin.take(layer, name, getattr(scheme, "out_dtype", None), step)


def _is_deterministic(plugin: Plugin) -> bool:
    from sglang.srt.environ import envs

    if is_asked := envs.SGLANG_ENABLE_DETERMINISTIC_INFERENCE.get():
        plugin.stand_down("the library is not batch invariant, as its kernels change with M")
    return is_asked


def _stands_down(plugin: Plugin) -> bool:
    from sglang.srt.runtime_context import get_model

    if _is_deterministic(plugin):
        return True
    try:
        settings = get_model()
    except ValueError:  # a layer that no server has made
        return False
    if (
        settings.weight_cache_mode != "off"
        or settings.remote_instance_weight_loader_start_seed_via_transfer_engine
    ):
        plugin.stand_down("other processes are to read the weights as they lie")
        return True
    return plugin.stand_down_for(settings.load_format, _LOAD_FORMATS)


def _apply(
    plugin: Plugin, original: Original, scheme: Any, layer: Any, x: Any, bias: Any = None
) -> Any:
    """Runs a linear layer, on the library if that has taken it.

    `x` is a tensor, or has already quantized values with their scales, a buffer, or both.
    """
    import torch

    from mxfp4_bundle.fake_rocm import private

    taken, parts = taken_of(layer), x if isinstance(x, tuple) else (x,)
    if taken is None:
        return original(scheme, layer, x, bias)
    # A trace would keep one batch's choice for all, and the library can run any.
    if not torch.compiler.is_compiling() and taken.hands_back(parts[0]):
        with private.no_subclasses():  # which would copy the weights for each operation
            return original(scheme, layer, x, bias)
    if len(parts) == 5:
        # Each head's results are split into a key, to which `tail` is joined, and a value.
        values, tail, key_size, value_size, dtype = parts
        heads = taken(layer, values, bias).to(dtype).view(len(values), -1, key_size + value_size)
        keys = torch.cat([heads[..., :key_size], tail.to(dtype)], -1)
        return keys, heads[..., key_size:].contiguous()
    values, (scales, buffer) = parts[0], (*parts[1:], None, None)[:2]
    if buffer is None:
        return taken(layer, values, bias, a_scale=scales, dtype=scheme.out_dtype)
    # The buffer gets the product alone. DeepSeek's is fp32, and it takes back the input's type.
    taken(layer, values.flatten(0, -2), None, a_scale=scales, out=buffer)
    result = (buffer.to(values.dtype) if scales is None else buffer).view(*values.shape[:-1], -1)
    return result if bias is None else result + bias


def _prepare_experts(plugin: Plugin, original: Original, scheme: Any, layer: Any) -> None:
    """SGLang shuffles a reload into new memory, though its graphs go on reading the old."""
    import torch

    is_reload = getattr(scheme, "runner", None) and getattr(layer.w13_weight, "is_shuffled", False)
    names = ("w13_weight", "w13_weight_scale", "w2_weight", "w2_weight_scale") if is_reload else ()
    captured = {name: getattr(layer, name).data for name in names}
    original(scheme, layer)
    for name, old in captured.items():
        new = getattr(layer, name)
        if (new.shape, new.dtype) == (old.shape, old.dtype):
            old.view(torch.uint8).copy_(new.data.view(torch.uint8))
            new.data = old


def _create_runner(plugin: Plugin, original: Original, core: Any, *args: Any, **named: Any) -> None:
    """The library compiles now, and not during a request."""
    original(core, *args, **named)
    core.uses_mxfp4_bundle = not _is_deterministic(plugin) and bool(plugin.library)


def _run(
    plugin: Plugin,
    original: Original,
    core: Any,
    runner_input: Any,
    quant_info: Any,
    running_state: Any,
    hooks: Any = None,
) -> Any:
    import torch

    output = None
    # A trace would keep one batch's choice for all.
    if core.uses_mxfp4_bundle and not torch.compiler.is_compiling():
        run = importlib.import_module(_EXPERTS).run
        output = run(plugin, core.config, runner_input, quant_info, hooks)
    return output or original(core, runner_input, quant_info, running_state, hooks)
