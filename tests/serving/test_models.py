"""init --model, on the published sizes of real models."""

import json
from pathlib import Path

import pytest
from command_line import run
from ruamel.yaml import YAML

from mxfp4_bundle.base.files import DATA_DIR
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.ops.registry import OPS

EXAMPLES = DATA_DIR / "examples"
QWEN = json.loads((EXAMPLES / "qwen3-32b/config.json").read_text())
QUARK = QWEN["quantization_config"]
FP4 = {"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32}
LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
}
R1 = json.loads((EXAMPLES / "deepseek-r1/config.json").read_text())
DEEPSEEK = R1 | {"quantization_config": None, "num_nextn_predict_layers": 0, "n_shared_experts": 0}
MISTRAL = {
    "architectures": ["Mistral3ForConditionalGeneration"],
    "text_config": {
        "model_type": "mistral",
        "hidden_size": 5120,
        "intermediate_size": 32768,
        "num_hidden_layers": 40,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
    },
}


def model(architecture, hidden, blocks, heads, key_value_heads=None, **keys):
    return {
        "architectures": [architecture],
        "hidden_size": hidden,
        "num_hidden_layers": blocks,
        "num_attention_heads": heads,
        "num_key_value_heads": key_value_heads,
        "head_dim": 128,
        "quantization_config": QUARK,
    } | keys


def experts(count, top_k, width, key="moe_intermediate_size"):
    return {"num_local_experts": count, "num_experts_per_tok": top_k, key: width}


MIXTRAL = model("MixtralForCausalLM", 4096, 32, 32, 8, **experts(8, 2, 14336, "intermediate_size"))
GPT_OSS = model("GptOssForCausalLM", 2880, 24, 64, 8, **experts(32, 4, 2880, "intermediate_size"))
GPT_OSS |= {"swiglu_limit": 7.0, "quantization_config": {"quant_method": "mxfp4"}}
MAVERICK = model("", 5120, 48, 40, 8, **experts(128, 1, 8192, "intermediate_size"))
MAVERICK |= {"architectures": None, "model_type": "llama4_text"}
MAVERICK |= {"interleave_moe_layer_step": 2, "intermediate_size_mlp": 16384}
GLM = model("Glm4MoeForCausalLM", 5120, 92, 96, 8, **experts(160, 8, 1536))
GLM |= {"first_k_dense_replace": 3, "intermediate_size": 12288, "n_shared_experts": 1}
QWEN_3_5 = model("Qwen3_5MoeForCausalLM", 2048, 40, 16, 2, head_dim=256, **experts(256, 8, 512))
QWEN_3_5 |= {"linear_num_key_heads": 16, "linear_num_value_heads": 32, "mtp_num_hidden_layers": 1}
QWEN_3_5 |= {"linear_key_head_dim": 128, "linear_value_head_dim": 128}
QWEN_3_5 |= {"shared_expert_intermediate_size": 512}
V4 = model("DeepseekV4ForCausalLM", 4096, 43, 64, 1, head_dim=512, **experts(256, 6, 2048))
V4 |= {"q_lora_rank": 1024, "o_lora_rank": 1024, "o_groups": 8, "n_shared_experts": 1}
V4 |= {"swiglu_limit": 10.0, "quantization_config": {"quant_method": "fp8"}}
M3 = model("MiniMaxM3SparseForCausalLM", 6144, 3, 64, 4, dense_intermediate_size=12288)
M3 |= experts(128, 4, 3072, "intermediate_size") | {"moe_layer_freq": [0, 1, 1]}
M3 |= {"sparse_attention_config": {"sparse_attention_freq": [0, 1, 1]}}
K3 = R1 | {"architectures": ["KimiLinearForCausalLM"], "num_nextn_predict_layers": 0}
K3 |= {"num_experts": 896, "num_experts_per_tok": None, "num_experts_per_token": 16}
K3 |= {"routed_expert_hidden_size": 3584, "moe_intermediate_size": 3072, "hidden_act": "situ"}
K3["quantization_config"] = {
    "quant_method": "compressed-tensors",
    "config_groups": {"first": {"targets": ["Linear"], "weights": FP4}},
    "ignore": ["re:.*self_attn.*", "re:.*shared_experts.*", r"re:.*mlp\..*_proj"],
}


