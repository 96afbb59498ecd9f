"""Each mistake is made here in its own way, and must be named; a near miss must not be."""

import pytest
import torch

from mxfp4_bundle import mxfp4
from mxfp4_bundle.ops.gemm.operands import Operands
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.gemm.trial import GemmTrial

X = Operands.generate(Shape(32, 256, 1024), 1)
A, B, C = mxfp4.dequantize(*mxfp4.quantize(X.a)), mxfp4.dequantize(X.b_q, X.b_scales), X.expected()
NOISE = torch.randn(C.shape, generator=torch.Generator().manual_seed(2)) * 50


def explained(output):
    return GemmTrial(X, 1, None, is_relative=True).explain(output.bfloat16())


def only(output, rows=slice(None), columns=slice(None)):
    result = C.float()
    result[rows, columns] = output[rows, columns].float()
    return result


def with_floored_scales():
    blocks = X.a.float().view(-1, 32)
    scale = 2 ** (blocks.abs().amax(1, keepdim=True).log2().floor() - 2)
    # A last value of 6 makes the real quantizer take a scale of 1.
    scaled = torch.cat(
        [(blocks / scale).clamp(-6, 6).view(-1, 16), torch.full((2 * len(blocks), 16), 6.0)], 1
    )
    return (mxfp4.dequantize(*mxfp4.quantize(scaled))[:, :16].reshape(-1, 32) * scale).view(
        32, -1
    ) @ B.T


MISTAKES = {
    "multiplied by 0.25": C / 4,
    "those elements alone, the result is multiplied by 2": only(C * 2, rows=slice(16, 32)),
    "16x16 tile is transposed": C.view(2, 16, 16, 16).permute(0, 3, 2, 1).reshape(32, 256),
    "piece at [0, 0] belongs at [0, 16]": C.view(32, 8, 2, 16).flip(2).reshape(32, 256),
    "1x256 piece at [0, 0] belongs at [31, 0]": C.flip(0),
    "each byte": A @ B.view(-1, 2).flip(1).view(B.shape).T,
    "B_shuffle is read as if": A @ mxfp4.dequantize(X.arguments[3].view(torch.uint8), X.b_scales).T,
    "B_scale_sh is read as if": A @ mxfp4.dequantize(X.b_q, X.arguments[4].view(torch.uint8)).T,
    "k = 896-1023 is missing": A[:, :896] @ B[:, :896].T,
    "k = 32-95 is counted twice": C + A[:, 32:96] @ B[:, 32:96].T,
    "A's scale is rounded down": with_floored_scales(),
    "A is not quantized": X.a.float() @ B.T,
    "columns 3 of every 4": only(NOISE, columns=slice(3, None, 4)),
    "fill 1 of 8 tiles of 16x64, first at [16, 128]": only(NOISE, slice(16, 32), slice(128, 192)),
    "None of the usual": C / 4 + NOISE / 50,
}


@pytest.mark.parametrize("words", MISTAKES)
def test_the_explanation(words):
    assert words in explained(MISTAKES[words])


def test_one_wrong_element_proves_no_cause():
    assert "reproduces them:" not in explained(only(C * 2, slice(0, 1), slice(0, 1)))


@pytest.mark.parametrize("seed", range(12))
def test_any_bits_get_a_description_and_no_cause(seed):
    generator = torch.Generator().manual_seed(seed)
    operands = Operands.generate(Shape([1, 3, 17][seed % 3], 64, 64 * (1 + seed % 4)), seed)
    bits = torch.randint(2**16, operands.expected().shape, generator=generator).short()
    output = (bits | [0, 0x7F00, 0x7F80, -1][seed // 3]).view(torch.bfloat16)
    assert "reproduces them:" not in GemmTrial(operands, 1, None, is_relative=True).explain(output)
