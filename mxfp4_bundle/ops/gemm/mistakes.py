"""The usual mistakes in an MXFP4 GEMM, each as the output that it would give."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from mxfp4_bundle import mxfp4
from mxfp4_bundle.mxfp4 import BLOCK, dequantize
from mxfp4_bundle.ops.gemm.operands import Operands, is_wrong
from mxfp4_bundle.problems.elements import spell_spans

Guess = tuple[str, Tensor]

_ENOUGH = 4  # wrong elements that a guess must reproduce, so that it cannot be by chance
_MAX_PRODUCTS = 2**33  # of one guess
_FIT_ELEMENTS = 4096
_MOST_REPEATS = 64
_FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float32)


def cause_of(
    output: Tensor, expected: Tensor, wrong: Tensor, operands: Operands, is_relative: bool
) -> str | None:
    """A mistake that reproduces every wrong element."""
    output, expected, wrong = output.cpu().float(), expected.cpu().float(), wrong.cpu()
    operands = Operands(
        *(t.cpu() for t in (operands.a, operands.b, operands.b_q, operands.b_scales))
    )
    for text, guess in _guesses(output, expected, wrong, operands):
        known = wrong & guess.isfinite()  # what padding reaches could be anything
        missed = is_wrong(output, guess.nan_to_num(0, 0, 0), is_relative)
        if known.sum() >= _ENOUGH and not (missed & known).any():
            is_everywhere = not (missed & guess.isfinite()).any()
            return text if is_everywhere else f"for those elements alone, {text}"
    return None


def _guesses(
    output: Tensor, expected: Tensor, wrong: Tensor, operands: Operands
) -> Iterator[Guess]:
    factor = float((output / expected)[wrong].nanmedian()) if wrong.any() else 1
    yield "the result is zero", expected * 0
    yield f"the result is multiplied by {factor:.3g}", expected * factor
    yield from _transpositions(expected)
    if expected.numel() * operands.shape.k <= _MAX_PRODUCTS:
        a, b = dequantize(*mxfp4.quantize(operands.a)), dequantize(operands.b_q, operands.b_scales)
        yield from ((text, other @ b.T) for text, other in _other_a(operands.a))
        yield from ((text, a @ other.T) for text, other in _other_b(operands))
        yield from _parts_of_k(output, wrong, a, b)
    yield from _permutations(output, expected, wrong)


def _pieces(matrix: Tensor, height: int, width: int) -> Tensor:
    """[down, across, height, width], padded with zeros."""
    rows, columns = matrix.shape
    padded = torch.nn.functional.pad(matrix, (0, -columns % width, 0, -rows % height))
    return padded.unflatten(1, (-1, width)).unflatten(0, (-1, height)).transpose(1, 2)


def _joined(pieces: Tensor, like: Tensor) -> Tensor:
    return pieces.transpose(1, 2).flatten(2).flatten(0, 1)[: len(like), : like.shape[1]]


def _transpositions(expected: Tensor) -> Iterator[Guess]:
    yield "the result is stored transposed, as N x M", expected.T.reshape(expected.shape)
    for size in (16, 32, 4, 64):
        tiles = _pieces(expected, size, size).transpose(2, 3)
        text = f"each {size}x{size} tile is transposed, as when an MFMA's A and B change places"
        yield text, _joined(tiles, expected)


def _permutations(output: Tensor, expected: Tensor, wrong: Tensor) -> Iterator[Guess]:
    m, n = expected.shape
    sizes = (1, n), (min(m, 32), 32), (min(m, 16), 16), (m, 4), (m, 1), (1, 16), (1, 4), (4, 1)
    for height, width in dict.fromkeys(
        size for size in sizes if size[0] <= m and size[0] * size[1] >= _ENOUGH
    ):
        tiles = _pieces(expected, height, width)
        right, found = (
            _pieces(each, height, width).flatten(2).flatten(0, 1)
            for each in (expected, output.nan_to_num())
        )
        moved = _pieces(wrong, height, width).flatten(2).any(2).flatten().nonzero()[:, 0]
        if not 0 < len(moved) * right.numel() <= _MAX_PRODUCTS // 4:
            continue
        homes = torch.cat([torch.cdist(part, right).argmin(1) for part in found[moved].split(256)])
        guess = right.index_copy(0, moved, right[homes]).view(tiles.shape)
        across = tiles.shape[1]
        here, there = (
            [int(i) // across * height, int(i) % across * width] for i in (moved[0], homes[0])
        )
        example = f"the {height}x{width} piece at {here} belongs at {there}"
        text = f"right values are in the wrong places: {example}"
        yield text, _joined(guess, expected)


def _other_a(raw: Tensor) -> Iterator[Guess]:
    packed, scales = mxfp4.quantize(raw)
    yield (
        "the two FP4 values in each byte, of A or of B, are swapped",
        dequantize(packed << 4 | packed >> 4, scales),
    )
    yield from ((f"A's {text}", dequantize(packed, other)) for text, other in _other_scales(scales))
    yield "A is not quantized", raw.float()
    blocks = raw.float().view(len(raw), -1, BLOCK)
    largest, right = (
        blocks.abs().amax(2, keepdim=True).clamp(min=2.0**-124),
        scales[..., None] - 127.0,
    )
    exponents = {
        "rounded down, and never steps up at 1.75 times a power of two": largest.log2().floor() - 2,
        "rounded up, so that no value passes 6": (largest / 6).log2().ceil(),
        "stepped up at 1.5 times a power of two, not at 1.75": (largest / 1.5).log2().floor() - 1,
        "rounded up to the next power of two": largest.log2().ceil() - 2,
        "twice too large, for its values too": right + 1,
        "half what it should be, for its values too": right - 1,
    }
    ties = (_FP4[1:] + _FP4[:-1]) / 2
    for text, exponent in exponents.items():
        yield f"A's scale is {text}", _rounded(blocks, exponent, _nearest_even)
    roundings: dict[str, Callable[[Tensor], Tensor]] = {
        "toward zero": lambda size: torch.bucketize(size, _FP4[1:], right=True),
        "with ties away from zero, not to even": lambda size: torch.bucketize(
            size, ties, right=True
        ),
        "with ties toward zero, not to even": lambda size: torch.bucketize(size, ties),
    }
    for text, code_of in roundings.items():
        yield f"A's values are rounded {text}", _rounded(blocks, right, code_of)


def _nearest_even(size: Tensor) -> Tensor:
    down, up = (torch.bucketize(size, (_FP4[1:] + _FP4[:-1]) / 2, right=r) for r in (False, True))
    return torch.where(down % 2 == 0, down, up)


def _rounded(blocks: Tensor, exponent: Tensor, code_of: Callable[[Tensor], Tensor]) -> Tensor:
    return (_FP4[code_of(blocks.abs() / 2**exponent)] * blocks.sign() * 2**exponent).flatten(1)


def _other_scales(scales: Tensor) -> Iterator[tuple[str, Tensor]]:
    yield "scales are left out", torch.full_like(scales, 127)
    blocks = torch.arange(scales.shape[1])
    yield "first scale in a row is used for every block", scales[:, blocks * 0]
    yield (
        "scale of the first block in each 128 values is used for all four",
        scales[:, blocks // 4 * 4],
    )
    yield "scales of neighbouring blocks are swapped", scales[:, blocks ^ 1]


def _other_b(operands: Operands) -> Iterator[Guess]:
    packed, scales = operands.b_q, operands.b_scales
    (n, blocks), shuffled = scales.shape, mxfp4.shuffle_scales(scales)
    plain_b, plain_scales = mxfp4.shuffle_weight(packed), shuffled[:n, :blocks]
    yield "B_shuffle is read as if it were row-major", dequantize(plain_b, scales)
    yield (
        "B_q, which is row-major, is read as if it were shuffled",
        dequantize(mxfp4.unshuffle_weight(packed), scales),
    )
    for each in (plain_scales, shuffled.flatten()[: n * blocks].view(n, blocks)):
        yield "B_scale_sh is read as if it were row-major", dequantize(packed, each)
        yield (
            "B_shuffle and B_scale_sh are read as if they were row-major",
            dequantize(plain_b, each),
        )
    first_bytes = shuffled.view(-1, 4)[:, :1].expand(-1, 4).reshape(shuffled.shape)
    text = "B's scale is always byte 0 of its dword, as with no op_sel"
    yield text, dequantize(packed, mxfp4.unshuffle_scales(first_bytes)[:n, :blocks])
    yield from ((f"B's {text}", dequantize(packed, other)) for text, other in _other_scales(scales))


def _parts_of_k(output: Tensor, wrong: Tensor, a: Tensor, b: Tensor) -> Iterator[Guess]:
    """Solves for how often each part of K was counted."""
    places = (wrong & output.isfinite()).nonzero()
    rows, columns = places[
        torch.randperm(len(places), generator=torch.Generator())[:_FIT_ELEMENTS]
    ].T
    k = a.shape[1]
    for width in (w for w in (512, 128, BLOCK) if k % w == 0 and 2 * k // w <= len(rows)):
        parts = (a[rows] * b[columns]).view(len(rows), -1, width).sum(2).double()
        if not parts.isfinite().all():
            return
        counts = torch.linalg.lstsq(
            parts, output[rows, columns, None].double(), driver="gelsd"
        ).solution[:, 0]
        counts = counts.round().float().repeat_interleave(width)
        if not counts.abs().max() <= _MOST_REPEATS:
            continue
        words = {0: "missing", 2: "counted twice", -1: "subtracted"}
        faults = [
            f"k = {spell_spans((counts == count).nonzero()[:, 0].tolist())} "
            f"is {words.get(count, f'counted {count} times')}"
            for count in map(int, counts.unique())
            if count != 1
        ]
        yield f"of the sum over K, {' and '.join(faults)}", (a * counts) @ b.T