def quantized(config, **changes):
    return config | {"quantization_config": QUARK | changes}


def compressed(**changes):
    group = {"targets": ["Linear"], "weights": FP4, "input_activations": FP4 | {"dynamic": True}}
    config = {"quant_method": "compressed-tensors", "config_groups": {"first": group | changes}}
    return LLAMA | {"quantization_config": config}


def init(config, tp):
    """`tp` may go on with other flags."""
    Path("config.json").write_text(config if isinstance(config, str) else json.dumps(config))
    arguments = ["init", "out", "--model", ".", "--tp", *str(tp).split()]
    return run(*arguments)


def listed():
    return YAML(typ="safe").load(Path("out/shapes.yaml"))["shapes"]


def in_short(shape):
    """NxK*calls, or hidden/intermediate/experts/top_k*calls."""
    keys = "hidden", "intermediate", "experts", "top_k", "activation", "inputs"
    sizes = "/".join(str(shape[key]) for key in keys if key in shape)
    return f"{sizes or '{n}x{k}'.format(**shape)}*{shape.get('calls', 0)}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("config", "tp", "layers"),
    [
        (LLAMA, 1, "10240x8192*80 8192x8192*80 57344x8192*80 8192x28672*80"),
        (LLAMA, 8, "1280x8192*80 8192x1024*80 7168x8192*80 8192x3584*80"),
        (LLAMA, 16, "768x8192*80 8192x512*80 3584x8192*80 8192x1792*80"),
        (MISTRAL, 2, "3072x5120*40 5120x2048*40 32768x5120*40 5120x16384*40"),
        (DEEPSEEK, 8, "2112x7168*61 3072x1536*61 4096x512*61 7168x2048*61 4608x7168*3 7168x2304*3"),
        (quantized(DEEPSEEK, exclude=["re:.*self_attn.*"]), 8, "4608x7168*3 7168x2304*3"),
        (
            quantized(DEEPSEEK, exclude=["*self_attn*", "model.layers.1.mlp.up_proj"]),
            8,
            "4608x7168*2 7168x2304*3",
        ),
        (
            quantized(LLAMA, layer_quant_config={"*mlp*": {"weight": {"dtype": "fp8_e4m3"}}}),
            8,
            "1280x8192*80 8192x1024*80",
        ),
        (
            quantized(MISTRAL, exclude=["language_model.model.layers.*.mlp.*"]),
            2,
            "3072x5120*40 5120x2048*40",
        ),
        (
            QWEN
            | {"architectures": ["Qwen3MoeForCausalLM"], "mlp_only_layers": [0]}
            | experts(128, 8, 1536),
            8,
            "1280x5120*64 5120x1024*64 6400x5120*1 5120x3200*1",
        ),
        (compressed(targets=["re:.*mlp.*"]), 8, "7168x8192*80 8192x3584*80"),
        (
            compressed(input_activations=None),
            8,
            "1280x8192*80 8192x1024*80 7168x8192*80 8192x3584*80",
        ),
        (
            quantized(
                LLAMA, exclude=[f"model.layers.{i}.self_attn.o_proj" for i in range(1, 15000)]
            ),
            8,
            "1280x8192*80 8192x1024*1 7168x8192*80 8192x3584*80",
        ),
        (QWEN, 32, "512x5120*64 5120x256*64 1600x5120*64 5120x832*64"),
    ],
)
def test_the_dense_layers_of(config, tp, layers):
    init(config, tp)
    shapes = [shape for shape in listed() if "op" not in shape]
    assert " ".join(map(in_short, shapes)) == layers
    assert {shape["m"] for shape in shapes} == {"1-16384"}


