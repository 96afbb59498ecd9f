"""Generates with the real `vllm.LLM` and with plain torch. It prints both's tokens, and what ran.

It takes `dense` or `moe` or both, and `compile` if torch.compile is to be on. Each
patch here is for a package, or a part of vLLM's native code, that only an AMD machine has.
"""

import collections
import dataclasses
import json
import os
import sys
from pathlib import Path

import amd_only
import torch
from plain import LISTED
from transformer import KINDS, Transformer

os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_ROCM_USE_AITER="1")
for kernels in ("AITER_LINEAR", "AITER_RMSNORM", "AITER_TRITON_GEMM", "SKINNY_GEMM"):
    os.environ[f"VLLM_ROCM_USE_{kernels}"] = "0"
os.environ["TORCHINDUCTOR_EMULATE_PRECISION_CASTS"] = "1"  # or fusing skips roundings to bf16
amd_only.complete_aiter()
amd_only.choose_rocm_for_vllm()

from vllm import LLM, ModelRegistry, SamplingParams
from vllm._aiter_ops import rocm_aiter_ops
from vllm.config.kernel import IrOpPriorityConfig
from vllm.model_executor.models.llama import LlamaForCausalLM
from vllm.model_executor.models.qwen3_moe import Qwen3MoeForCausalLM
from vllm.platforms.rocm import RocmPlatform
from vllm.v1.worker.gpu import buffer_utils

PROMPTS, NEW = [[5, 9, 2, 41, 17], [33, 8, 60]], 4
SEEDS = {"dense": (22, 19), "moe": (34, 35)}  # with which no two likeliest tokens nearly tie
ran = collections.Counter()


def counted(function, name=None):
    """By its first argument, unless it has a name."""

    def call(*args, **named):
        ran[name or args[0]] += 1
        return function(*args, **named)

    return call


amd_only.stub("torchvision")  # which must be built for the GPU's torch
RocmPlatform.dist_backend = "gloo"
sys.modules["vllm.cumem_allocator"] = None
buffer_utils.is_uva_available = lambda: False
for name in amd_only.LOOKED_UP_BY_VLLM:
    torch.library.define(f"_C::{name}", "(Tensor! out) -> ()")
# aiter's tables decide which layers vLLM shuffles. Those can go back to its kernel.
for table in ("is_asm_fp4_gemm_tuned", "is_triton_gemm_afp4wfp4_presh_ws_tuned"):
    setattr(rocm_aiter_ops, table, lambda n, k_bytes: n == 512)
rocm_aiter_ops.mxfp4_gemm_dynamic_quant = counted(amd_only.shuffled_gemm, "handed back")

torch.cuda.CUDAGraph.replay = counted(torch.cuda.CUDAGraph.replay, "replays")
for model in (LlamaForCausalLM, Qwen3MoeForCausalLM):  # or vLLM starts a process to look at each
    ModelRegistry.register_model(model.__name__, model)


def started(folder):
    native = {field.name: ["native"] for field in dataclasses.fields(IrOpPriorityConfig)}
    return LLM(
        folder,
        skip_tokenizer_init=True,
        max_model_len=LISTED,
        max_num_batched_tokens=LISTED,
        max_num_seqs=len(PROMPTS),
        kv_cache_memory_bytes=1 << 18,
        attention_backend="TRITON_ATTN",
        kernel_config={"ir_op_priority": native, "enable_jit_warmup": False},
        compilation_config={
            "custom_ops": ["none"],
            "mode": "VLLM_COMPILE" if "compile" in sys.argv else "NONE",
            "cudagraph_mode": "FULL_DECODE_ONLY",
            "cudagraph_capture_sizes": [len(PROMPTS)],
        },
    )


def compared(llm, model):
    [library] = (each for name, each in sys.modules.items() if name.startswith("mxfp4_library"))
    launch = library.launch_plan
    library.launch_plan = counted(launch)
    ran.clear()
    prompts = [{"prompt_token_ids": each} for each in PROMPTS]
    options = SamplingParams(temperature=0, max_tokens=NEW, detokenize=False)
    results = llm.generate(prompts, options, use_tqdm=False)
    library.launch_plan = launch
    return {
        "tokens": [list(each.outputs[0].token_ids) for each in results],
        "expected": [model.generated(each, NEW) for each in PROMPTS],
        "ran": dict(ran),
    }


def check(kind):
    first, second = (Transformer(kind, seed, "compile" in sys.argv) for seed in SEEDS[kind])
    llm = started(first.saved(Path(kind)))
    before = compared(llm, first)
    llm.collective_rpc("reload_weights", kwargs={"weights_path": second.saved(Path(f"{kind}-2"))})
    llm.reset_prefix_cache()
    return before, compared(llm, second)


print(json.dumps({kind: check(kind) for kind in KINDS if kind in sys.argv}), file=sys.__stdout__)
