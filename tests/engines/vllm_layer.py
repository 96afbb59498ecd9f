"""One rank's part of a layer of experts in vLLM."""

import itertools
import os
import tempfile
from types import SimpleNamespace
from unittest.mock import patch

import amd_only
import torch
from plain import FP8, QUARK, TOP_K

os.environ.update(VLLM_ROCM_USE_AITER="1", VLLM_ROCM_USE_AITER_MOE_SITUV2="a16w4")
amd_only.complete_aiter()
amd_only.choose_rocm_for_vllm()

from vllm import distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe import FusedMoEFactory
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.model_executor.model_loader import reload
from vllm.model_executor.models import gpt_oss
from vllm.plugins import load_general_plugins
from vllm.v1.worker.workspace import init_workspace_manager

load_general_plugins()
SETTINGS, NUMBERS = VllmConfig(), itertools.count()
with set_current_vllm_config(SETTINGS):
    distributed.init_distributed_environment(1, 0, f"file://{tempfile.mktemp()}", 0, "gloo")
    distributed.initialize_model_parallel(backend="gloo")
init_workspace_manager(torch.device("cuda"))
SETTINGS.model_config = SimpleNamespace(
    hf_config=SimpleNamespace(model_type="tiny"),
    dtype=torch.bfloat16,
    quantization="quark",
    quantization_config=None,
    word_embeddings_untied_by_checkpoint=False,
)
QUANTIZATIONS = {
    "quark": ("quark", QUARK),
    "gpt-oss": ("gpt_oss_mxfp4", {"quant_method": "mxfp4"}),
    "kimi-k3": ("mxfp4", {"quant_method": "mxfp4"}),
    "deepseek-v4": ("deepseek_v4_fp8", FP8),
}


def options_of(case):
    if case.family == "gpt-oss":
        experts = gpt_oss.GptOssRoutedExperts
        return {"activation": "swigluoai", "has_bias": True, "routed_experts_cls": experts}
    return {
        "clamped_silu": {"swiglu_limit": case.limit or 10.0},
        "swiglu_oai": {"activation": "swigluoai_uninterleave", "swiglu_limit": 7.0},
        "situ": {
            "activation": "situ",
            "activation_situ_beta": 4.0,
            "activation_situ_linear_beta": 25.0,
        },
    }.get(case.activation, {})


def as_if_dispatched(layer):
    parallel = layer.mlp.experts.moe_config.moe_parallel_config
    return patch.object(type(parallel), "use_all2all_kernels", True)


class Layer(torch.nn.Module):
    DECLINED = ({"change": as_if_dispatched}, {"swiglu_alpha": 2.0})
    can_reload = True

    def __init__(self, case, rank, **options):
        super().__init__()
        self.case, self.rank, self.mlp = case, rank, torch.nn.Module()
        method, form = QUANTIZATIONS[case.family]
        SETTINGS.parallel_config.enable_expert_parallel = case.split == "ep"
        with self.as_its_rank(), set_current_vllm_config(SETTINGS), torch.device("cuda"):
            self.mlp.experts = FusedMoEFactory(
                num_experts=case.experts,
                hidden_size=case.hidden,
                intermediate_size=case.width,
                quant_config=get_quantization_config(method).from_config(form),
                prefix=f"model.layers.{next(NUMBERS)}.mlp.experts",
                custom_routing_function=lambda **named: self.routing,
                reduce_results=False,
                **{"top_k": TOP_K} | options_of(case) | options,
            )
            reload.record_metadata_for_reloading(self)

    def as_its_rank(self):
        size = 2 if self.case.split else 1
        return patch.multiple(distributed.get_tp_group(), world_size=size, rank_in_group=self.rank)

    def _try_load_streamed_expert(self, *args):
        return False

    def load_weights(self, weights):
        if self.case.family != "gpt-oss":
            return list(self.mlp.experts.routed_experts.load_weights(weights.as_quark().items()))
        case = self.case
        self.config = SimpleNamespace(num_local_experts=case.experts, intermediate_size=case.width)
        self.parallel_config = SimpleNamespace(enable_expert_parallel=case.split == "ep")
        named = ((f"mlp.experts.{name}", each) for name, each in weights.as_gpt_oss().items())
        named = gpt_oss.GptOssForCausalLM.hf_to_vllm_mapper.apply(named)
        first, end = (case.experts // 2 * (self.rank + each) for each in (0, 1))
        with self.as_its_rank():
            return gpt_oss.GptOssModel._load_weights_mxfp4(self, end, first, named, [])

    def load(self, weights):
        experts = self.mlp.experts.routed_experts
        with set_current_vllm_config(SETTINGS):
            self.load_weights(weights)
            experts.quant_method.process_weights_after_loading(experts)

    def reload(self, weights):
        with set_current_vllm_config(SETTINGS):
            reload.start_reload(self)
            self.load_weights(weights)
            reload.finish_reload(self, SETTINGS.model_config, torch.device("cuda"))

    def forward(self, x, weights, ids):
        self.routing = weights, ids
        with set_forward_context(None, SETTINGS):
            return self.mlp.experts(x, x.new_zeros(len(x), self.case.experts))
