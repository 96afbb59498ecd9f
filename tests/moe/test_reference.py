"""The reference, and the mistakes that it can explain."""

from dataclasses import replace

import pytest
import torch

from mxfp4_bundle import mxfp4
from mxfp4_bundle.ops.moe.reference import Arithmetic, boards_reference, mixture
from mxfp4_bundle.ops.moe.shape import MoeShape
from mxfp4_bundle.ops.moe.trial import MoeTrial

SHAPE = MoeShape(6, 256, 64, 7, 3, shared=1)


def test_rounding_to_even_is_the_gemms():
    x = torch.randn(64, 256, generator=torch.Generator().manual_seed(0)).bfloat16()
    assert torch.equal(Arithmetic().quantized(x), mxfp4.dequantize(*mxfp4.quantize(x)))


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"rounding": "even"}, [6, 0, 1, -1, 2, 4]),
        ({"rounding": "away"}, [6, 0.5, 1.5, -1, 3, 6]),
        ({"rounding": "up"}, [6, 0, 1, -1, 2, 4]),
        ({"inputs": "mxfp8"}, [6.5, 0.25, 1.25, -0.75, 2.5, 5]),
    ],
)
def test_ties(options, wanted):
    x = torch.tensor([6.5, 0.25, 1.25, -0.75, 2.5, 5] + [0] * 26)
    assert Arithmetic(**options).quantized(x)[:6].tolist() == wanted


def test_the_scale_goes_up_sooner_with_up():
    x = torch.tensor([6.5, 1.5] + [0] * 30)
    assert [Arithmetic(rounding=r).quantized(x)[1] for r in ("even", "up")] == [1.5, 2]


def test_the_shuffled_arguments_hold_the_trials_experts():
    trial = MoeTrial.generate(SHAPE, 1, "cpu", is_library=False)
    assert torch.equal(boards_reference(trial.inputs()), trial.expected.y.bfloat16())


def swapped(operands):
    def expert_of(number):
        expert = operands.expert(number)
        gate, up = expert.w13.chunk(2)
        return expert._replace(w13=torch.cat([up, gate]))

    return {"expert_of": expert_of}


MISTAKES = {
    "gate and up are swapped": swapped,
    "weights are missing": lambda o: {"topk_weights": torch.ones_like(o.topk_weights)},
    "the next expert": lambda o: {"topk_ids": (o.topk_ids + 1) % 7},
    "slot 1 of these tokens is dropped": lambda o: {
        "topk_weights": o.topk_weights * torch.tensor([1, 0, 1])
    },
    "tokens are dropped": lambda o: {
        "topk_weights": o.topk_weights * (torch.arange(6) != 4)[:, None]
    },
    "away from zero": lambda o: {"arithmetic": Arithmetic(rounding="away")},
    "not quantized": lambda o: {"arithmetic": Arithmetic(inputs="bf16")},
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_found_and_named(words):
    trial = MoeTrial.generate(SHAPE, 2, "cpu", is_library=True)
    each = trial.operands
    right = {"x": each.x, "expert_of": each.expert, "arithmetic": trial.arithmetic}
    right |= {"topk_weights": each.topk_weights, "topk_ids": each.topk_ids}
    assert not trial.compare(mixture(**right).y.bfloat16())
    output = mixture(**right | MISTAKES[words](each)).y.bfloat16()
    assert trial.compare(output) and words in trial.explain(output)


def test_the_boards_routing_hides_a_dropped_expert_and_a_later_call_does_not():
    trial = MoeTrial.generate(replace(SHAPE, experts=1001, top_k=2), 3, "cpu", is_library=False)

    def only_shared(trial):
        each = trial.operands
        weights, ids = each.topk_weights[:, 1:], each.topk_ids[:, 1:]
        return trial.compare(
            mixture(each.x, each.expert, weights, ids, trial.arithmetic).y.bfloat16()
        )

    [[skewed]] = trial.unusual()
    assert only_shared(skewed.trial).count > 10 * getattr(only_shared(trial), "count", 1)
