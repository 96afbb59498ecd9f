"""The library's call for experts. It needs `--gfx950` or a gfx950."""

import runpy
from types import SimpleNamespace

import pytest
import torch

from mxfp4_bundle import mxfp4
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.ops.moe.reference import Arithmetic, Expert, mixture
from mxfp4_bundle.ops.moe.signature import MOE_ACTIVATIONS

H, WIDTH, E, K = 288, 96, 5, 3
SHAPES = f"""
target: library
shapes:
  - {{op: moe, tokens: 1-8, hidden: {H}, intermediate: {WIDTH}, experts: {E}, top_k: {K},
     variant: moe_columns, params: {{rows: 4, fused: true, waves_n: 1, waves_k: 2}}}}
  - {{op: moe, tokens: 9-40, hidden: {H}, intermediate: {WIDTH}, experts: {E}, top_k: {K},
     variant: moe_grouped, params: {{rows: 32, fused: false, wave_columns: 32, waves_n: 4}}}}
  - {{op: moe, tokens: 1, hidden: 2304, intermediate: 1024, experts: 1024, top_k: 1}}
"""
# The last is not listed, so the fallback takes it.
FORMS = [(7, {}), (33, {}), (3, {"activation": "swiglu_oai", "inputs": "bf16"})]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experts")
    (folder / "shapes.yaml").write_text(SHAPES)
    (folder / "mxfp4_mm.py").write_text(
        render_draft(load_config(folder / "shapes.yaml"), "library")
    )
    return SimpleNamespace(**runpy.run_path(str(folder / "mxfp4_mm.py")))


class Layer:
    def __init__(self, library, tokens):
        torch.manual_seed(tokens)
        self.library = library
        self.checkpoint = (
            *mxfp4.quantize(torch.randn(E, 2 * WIDTH, H) / 16),
            *mxfp4.quantize(torch.randn(E, H, WIDTH) / 8),
        )
        self.prepared = library.prepare_experts(*(each.cuda() for each in self.checkpoint))
        self.x = torch.randn(tokens, H).bfloat16().cuda()
        self.weights = torch.rand(tokens, K).cuda() + 0.5
        self.ids = torch.randint(E, (tokens, K), dtype=torch.int32).cuda()

    def __call__(self, **options):
        return self.library.mxfp4_moe(self.x, *self.prepared, self.weights, self.ids, **options)

    def check(self, y, ids=None, biases=None, activation="silu", limit=None, **arithmetic):
        w13, w13_scale, w2, w2_scale = self.checkpoint

        def expert(e):
            if 0 <= e < E:
                matrices = (
                    mxfp4.dequantize(w13[e], w13_scale[e]),
                    mxfp4.dequantize(w2[e], w2_scale[e]),
                )
                return Expert(*matrices, *(bias[e].cpu().float() for bias in biases or ()))

        gate = MOE_ACTIVATIONS[activation]
        arithmetic = Arithmetic(gate._replace(limit=limit or gate.limit), **arithmetic)
        ids = self.ids if ids is None else ids
        wanted, slack = mixture(self.x.cpu(), expert, self.weights.cpu(), ids.cpu(), arithmetic)
        error = (y.cpu().float() - wanted).abs() - slack
        assert error.max() <= 0.01 * wanted.abs().max()


@pytest.mark.parametrize(("tokens", "options"), FORMS)
def test_biases_a_limit_and_a_map(library, tokens, options):
    layer = Layer(library, tokens)
    biases = torch.randn(E, 2 * WIDTH).bfloat16().cuda(), torch.randn(E, H).cuda()
    expert_map = torch.tensor([-1, 4, 0, -1, 2, 1, 3, -1], dtype=torch.int32)
    ids = torch.randint(-1, 10, (tokens, K))
    layer.ids = ids.cuda()
    local = torch.where((ids >= 0) & (ids < 8), expert_map[ids.clamp(0, 7)], -1)
    options = options | {"biases": biases, "limit": 0.75}
    layer.check(layer(expert_map=expert_map.cuda(), **options), local, **options)


@pytest.mark.parametrize(("tokens", "options"), FORMS)
@pytest.mark.parametrize("fill", [-1, 2, E, 2**31 - 1, -(2**31), 2**32 + 1])
def test_one_id_everywhere(library, tokens, options, fill):
    layer = Layer(library, tokens)
    layer.ids = torch.full((tokens, K), fill).cuda()
    if fill == 2:
        return layer.check(layer(**options), **options)
    layer.weights.fill_(torch.nan)
    assert not layer(**options).any()


