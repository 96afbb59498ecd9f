"""Says which elements of a tensor are wrong."""

from typing import Any

import torch

from mxfp4_bundle.problems.trial import Mismatch

_EXAMPLES = 3
_FULL = 0.85  # of a region that is wrong, since a few wrong values come close by chance


def wrong_form(output: Any, expected: torch.Tensor) -> Mismatch | None:
    wanted = f"a bfloat16 tensor of size {list(expected.shape)}"
    if not isinstance(output, torch.Tensor):
        found = type(output).__name__
    elif output.shape != expected.shape or output.dtype != expected.dtype:
        found = f"{output.dtype} of size {list(output.shape)}"
    else:
        return None
    return Mismatch(f"returned {found}, not {wanted}", expected.numel(), is_of_form=True)


def mismatch_of(
    wrong: torch.Tensor, skip: torch.Tensor | None, output: torch.Tensor, expected: torch.Tensor
) -> Mismatch | None:
    if not (shown := wrong if skip is None else wrong & ~skip).any():
        return None
    elements, examples = describe_elements(shown), describe_examples(shown, output, expected)
    text = f"{elements} differ from the reference: {examples}"
    if output[shown].isnan().all():
        text += ". All are NaN, as from a sum with no initial value or a scale of 0xFF"
    return Mismatch(text, int(shown.sum()), elements)


def describe_elements(marked: torch.Tensor) -> str:
    count = f"{int(marked.sum()):,} of {marked.numel():,} elements"
    if not marked.dim():
        return count
    names = (
        ("rows", "columns") if marked.dim() == 2 else [f"axis {i}:" for i in range(marked.dim())]
    )
    axes = (marked.movedim(i, 0).reshape(size, -1).any(1) for i, size in enumerate(marked.shape))
    spans = (
        f"{name} {spell_spans(axis.nonzero().flatten().tolist())}"
        for name, axis in zip(names, axes, strict=True)
    )
    return f"{count} ({'; '.join(spans)})"


def describe_examples(wrong: torch.Tensor, output: torch.Tensor, expected: torch.Tensor) -> str:
    return "; ".join(
        f"{place} is {float(output[*place]):g}, not {float(expected[*place]):g}"
        for place in wrong.nonzero()[:_EXAMPLES].tolist()
    )


def spell_spans(indices: list[int], most: int = 6) -> str:
    starts = [i for at, i in enumerate(indices) if at == 0 or indices[at - 1] != i - 1]
    ends = [i for at, i in enumerate(indices) if at + 1 == len(indices) or indices[at + 1] != i + 1]
    spans = [str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True)]
    return ", ".join(spans if len(spans) <= most else [*spans[: most - 1], "...", spans[-1]])


def describe_pattern(wrong: torch.Tensor) -> str | None:
    """Whether a matrix's wrong elements repeat, as lanes do, or fill whole tiles."""
    if wrong.dim() != 2 or wrong.float().mean() > _FULL:
        return None
    repeats = [
        text
        for axis in (0, 1)
        if (text := _repetition(wrong.any(1 - axis), ("row", "column")[axis]))
    ]
    if repeats:
        return f"They lie only in {' and '.join(repeats)}, as if some lanes or waves were wrong"
    sizes = ((2**down, 2**across) for down in range(9) for across in range(4, 9))
    for height, width in sorted(sizes, key=lambda size: -size[0] * size[1]):
        if height < 2 * len(wrong) and (height > 1 or len(wrong) == 1):
            shares = torch.nn.functional.avg_pool2d(
                wrong[None].float(),
                (min(height, len(wrong)), min(width, wrong.shape[1])),
                ceil_mode=True,
            )[0]
            if (shares[shares > 0] > _FULL).all():
                tiles = (shares > 0).nonzero().tolist()
                starts = ", ".join(
                    str([down * height, across * width]) for down, across in tiles[:_EXAMPLES]
                )
                return (
                    f"They fill {len(tiles)} of {shares.numel()} tiles of "
                    f"{min(height, len(wrong))}x{width}, first at "
                    f"{starts}, as if some waves or workgroups were wrong"
                )
    return None


def _repetition(marked: torch.Tensor, name: str) -> str | None:
    for period in (2**power for power in range(1, 9) if 2**power <= len(marked) // 2):
        shares = marked[: len(marked) // period * period].view(-1, period).float().mean(0)
        rest = marked[len(marked) // period * period :]
        if (
            0 < (some := shares > 0).sum() < period
            and (shares[some] > _FULL).all()
            and not (rest & ~some[: len(rest)]).any()
        ):
            return f"{name}s {spell_spans(some.nonzero()[:, 0].tolist())} of every {period}"
    return None
