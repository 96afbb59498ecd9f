"""Stands in for what the engines need of packages that only an AMD machine has."""

import enum
import importlib
import importlib.metadata
import runpy
import sys
from unittest.mock import MagicMock

import torch

from mxfp4_bundle import mxfp4

MARK = 7.0  # all that aiter's fused MoE gives here, so that its batches are told from ours
NOT_FOR_SGLANG = ("torchvision", "sentencepiece", "gguf", "sgl_kernel")
# Native ops that it names, and never calls here.
LOOKED_UP_BY_VLLM = (
    *("silu_and_mul", "silu_and_mul_quant", "silu_and_mul_per_block_quant", "rotary_embedding"),
    *("static_scaled_fp8_quant", "dynamic_scaled_fp8_quant", "dynamic_per_token_scaled_fp8_quant"),
    *("fused_add_rms_norm", "fused_add_rms_norm_static_fp8_quant", "fused_qk_norm_rope"),
    *("rms_norm", "rms_norm_static_fp8_quant", "rms_norm_dynamic_per_token_quant"),
)


def stub(package):
    class Finder:
        def find_spec(self, name, path=None, target=None):
            if name.partition(".")[0] == package:
                return importlib.machinery.ModuleSpec(name, self, is_package=True)

        def create_module(self, spec):
            return MagicMock(__path__=[], __spec__=spec, __version__="0")

        def exec_module(self, module):
            pass

    sys.meta_path.append(Finder())


def offer(module, **names):
    vars(importlib.import_module(module)).update(names)


def fused_moe(hidden_states, *args, gate_mode=None, no_combine=False, **named):
    return torch.full_like(hidden_states, MARK)


def shuffled_gemm(x, weight, scale, is_shuffled, dtype, **named):
    assert is_shuffled
    b = mxfp4.unshuffle_weight(weight.cpu()), mxfp4.unshuffle_scales(scale.cpu())
    return mxfp4.multiply(*mxfp4.quantize(x.cpu()), *b).to(x.device, dtype)


def topk_gating(weights, ids, logits, need_renorm, **named):
    scores, chosen = logits.float().softmax(1).topk(ids.shape[1])
    weights.copy_(scores / scores.sum(1, keepdim=True) if need_renorm else scores)
    ids.copy_(chosen)


def complete_aiter():
    """The shuffles are AMD's own, from its wheel, under the signatures that the engines call."""
    from aiter.utility.fp4_utils import e8m0_shuffle

    file = importlib.metadata.distribution("amd-aiter").locate_file("aiter/ops/shuffle.py")
    amds = runpy.run_path(str(file))

    def shuffle_weight(x, layout=(16, 16), is_guinterleave=False, gate_up=False):
        if not is_guinterleave:
            return amds["shuffle_weight"](x, layout)
        return amds["shuffle_weight_a16w4"](x.view(torch.uint8), 16, gate_up).view(x.dtype)

    def shuffle_scale(src, experts_cnt=None, is_guinterleave=False, gate_up=False):
        if not is_guinterleave:
            return e8m0_shuffle(src)
        padded = torch.nn.functional.pad(src.view(torch.uint8), (0, -src.shape[1] % 8), value=127)
        return amds["shuffle_scale_a16w4"](padded, experts_cnt, gate_up).view(src.dtype)

    offer(
        "aiter.ops.shuffle",
        shuffle_weight=shuffle_weight,
        shuffle_scale=shuffle_scale,
        shuffle_weight_a16w4=lambda x, lanes, gate_up: shuffle_weight(x, (16, 16), True, gate_up),
        shuffle_scale_a16w4=lambda x, experts, gate_up: shuffle_scale(x, experts, True, gate_up),
    )
    modes = enum.Enum("GateMode", {"SEPARATED": "separated", "INTERLEAVE": "interleave"})
    offer("aiter.ops.flydsl.moe_common", GateMode=modes)
    offer("aiter.ops.topk", topk_gating=topk_gating)
    offer("aiter.fused_moe", fused_moe=fused_moe)
    offer(
        "aiter",
        ActivationType=enum.IntEnum("ActivationType", "No Silu Gelu Swiglu Situv2", start=-1),
    )


def choose_rocm_for_vllm():
    """It would ask amdsmi."""
    import vllm.platforms
    from vllm.platforms.rocm import RocmPlatform

    vllm.platforms.current_platform = RocmPlatform()