@pytest.mark.parametrize(("tokens", "options"), FORMS)
def test_gate_and_up_may_be_interleaved(library, tokens, options):
    layer = Layer(library, tokens)
    wanted = layer(**options)
    mixed = (
        t.view(E, 2, -1, 16, t.shape[2]).transpose(1, 2).reshape(t.shape)
        for t in layer.checkpoint[:2]
    )
    layer.prepared = library.prepare_experts(*(t.cuda() for t in (*mixed, *layer.checkpoint[2:])))
    assert torch.equal(layer(interleaved=True, **options), wanted)


@pytest.mark.parametrize("tokens", [7, 33])
@pytest.mark.parametrize("rounding", ["away", "up"])
def test_each_rounding(library, tokens, rounding):
    layer = Layer(library, tokens)
    layer.check(layer(rounding=rounding), rounding=rounding)
    with pytest.raises(AssertionError):
        layer.check(layer(), rounding=rounding)


@pytest.mark.parametrize("tokens", [7, 33])
def test_a_graph_is_replayed_with_other_routing(library, tokens):
    layer, graph = Layer(library, tokens), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer()
    layer.ids.copy_(torch.randint(-1, 2, (tokens, K)))
    graph.replay()
    layer.check(y)


def test_weights_past_2_gib(library):
    """Only the last expert is written, so the rest take no memory."""
    torch.manual_seed(0)
    one = (
        *mxfp4.quantize(torch.randn(1, 2048, 2304) / 64),
        *mxfp4.quantize(torch.randn(1, 2304, 1024) / 32),
    )
    many = []
    for last in library.prepare_experts(*(each.cuda() for each in one)):
        many.append(last.new_empty(1024 * len(last), *last.shape[1:]))
        many[-1][-len(last) :] = last
    assert many[0].nbytes > 2**31
    x, weights, ids = torch.randn(1, 2304).bfloat16(), torch.ones(1, 1), torch.tensor([[1023]])
    y = library.mxfp4_moe(x.cuda(), *many, weights.cuda(), ids.cuda())
    expert = Expert(mxfp4.dequantize(one[0][0], one[1][0]), mxfp4.dequantize(one[2][0], one[3][0]))
    wanted, slack = mixture(x, lambda _: expert, weights, ids, Arithmetic())
    assert ((y.cpu().float() - wanted).abs() - slack).max() <= 0.01 * wanted.abs().max()


def test_a_tokens_result_owes_nothing_to_its_place(library):
    layer = Layer(library, 33)
    wanted = layer().flip(0)
    layer.x, layer.weights, layer.ids = (t.flip(0) for t in (layer.x, layer.weights, layer.ids))
    assert torch.equal(layer(), wanted)


def test_a_batch_past_the_list_is_split_and_out_may_be_x(library):
    layer = Layer(library, 46)
    wanted = layer()
    layer.check(wanted)
    assert layer(out=layer.x) is layer.x and torch.equal(layer.x, wanted)


def test_leading_dimensions_no_tokens_and_torch_compile(library):
    layer = Layer(library, 6)
    wanted = layer()
    assert torch.equal(
        torch.compile(lambda: layer(), fullgraph=True, backend="aot_eager")(), wanted
    )
    layer.x, layer.weights, layer.ids = (
        t.view(2, 3, -1) for t in (layer.x, layer.weights, layer.ids)
    )
    assert torch.equal(layer(), wanted.view(2, 3, H))
    layer.x, layer.weights, layer.ids = (t[0, :0] for t in (layer.x, layer.weights, layer.ids))
    assert layer().shape == (0, H)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("x", lambda t: t.float(), "x must have dtype"),
        ("x", lambda t: t[:, :256], "w13 must have size"),
        ("x", lambda t: t.cpu(), "one GPU"),
        ("ids", lambda t: t.float(), "topk_ids must have dtype"),
        ("ids", lambda t: t[:, :2], "must both be"),
        ("weights", lambda t: t.cpu(), "topk_weights is on cpu"),
        ("prepared", lambda t: (t[0], t[3], t[2], t[1]), "w13_scale must have size"),
    ],
)
def test_bad_tensors_are_refused(library, name, change, words):
    layer = Layer(library, 5)
    setattr(layer, name, change(getattr(layer, name)))
    with pytest.raises((TypeError, ValueError), match=words):
        layer()