R1_MLP = "4608x7168*3 7168x2304*3 "


@pytest.mark.parametrize(
    ("config", "tp", "layers"),
    [
        (MIXTRAL, 2, "3072x4096*32 4096x2048*32 4096/7168/8/2*32"),
        (MIXTRAL, "8 --ep 8", "768x4096*32 4096x512*32 4096/14336/1/2*32"),
        (GPT_OSS, 1, "3072/3072/32/4/swiglu_oai/bf16*24"),
        (GPT_OSS, 8, "3072/512/32/4/swiglu_oai/bf16*24"),
        (V4, 8, "4096/256/256/6/clamped_silu/mxfp8*43"),
        (K3, 8, "3584/384/896/16/situ/bf16*58 3584/512/896/16/situ/bf16*0"),
        (K3, "8 --engine sglang", "3584/512/896/16/situ/bf16*58"),
        (
            {"architectures": ["Llama4ForConditionalGeneration"], "text_config": MAVERICK},
            8,
            "896x5120*48 5120x640*48 4096x5120*24 5120x2048*24 "
            "5120/1024/128/1*24 2048x5120*24 5120x1024*24",
        ),
        (
            GLM,
            "4 --engine vllm",
            "3584x5120*92 5120x3072*95 6144x5120*3 "
            "5120/384/161/9*89 5120/384/160/8*0 768x5120*0 5120x384*0",
        ),
        (
            quantized(QWEN_3_5, exclude=["*shared_expert*"]),
            2,
            "6144x2048*30 64x2048*30 2048x2048*41 2048/256/256/8*41 4608x2048*11",
        ),
        (quantized(QWEN_3_5, exclude=["*shared*", "*_attn*", "mtp.*"]), 2, "2048/256/256/8*40"),
        (
            quantized(M3, exclude=["*shared_experts*", "*mlp.*"]),
            4,
            "2304x6144*1 6144x2048*3 2560x6144*2 6144/768/128/4/swiglu_oai/bf16*2",
        ),
        (
            quantized(QWEN_3_5, exclude=["*_attn*"]) | {"shared_expert_intermediate_size": 2048},
            2,
            "2048/256/256/8*41 2048x2048*41 2048x1024*41",
        ),
        # One expert's name stands for its block, and a shared expert in bf16 is not fused.
        (
            quantized(R1, exclude=["*attn*", "*shared*", "model.layers.9.mlp.experts.7.up_proj"]),
            8,
            R1_MLP + "7168/256/256/8*58",
        ),
        (
            R1,
            "8 --ep 8",
            R1_MLP + "7168/2048/33/10*59 7168/2048/32/8*0 512x7168*0 7168x256*0 7168/2048/33/9*0",
        ),
        (R1, "8 --ep 2", R1_MLP + "7168/512/129/9*59 7168/512/128/8*0 512x7168*0 7168x256*0"),
        (
            R1,
            "1 --dp 8 --engine vllm",
            "36864x7168*3 7168x18432*3 7168/256/257/9*59 7168/256/256/8*0 4096x7168*0 7168x2048*0",
        ),
        (
            R1,
            "1 --dp 8 --engine sglang",
            R1_MLP + "7168/256/257/9*59 7168/256/256/8*0 512x7168*0 7168x256*0",
        ),
    ],
)
def test_a_model_with_experts(config, tp, layers):
    done = init(config, tp)
    assert " ".join(map(in_short, listed())) == layers
    assert "serves 100.0% of the model's MXFP4 bytes" in done.stdout


def test_experts_get_the_tokens_of_every_group():
    init(MIXTRAL, "2 --dp 4 --max-batch 100")
    assert [shape.get("m") or shape["tokens"] for shape in listed()] == ["1-100", "1-100", "1-400"]


