"""Calls each layer of the block in every form. It prints, as JSON, which kernel ran each."""

import json

import torch
from harness import Block, assert_close, by_the_engine, checkpoint, engine, joined, reference

from mxfp4_bundle import mxfp4

block, tensors, ran = Block(), checkpoint(), {}
block.load_weights(tensors.items())
addresses = {leaf: next(layer.parameters()).data_ptr() for leaf, layer in block.named_children()}
block.finish_loading()
for leaf, layer in block.named_children():
    weight, scale, bias = joined(tensors, leaf)
    assert torch.equal(layer.weight.cpu(), weight) and layer.weight.data_ptr() == addresses[leaf]
    by_the_engine.clear()
    for size in ((1,), (2, 5), (70,)):
        x = torch.randn(*size, 2 * weight.shape[1]).cuda()
        expected = reference(x, weight, scale, bias)
        assert_close(layer(x)[0], expected)
    if by_the_engine == [1, 10, 70]:
        ran[leaf] = "engine"
        continue
    is_shared = layer.mxfp4_bundle.mirrors["weight"].shuffled.data_ptr() == addresses[leaf]
    ran[leaf] = "in place" if is_shared else "copy"
    assert by_the_engine == [70] * (not is_shared)  # which is not listed, if the engine can read it
    if engine == "sglang":
        x, expected = x[:10], expected[:10]
        assert_close(layer(tuple(t.cuda() for t in mxfp4.quantize(x.cpu())))[0], expected)
        for dtype in (torch.bfloat16, torch.float32):  # DeepSeek's buffer is fp32
            buffer = torch.zeros_like(expected, dtype=dtype)
            result = layer((x, None, buffer))[0]
            torch.testing.assert_close(result, expected, rtol=2e-2, atol=0.3)
            assert_close(buffer.bfloat16(), reference(x, weight, scale, None))
if engine == "vllm":
    from vllm import envs

    ran["key"] = envs.compile_factors().get("MXFP4_BUNDLE_LIBRARY")
print(json.dumps(ran))
