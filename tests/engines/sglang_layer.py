"""One rank's part of a layer of experts in SGLang."""

import os
from types import SimpleNamespace
from unittest.mock import patch

import amd_only
import torch
from plain import FP8, QUARK, TOP_K

os.environ.update(SGLANG_USE_AITER="1", AITER_BF16_FP8_MOE_BOUND="0")
amd_only.complete_aiter()
for name in amd_only.NOT_FOR_SGLANG:
    amd_only.stub(name)

from sglang.srt.layers.moe import utils
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.layers.quantization.fp8 import Fp8Config
from sglang.srt.layers.quantization.mxfp4 import Mxfp4Config
from sglang.srt.layers.quantization.quark.quark import QuarkConfig
from sglang.srt.model_loader.loader import DefaultModelLoader
from sglang.srt.models.gpt_oss import GptOssForCausalLM
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context, get_parallel

GPU = torch.device("cuda")
load_plugins()
get_context().override_server_args().install()


def quantization_of(case):
    if case.family == "quark":
        return QuarkConfig.from_config(QUARK | {"packed_modules_mapping": {}})
    if case.family == "deepseek-v4":
        settings = Fp8Config.from_config(FP8)
        settings.is_fp4_experts = True
        return settings
    return Mxfp4Config.from_config({"quant_method": "mxfp4"})


def options_of(case):
    oai = {"gemm1_alpha": 1.702, "gemm1_clamp_limit": 7.0}
    if case.family == "gpt-oss":
        return oai | {"with_bias": True}
    split = {"gate_up_interleaved": False}
    return {
        "clamped_silu": {"swiglu_limit": case.limit or 10.0},
        "swiglu_oai": oai | split,
        "situ": {"activation": "situ", "gemm1_alpha": 4.0, "gemm1_clamp_limit": 25.0} | split,
    }.get(case.activation, {})


def as_if_dispatched(layer):
    return patch.object(utils.MoeA2ABackend, "is_none", lambda self: False)


def as_if_small(layer):
    return patch("mxfp4_bundle.serving.sglang_experts.smallm_moe_supported", return_value=True)


class Layer(torch.nn.Module):
    DECLINED = (
        {"change": as_if_dispatched},
        {"change": as_if_small},
        {"gemm1_alpha": 2.0},
        {"no_combine": True},
    )

    def __init__(self, case, rank, **options):
        super().__init__()
        self.case = case
        self.can_reload = case.family == "quark"  # SGLang itself fails at the others
        group = SimpleNamespace(rank_in_group=rank, world_size=2 if case.split else 1)
        place = {"tp_group": group}
        for way in ("tp", "attn_tp"):
            place |= {f"{way}_size": group.world_size, f"{way}_rank": rank}
        for way in ("tp", "ep"):
            size, own = (2, rank) if case.split == way else (1, 0)
            place |= {f"moe_{way}_size": size, f"moe_{way}_rank": own}
        get_parallel().override_permanently(**place)
        with torch.device("cuda"):
            self.experts = FusedMoE(
                *(case.experts, case.hidden, case.width, 0),
                quant_config=quantization_of(case),
                prefix="model.layers.0.mlp.experts",
                **{"top_k": TOP_K} | options_of(case) | options,
            )

    def _is_on_this_pp_rank(self, name):
        return True

    def load(self, weights):
        self.load_weights(weights)
        DefaultModelLoader.postprocess_weights(self, GPU)

    def load_weights(self, weights):
        case, experts = self.case, self.experts
        if case.family == "gpt-oss":
            self.config = SimpleNamespace(
                num_local_experts=case.experts, intermediate_size=case.width
            )
            named = [(f"experts.{name}", each) for name, each in weights.as_gpt_oss().items()]
            GptOssForCausalLM._load_mxfp4_experts_weights(self, named)
        for number, shard, kind, tensor in () if case.family == "gpt-oss" else weights.shards():
            name = f"{'w2' if shard == 'w2' else 'w13'}_{kind}"
            if case.family == "deepseek-v4":
                name += "_inv" * (kind != "weight")
                tensor = tensor.view(torch.int8 if kind == "weight" else torch.float8_e8m0fnu)
            parameter = getattr(experts, name)
            parameter.weight_loader(parameter, tensor, f"experts.{name}", shard, number)

    def reload(self, weights):
        """As update_weights_from_disk does."""
        DefaultModelLoader.restore_weights_before_loading(self, GPU)
        self.load(weights)

    def forward(self, x, weights, ids):
        return self.experts(x, StandardTopKOutput(weights, ids, None))
