"""Puts the library first among vLLM's MXFP4 kernels, with vLLM's own choice behind it."""

import importlib
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from mxfp4_bundle.serving.plugin import LIBRARY_VARIABLE, Plugin, Taken, require_signature, taken_of

_NAME = "BundleMxFp4LinearKernel"
_LOAD_FORMATS = {
    *("auto", "hf", "dummy", "fastsafetensors", "instanttensor", "mistral", "npcache", "pt"),
    *("runai_streamer", "runai_streamer_sharded", "safetensors", "sharded_state", "tensorizer"),
}


def register() -> None:
    """The entry point. vLLM may call it more than once."""
    if not (plugin := Plugin.if_enabled("vLLM")):
        return
    try:
        from vllm import envs
        from vllm.model_executor.kernels import linear
        from vllm.platforms import PlatformEnum

        if envs.VLLM_BATCH_INVARIANT:
            return plugin.stand_down(
                "the library is not batch invariant, as its kernels change with M"
            )
        # The public way to register puts a kernel last, where it would never be chosen.
        kernels = linear._POSSIBLE_MXFP4_KERNELS[PlatformEnum.ROCM]
        if all(kernel.__name__ != _NAME for kernel in kernels):
            kernel = _kernel_class(plugin)
            # This enters the key of vLLM's compiled graphs, which it loads with no guards.
            envs.environment_variables[LIBRARY_VARIABLE] = lambda: plugin.fingerprint
            importlib.import_module("mxfp4_bundle.serving.vllm_experts").install(plugin)
            kernels.insert(0, kernel)
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        plugin.stand_down(f"vLLM's interface has changed ({error})")


def _kernel_class(plugin: Plugin) -> type:
    import torch
    from vllm.config import get_current_vllm_config_or_none
    from vllm.model_executor.kernels.linear import init_mxfp4_linear_kernel
    from vllm.model_executor.kernels.linear.mxfp4.base import MxFp4LinearKernel
    from vllm.model_executor.layers.quantization.utils.quant_utils import kMxfp4Dynamic

    from mxfp4_bundle.serving.weights import NAMES

    # Layers of one size and type are alike in all but their tensors, so one stands for the rest.
    first_of_kind: dict[str, tuple[Taken, Any]] = {}

    @torch.library.custom_op("mxfp4_bundle::library_or_vllm", mutates_args=())
    def library_or_vllm(
        x: torch.Tensor,
        ours: list[torch.Tensor],
        theirs: list[torch.Tensor],
        bias: torch.Tensor | None,
        kind: str,
    ) -> torch.Tensor:
        """An op, since vLLM traces a model once for every batch size."""
        taken, kernel = first_of_kind[kind]
        if not taken.hands_back(x):
            return taken.multiply(x, ours, bias, dtype=kernel.out_dtype)
        layer = SimpleNamespace(**dict(zip(NAMES, theirs, strict=True)))
        y = kernel.engines.apply_weights(layer, x.reshape(-1, x.shape[-1]), bias)
        return y.to(kernel.out_dtype).contiguous().view(*x.shape[:-1], -1)

    @library_or_vllm.register_fake
    def _(x: Any, ours: Any, theirs: Any, bias: Any, kind: str) -> Any:
        taken, kernel = first_of_kind[kind]
        return x.new_empty((*x.shape[:-1], taken.size[0]), dtype=kernel.out_dtype)

    class BundleMxFp4LinearKernel(MxFp4LinearKernel):
        is_standing_aside = False

        def __init__(self, config: Any) -> None:
            super().__init__(config)
            self.out_dtype, self.is_used = torch.get_default_dtype(), False
            # The config has no N or K, so which of the two runs is known only after loading.
            type(self).is_standing_aside = True
            try:
                self.engines = init_mxfp4_linear_kernel(config.activation_quant_key)
            finally:
                type(self).is_standing_aside = False

        @classmethod
        def is_supported(cls, compute_capability: int | None = None) -> tuple[bool, str | None]:
            return (False, "it has been chosen already") if cls.is_standing_aside else (True, None)

        @classmethod
        def can_implement(cls, config: Any) -> tuple[bool, str | None]:
            settings = get_current_vllm_config_or_none()
            if plugin.stand_down_for(
                settings.load_config.load_format if settings else "auto", _LOAD_FORMATS
            ):
                return False, "it cannot follow this loader"
            if config.activation_quant_key != kMxfp4Dynamic:
                plugin.decline("a layer", "its input is not quantized to MXFP4")
                return False, "it quantizes its input to MXFP4"
            return True, None

        @classmethod
        def supports_batch_invariance(cls) -> bool:
            return False

        def process_weights_after_loading(self, layer: Any) -> None:
            if "W4A8" in type(getattr(layer, "scheme", None)).__name__:
                # vLLM asks for MXFP4 inputs here only for want of a kernel for the checkpoint's.
                plugin.decline("a layer", "the checkpoint has its input in FP8")
                return self.engines.process_weights_after_loading(layer)
            # vLLM marks those that it will reload directly, which it does by their addresses.
            may_share = not hasattr(getattr(layer, "weight", None), "_ckpt")
            step = self.engines.process_weights_after_loading
            plugin.take(layer, getattr(layer, "prefix", ""), self.out_dtype, step, may_share)
            self.is_used = bool(taken := taken_of(layer))
            if taken and taken.can_hand_back:
                self.kind = f"{taken.size} {self.out_dtype} {type(self.engines).__name__}"
                first_of_kind.setdefault(self.kind, (replace(taken, mirrors={}), self))

        def fuse_input_hadamard(self, size: int) -> bool:
            return not self.is_used and self.engines.fuse_input_hadamard(size)

        def apply_weights(self, layer: Any, x: Any, bias: Any = None) -> Any:
            if (taken := taken_of(layer)) is None:
                return self.engines.apply_weights(layer, x, bias)
            if not taken.can_hand_back:
                return taken(layer, x, bias, dtype=self.out_dtype)
            theirs = [mirror.memory for mirror in taken.mirrors.values()]
            return library_or_vllm(x, taken.weights_of(layer), theirs, bias, self.kind)

    require_signature(MxFp4LinearKernel, "process_weights_after_loading", "layer")
    require_signature(MxFp4LinearKernel, "apply_weights", "layer", "x", "bias")
    if missing := BundleMxFp4LinearKernel.__abstractmethods__:
        raise TypeError(f"a kernel must now have {', '.join(sorted(missing))}")
    return BundleMxFp4LinearKernel
