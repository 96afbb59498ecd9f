"""Changes the block's weights in each of the engine's ways, and prints their names.

After each, the layers must give the new result eagerly, and from a graph captured at the start.
"""

import io
import itertools
import json
from types import SimpleNamespace

import torch
from harness import Block, assert_close, changes, checkpoint, engine, folder, joined, reference

FOLDERS = itertools.cycle(["other", "."])
WAYS = {}
CONFIG = SimpleNamespace(
    dtype=torch.bfloat16,
    model_path=folder,
    revision=None,
    hf_config=None,
    quantization="quark",
    word_embeddings_untied_by_checkpoint=False,
)


def way(of):
    return lambda function: WAYS.update({function.__name__: function} if engine in of else {})


def as_the_engine_keeps(tensors):
    for leaf, _ in block.named_children():
        weight, scale, bias = joined(tensors, leaf)
        yield f"{leaf}.weight", weight
        yield f"{leaf}.weight_scale", scale.T if engine == "vllm" else scale
        yield from [(f"{leaf}.bias", bias)] * (bias is not None)


def updater():
    from sglang.srt.model_executor.model_runner_components import weight_updater

    weight_updater._engine_rank = lambda: 0
    weight_updater.get_pp_stage_load_group = lambda: None
    weight_updater.get_available_gpu_memory = lambda *args, **named: 0
    return weight_updater.WeightUpdater(
        tp_rank=0,
        device="cuda",
        gpu_id=0,
        model_config=CONFIG,
        custom_weight_loaders={},
        get_model=lambda: block,
        update_model_fields=lambda *args, **named: None,
        recapture_cuda_graph=None,
        get_model_runner=None,
    )


@way("vllm sglang")
def sharded_state(tensors, name):
    """Such loaders run the step after loading first, and then copy into the state."""
    state = block.state_dict()
    for key, tensor in as_the_engine_keeps(tensors):
        state[key].data.copy_(tensor)


@way("vllm sglang")
def data_assigned(tensors, name):
    for key, tensor in as_the_engine_keeps(tensors):
        if key.endswith("bias"):
            block.get_parameter(key).data.copy_(tensor)
        else:
            block.get_parameter(key).data = tensor.contiguous().cuda()


@way("vllm sglang")
def sparse_patches_in_inference_mode(tensors, name):
    with torch.inference_mode():
        for key, tensor in as_the_engine_keeps(tensors):
            flat, values = block.get_parameter(key).data.view(-1), tensor.cuda().flatten()
            changed = (flat.contiguous() != values).nonzero().flatten()
            flat.index_copy_(0, changed, values[changed])


@way("vllm")
def reload_weights(tensors, name):
    from vllm.model_executor.model_loader.reload import finish_reload, start_reload

    start_reload(block)
    block.load_weights(tensors.items())
    finish_reload(block, CONFIG, torch.device("cuda"))


@way("sglang")
def update_weights_from_disk(tensors, name):
    is_done, message = updater().update_weights_from_disk(f"{folder}/{name}", "safetensors")
    assert is_done, message


@way("sglang")
def update_weights_from_tensor(tensors, name):
    is_done, message = updater().update_weights_from_tensor(list(tensors.items()))
    assert is_done, message


@way("sglang")
def update_weights_directly(tensors, name):
    named = list(as_the_engine_keeps(tensors))
    is_done, message = updater().update_weights_from_tensor(named, "direct")
    assert is_done, message


@way("sglang")
def update_weights_from_distributed(tensors, name):
    updater().begin_weight_update()
    is_done, message = updater().load_weights_from_distributed(list(tensors.items()))
    assert is_done and not updater().end_weight_update(run_post_load=True), message


block = Block()
if engine == "vllm":
    from vllm.model_executor.model_loader import reload

    with torch.device("cuda"):
        reload.record_metadata_for_reloading(block)
block.load_weights(checkpoint().items())
if "direct" in changes:
    reload.direct.record_checkpoint_layout(block)
block.finish_loading()
layers = {leaf: layer for leaf, layer in block.named_children() if "unlisted" not in leaf}
inputs = {leaf: torch.randn(3, layer.input_size).cuda() for leaf, layer in layers.items()}


def forward():
    return {leaf: layer(inputs[leaf])[0] for leaf, layer in layers.items()}


def addresses():
    return [each.data_ptr() for layer in layers.values() for each in layer.parameters()]


forward()
graph, before = torch.cuda.CUDAGraph(), addresses()
with torch.cuda.graph(graph):
    replayed = forward()
for (label, change), name in zip([*WAYS.items()] * 2, FOLDERS, strict=False):
    change(tensors := checkpoint(name), name)
    graph.replay()
    for leaf, eager in forward().items():
        expected = reference(inputs[leaf], *joined(tensors, leaf))
        torch.testing.assert_close(replayed[leaf], expected, rtol=1e-2, atol=1e-2, msg=label)
        assert_close(eager, expected)
    assert addresses() == before, label
    # What the engine saves or sends is what it would without us.
    torch.save(block.state_dict(), saved := io.BytesIO())
    state = torch.load(io.BytesIO(saved.getvalue()), map_location="cpu")
    assert all(torch.equal(state[key], tensor) for key, tensor in as_the_engine_keeps(tensors))

block.o_proj.weight = torch.nn.Parameter(block.o_proj.weight.clone(), requires_grad=False)
try:
    forward()
except RuntimeError as error:
    print(json.dumps({"ways": list(WAYS), "refusal": str(error)}))
