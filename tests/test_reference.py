from pathlib import Path

import numpy as np
import pytest
import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.base.errors import InputError

GOLDEN = Path(__file__).with_name("golden") / "quant.npz"
MAGNITUDES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])


@pytest.fixture(scope="module")
def golden():
    return {name: torch.from_numpy(array) for name, array in np.load(GOLDEN).items()}


def spread_values(seed):
    generator = torch.Generator().manual_seed(seed)
    exponents = torch.randint(-100, 100, (64, 8, 1), generator=generator)
    return (torch.randn(64, 8, 32, generator=generator) * 2.0**exponents).view(64, 256).bfloat16()


@pytest.mark.parametrize(
    "name",
    ["normal", "normal_m4", "normal_m33", "ties", "edge", "sweep", "zeros", "denormal", "large"],
)
def test_quantizer_matches_amds_bit_for_bit(golden, name):
    packed, scales = reference.quantize(golden[f"{name}_x"].view(torch.bfloat16))
    assert torch.equal(packed, golden[f"{name}_q"])
    assert torch.equal(scales, golden[f"{name}_e"])


@pytest.mark.parametrize("name", ["normal", "layout"])
def test_shuffles_match_amds(golden, name):
    assert torch.equal(reference.shuffle_weight(golden[f"{name}_q"]), golden[f"{name}_q_shuffled"])
    valid = golden[f"{name}_e_valid"].bool()
    shuffled = reference.shuffle_scales(golden[f"{name}_e"])
    assert torch.equal(shuffled[valid], golden[f"{name}_e_shuffled"][valid])
    assert (shuffled[~valid] == 0xFF).all()


def test_ties_go_to_the_even_code():
    block = torch.tensor([[0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5] + [6] * 25]).bfloat16()
    assert reference.dequantize(*reference.quantize(block))[0, :7].tolist() == [0, 1, 1, 2, 2, 4, 4]


@pytest.mark.parametrize("seed", range(5))
def test_each_value_becomes_a_nearest_one_with_its_sign(seed):
    x = spread_values(seed)
    packed, scales = reference.quantize(x)
    unit = np.repeat(2.0 ** (scales.numpy().astype(int) - 127), 32, axis=1)
    before, after = x.double().numpy() / unit, reference.dequantize(packed, scales).numpy() / unit
    nearest = np.abs(np.abs(before)[..., None] - MAGNITUDES).min(-1)
    assert np.array_equal(np.abs(before - after), nearest)
    assert np.array_equal(np.signbit(before), np.signbit(after))
    largest = np.abs(before).reshape(-1, 32).max(1)
    assert ((largest >= 3.5) & (largest < 7)).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_power_of_two_moves_only_the_scale(seed):
    x = spread_values(seed)
    (packed, scales), (packed8, scales8) = reference.quantize(x), reference.quantize(8 * x)
    assert torch.equal(packed, packed8)
    assert torch.equal(scales + 3, scales8)


def test_unshuffling_undoes_shuffling():
    packed, scales = reference.quantize(spread_values(0)[:, :192])
    assert torch.equal(reference.unshuffle_weight(reference.shuffle_weight(packed)), packed)
    assert torch.equal(
        reference.unshuffle_scales(reference.shuffle_scales(scales))[:64, :6], scales
    )


def test_leading_dimensions_are_kept_and_a_ragged_k_is_refused():
    x = torch.randn(2, 3, 64)
    for whole, flat in zip(reference.quantize(x), reference.quantize(x.view(6, 64)), strict=True):
        assert whole.shape[:2] == (2, 3) and torch.equal(whole.view(6, -1), flat)
    with pytest.raises(InputError, match="multiple of 32"):
        reference.quantize(torch.randn(4, 360))
