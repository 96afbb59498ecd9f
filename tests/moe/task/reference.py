"""A small problem whose reference is aiter's `fused_moe`, as the MoE leaderboard's is."""

import aiter
import torch
from aiter.fused_moe import fused_moe
from aiter.ops.shuffle import shuffle_weight
from aiter.utility.fp4_utils import e8m0_shuffle


def generate_input(bs, seed):
    quantize = aiter.get_torch_quant(aiter.QuantType.per_1x32)
    (w13, w13_scale), (w2, w2_scale) = (
        quantize(torch.randn(4, n, k, device="cuda").bfloat16() / k**0.5)
        for n, k in ((128, 256), (256, 64))
    )
    weights, ids = torch.randn(bs, 4, device="cuda").softmax(1).topk(2)
    x = torch.randn(bs, 256, device="cuda").bfloat16()
    shuffled = *map(shuffle_weight, (w13, w2)), *map(e8m0_shuffle, (w13_scale, w2_scale))
    return x, w13, w2, w13_scale, w2_scale, *shuffled, weights, ids.int(), {}


def ref_kernel(data):
    x, *_, w13, w2, w13_scale, w2_scale, weights, ids, _ = data
    scales = {"w1_scale": w13_scale, "w2_scale": w2_scale}
    return fused_moe(
        x, w13, w2, weights, ids, quant_type=aiter.QuantType.per_1x32, hidden_pad=0, **scales
    )


def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data), rtol=0.02, atol=0.02), "it differs"
