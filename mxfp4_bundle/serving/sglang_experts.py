"""Puts the library in front of SGLang's aiter runner, for MXFP4 experts."""

from typing import Any

import torch
from sglang.kernels.ops.moe.smallm_moe_gfx950 import smallm_moe_supported
from sglang.srt.environ import envs
from sglang.srt.layers.moe.moe_runner.aiter import AiterRunnerOutput, aiter_swiglu_oai_limit
from sglang.srt.layers.moe.utils import get_moe_a2a_backend
from sglang.srt.layers.quantization.mxfp4 import _aiter_situ_uses_gu_interleaved_weights
from sglang.srt.layers.zero_copy_context import get_moe_output_spec

from mxfp4_bundle.serving.experts import OAI_ALPHAS, OAI_BETAS, SITU_CAPS, Experts, declines, mix
from mxfp4_bundle.serving.plugin import Plugin


def run(plugin: Plugin, config: Any, batch: Any, layer: Any, hooks: Any) -> Any:
    """The runner's output, or None. `layer` is what SGLang calls the quant info."""
    if layer.w13_weight.dtype != torch.float4_e2m1fn_x2:
        return None
    options = dict(layer.fused_moe_kwargs or {})
    activation = _activation(config)
    is_interleaved = _is_interleaved(config, layer, options.pop("gate_mode", None))
    scales = batch.a1_scale, layer.a13_scale, layer.a2_scale
    causes = {
        "its tokens come by all-to-all dispatch": not get_moe_a2a_backend().is_none()
        or batch.num_local_tokens is not None,
        "the router's weight is on its input": config.apply_router_weight_on_input
        or layer.doweight_stage1,
        "its experts' results are not to be summed": config.no_combine,
        "its input comes with scales": any(each is not None for each in scales),
        f"its activation, {config.activation}, is not one of the library's": not activation,
        "its weights are not laid out as expected": is_interleaved is None
        or not getattr(layer.w13_weight, "is_shuffled", False),
        "it has hooks, or options for aiter": hooks is not None or options,
    }
    if declines(plugin, causes):
        return None
    experts = Experts(
        *(layer.w13_weight, layer.w13_scale, layer.w2_weight, layer.w2_scale),
        *((layer.b13, layer.b2), layer.expert_mask, activation),
        limit=None if activation == "situ" else layer.swiglu_limit,
        is_interleaved=bool(is_interleaved),
    )
    x, routing = batch.hidden_states, (batch.topk_weights, batch.topk_ids)
    if layer.fp8_activations:
        inputs = "mxfp8" if is_interleaved else ""
    else:
        inputs = "bf16" if _is_small(config, batch, layer) else ""
    y = mix(plugin, experts, x, *routing, get_moe_output_spec(x.shape, x.dtype, x.device), inputs)
    return None if y is None else AiterRunnerOutput(hidden_states=y)


def _activation(config: Any) -> str:
    """Empty unless the library has it."""
    name, alpha, limit = config.activation, config.gemm1_alpha, config.gemm1_clamp_limit
    is_oai = name == "swiglu" and alpha in OAI_ALPHAS and config.gemm1_beta in OAI_BETAS
    holds = {
        "situ": name == "situ" and (alpha, limit) == SITU_CAPS,
        "swiglu_oai": is_oai or aiter_swiglu_oai_limit(config) is not None,
        "silu": name == "silu" and not (alpha or limit or config.gemm1_beta),
    }
    return next((each for each in holds if holds[each] and config.is_gated), "")


def _is_interleaved(config: Any, layer: Any, gate_mode: str | None) -> bool | None:
    """Whether gate and up are interleaved; None if SGLang's loaders and runner may disagree."""
    if config.activation == "situ":  # whose mode says "separated" of interleaved weights too
        return _aiter_situ_uses_gu_interleaved_weights()
    if gate_mode is not None:
        return {"interleave": True, "separated": False}.get(gate_mode)
    if layer.swiglu_limit > 0:
        return config.gate_up_interleaved and envs.SGLANG_USE_AITER_MOE_GU_ITLV.get()
    return False if config.activation == "silu" else None


def _is_small(config: Any, batch: Any, layer: Any) -> bool:
    """Whether SGLang would run its own kernel for small batches, which quantizes nothing."""
    return envs.SGLANG_ROCM_SMALLM_MOE.get() and smallm_moe_supported(
        *(batch.hidden_states, layer.w13_weight, layer.w2_weight, batch.topk_ids),
        *(layer.expert_mask, layer.doweight_stage1, config.activation == "silu"),
        *(layer.b13 is not None or layer.b2 is not None, None),
    )
