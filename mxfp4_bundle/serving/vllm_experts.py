"""Puts the library in front of the kernel of vLLM's aiter MXFP4 experts."""

import functools
import inspect
from typing import Any

import torch
from vllm import envs
from vllm._aiter_ops import rocm_aiter_ops
from vllm.model_executor.layers.fused_moe.experts.rocm_aiter_moe import AiterMxfp4Experts

from mxfp4_bundle.serving.experts import OAI_ALPHAS, OAI_BETAS, SITU_CAPS, Experts, declines, mix
from mxfp4_bundle.serving.plugin import Plugin, require_signature

_ACTIVATIONS = {
    **{"SILU": "silu", "SITU": "situ"},
    **{"SWIGLUOAI": "swiglu_oai", "SWIGLUOAI_UNINTERLEAVE": "swiglu_oai"},
}
_PARAMETERS = (
    *("output", "hidden_states", "w1", "w2", "topk_weights", "topk_ids", "activation"),
    *("global_num_experts", "expert_map", "a1q_scale", "a2_scale", "workspace13", "workspace2"),
    *("expert_tokens_meta", "apply_router_weight_on_input"),
)


def install(plugin: Plugin) -> None:
    """Wraps the method. A subclass would change Kimi K3's path, which asks for this very type."""
    require_signature(AiterMxfp4Experts, "apply", *_PARAMETERS)
    if not AiterMxfp4Experts.consumes_expert_mask:
        raise TypeError("AiterMxfp4Experts takes no mask of experts")
    if not (envs.VLLM_ROCM_USE_AITER and envs.VLLM_ROCM_USE_AITER_MOE):
        plugin.decline("any layer of experts", "it does not use aiter for them")
    original = inspect.unwrap(AiterMxfp4Experts.apply)

    @functools.wraps(original)
    def apply(self: Any, *args: Any, **named: Any) -> None:
        # vLLM calls this inside a custom op. A trace would keep one batch's choice for all.
        call = dict(zip(_PARAMETERS, args, strict=False)) | named
        if torch.compiler.is_compiling() or _mixed(plugin, self, **call) is None:
            original(self, *args, **named)

    AiterMxfp4Experts.apply = apply


def _mixed(plugin: Plugin, kernel: Any, **call: Any) -> torch.Tensor | None:
    config, quantization = kernel.moe_config, kernel.quant_config
    name, is_w4a4 = call["activation"].name, quantization.use_mxfp4_w4a4
    activation = _ACTIVATIONS.get(name, "")
    biases = quantization.w1_bias, quantization.w2_bias
    if activation == "situ":
        is_interleaved = rocm_aiter_ops.is_fused_moe_situv2_gate_up_interleaved()
        caps = config.activation_situ_beta, config.activation_situ_linear_beta
        is_known = caps == SITU_CAPS and not config.swiglu_limit
    else:
        is_interleaved = not (is_w4a4 or config.use_mxfp4_w4a4_dsv4)
        is_oai = config.swiglu_alpha in OAI_ALPHAS and config.swiglu_beta in OAI_BETAS
        is_plain = config.swiglu_alpha in (None, 1) and not config.swiglu_beta
        is_known = {"swiglu_oai": is_oai, "silu": is_plain}.get(activation, False)
    scales = call["a1q_scale"], quantization.a1_scale, quantization.a2_scale
    causes = {
        "its tokens come by all-to-all dispatch": config.moe_parallel_config.use_all2all_kernels
        or call["expert_tokens_meta"] is not None,
        "the router's weight is on its input": call["apply_router_weight_on_input"],
        "its input comes with scales": any(each is not None for each in scales),
        f"its activation, {name}, is not one of the library's": not is_known,
        # vLLM gives aiter no biases here, and leaves gate and up as the checkpoint has them.
        "it is W4A4 with biases or interleaved rows": is_w4a4
        and (is_interleaved or name == "SWIGLUOAI" or any(each is not None for each in biases)),
    }
    if declines(plugin, causes):
        return None
    experts = Experts(
        *(call["w1"], quantization.w1_scale, call["w2"], quantization.w2_scale),
        biases=biases,
        mask=call["expert_map"],
        activation=activation,
        limit=config.swiglu_limit,
        is_interleaved=is_interleaved,
    )
    batch = (call[key] for key in ("hidden_states", "topk_weights", "topk_ids", "output"))
    return mix(plugin, experts, *batch)