def test_the_share_counts_mxfp4_that_no_engine_hands_over():
    """A block has 41,943,040 weights in attention and 1,409,286,144 in experts."""
    w4a8 = QUARK["global_quant_config"] | {"input_tensors": {"dtype": "fp8_e4m3"}}
    done = init(quantized(MIXTRAL, layer_quant_config={"*.experts.*": w4a8}), 1)
    assert "serves 2.8% of the model's MXFP4 bytes (24.7 GB)" in done.stdout
    assert "block_sparse_moe.experts, in 32 of 32 blocks: not handed over" in done.stdout


def test_the_advice_for_an_unknown_architecture_works():
    config = MIXTRAL | {"architectures": ["NewForCausalLM"]}
    advice = init(config, 2).stderr
    Path("shapes.yaml").write_text(advice[advice.index("target:") :])
    shapes = YAML(typ="safe").load(Path("shapes.yaml"))["shapes"]
    spans = [Span.from_values(OPS[shape.pop("op", "gemm")], shape) for shape in shapes]
    assert [span.shape.op for span in spans] == ["gemm", "moe"]
    assert "--family" in advice and init(config, "2 --family mixtral").exit_code == 0
    assert in_short(listed()[-1]) == "4096/7168/8/2*32"


@pytest.mark.parametrize(
    ("config", "tp", "cause"),
    [
        (LLAMA | {"architectures": ["MambaForCausalLM"]}, 1, "'MambaForCausalLM' is unknown"),
        (LLAMA, 3, "TP 3 does not divide num_attention_heads"),
        (QWEN, 64, "splits a block"),
        (V4 | {"expert_dtype": "fp8"}, 1, "no dense MXFP4 layer and no experts"),
        (LLAMA, "8 --ep 8", "EP 8 needs a model with experts"),
        (R1, "8 --ep 3", "EP 3 does not divide the number of GPUs"),
        (MIXTRAL, "16 --ep 16", "EP 16 does not divide the 8 routed experts"),
        (R1, "8 --ep 2 --engine vllm", "EP 2 is not for vLLM"),
        (R1 | {"n_routed_experts": 2048}, 8, "must be between 1 and 1,024"),
        (R1 | {"n_routed_experts": "many"}, 8, "n_routed_experts must be"),
        (M3 | {"moe_layer_freq": [0]}, 1, "moe_layer_freq has no entry for block 1"),
        (quantized(LLAMA, quant_method="fp8"), 1, "quant_method is fp8"),
        ('{"hidden_size":\n 1,}', 1, "config.json:2: not valid JSON"),
        ("[]", 1, "a JSON object"),
        (LLAMA | {"hidden_size": "wide"}, 1, "hidden_size must be"),
        (LLAMA | {"num_hidden_layers": 10**9}, 1, "limit of"),
        (quantized(LLAMA, exclude=["re:("]), 1, "cannot read quantization_config"),
        (
            quantized(LLAMA, exclude=[f"re:x{i}" for i in range(15000)]),
            1,
            "limit of 1,000 patterns",
        ),
        (
            quantized(LLAMA, exclude=["re:(.|..?)*(.|..?)*(.|..?)*\\1\\2\\3[!?]"]),
            1,
            "more than the limit",
        ),
        (compressed(input_activations=FP4 | {"num_bits": 8, "dynamic": True}), 1, "no dense MXFP4"),
    ],
)
def test_what_is_refused(config, tp, cause, monkeypatch):
    monkeypatch.setattr("mxfp4_bundle.serving.schemes.MAX_SECONDS", 1)
    done = init(config, tp)
    assert (done.exit_code, Path("out").exists()) == (2, False) and cause in done.stderr


@pytest.mark.parametrize(("name", "config"), [("qwen3-32b", QWEN), ("deepseek-r1", R1)])
def test_the_example_is_what_init_writes(name, config):
    init(config, 8)
    assert Path("out/shapes.yaml").read_text() == (EXAMPLES / name / "shapes.yaml").read_text()
