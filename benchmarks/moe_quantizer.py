"""Checks the MoE reference's quantizer against the one that the leaderboard's reference launches.

Usage: mxfp4-bundle run --aiter CHECKOUT benchmarks/moe_quantizer.py

The checkout is ROCm/aiter at f3be04a12a0c. Its Triton kernel runs in the emulator.
"""

import torch
from aiter.ops.triton.quant.fused_mxfp4_quant import fused_dynamic_mxfp4_quant_moe_sort

from mxfp4_bundle import mxfp4
from mxfp4_bundle.ops.moe.reference import Arithmetic

TOKENS, HIDDEN = 64, 1024

torch.manual_seed(0)
x = (torch.randn(TOKENS, HIDDEN) * 2.0 ** torch.randint(-20, 20, (TOKENS, 1))).bfloat16()
in_order, count = torch.arange(TOKENS).int().cuda(), torch.tensor([TOKENS, TOKENS]).int().cuda()
codes, scales = fused_dynamic_mxfp4_quant_moe_sort(x.cuda(), in_order, count, TOKENS, topk=1)
codes, scales = (each.view(torch.uint8).cpu() for each in (codes, scales))
theirs = mxfp4.dequantize(codes, mxfp4.unshuffle_scales(scales)[:TOKENS])
differing = {
    rounding: int((Arithmetic(rounding=rounding).quantized(x) != theirs).sum())
    for rounding in ("away", "even", "up")
}
print(f"of {x.numel():,} values, so many differ with each rounding: {differing}")
raise SystemExit(differing["away"] > 0)
