"""Says which elements of a tensor are wrong."""

import torch

_EXAMPLES = 3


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
