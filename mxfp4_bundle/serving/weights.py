"""A layer's weights for the library, from whichever layout the engine keeps them in."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mxfp4_bundle import mxfp4
from mxfp4_bundle.serving.mirror import Mirror, Shuffle

Step = Callable[[Any], None]  # the engine's own, after it has loaded a layer
NAMES = ("weight", "weight_scale")


class Layout(NamedTuple):
    """How the engine's step rearranges one of a checkpoint's tensors, and the way back."""

    apply: Shuffle
    undo: Shuffle


_AS_LOADED = Layout(lambda tensor: tensor, lambda tensor: tensor)
_TRANSPOSED = Layout(torch.t, torch.t)
_SHUFFLED = (
    Layout(mxfp4.shuffle_weight, mxfp4.unshuffle_weight),
    Layout(lambda scales: mxfp4.shuffle_scales(scales)[: len(scales)], mxfp4.unshuffle_scales),
)


def is_as_in_checkpoints(layer: Any) -> bool:
    weight, scale = (getattr(layer, name, None) for name in NAMES)
    if weight is None or scale is None or getattr(weight, "is_shuffled", False):
        return False
    are_bytes = weight.element_size() == scale.element_size() == 1 and weight.dim() == 2
    return are_bytes and scale.shape == (len(weight), weight.shape[1] / 16)


def layouts_after(step: Step, n: int, k: int) -> tuple[Layout, Layout] | None:
    """Found by trying the step on random bytes, since a layer's own may not be loaded yet."""
    layer, random = torch.nn.Module(), torch.Generator("cuda")
    loaded = [
        torch.randint(256, (n, k // each), generator=random, dtype=torch.uint8, device="cuda")
        for each in (2, 32)
    ]
    for name, tensor in zip(NAMES, loaded, strict=True):
        layer.register_parameter(name, torch.nn.Parameter(tensor.clone(), requires_grad=False))
    step(layer)
    known = [(_AS_LOADED, _AS_LOADED), (_AS_LOADED, _TRANSPOSED)]
    for pair in known + [_SHUFFLED] * (n % 32 == k % 256 == 0):
        left = (getattr(layer, name) for name in NAMES)
        if all(
            found is not None and torch.equal(found.view(torch.uint8), layout.apply(tensor))
            for found, layout, tensor in zip(left, pair, loaded, strict=True)
        ):
            return pair
    return None


def is_left_readable(layouts: tuple[Layout, Layout], mirrors: list[Mirror]) -> bool:
    """Whether the engine's own kernel still finds its layout in the parameters' memory."""
    return layouts == _SHUFFLED or all(mirror.is_copy for mirror in mirrors)


def owns_its_memory(parameter: Tensor) -> bool:
    is_whole = parameter.untyped_storage().nbytes() == parameter.numel()
    return parameter.is_cuda and parameter.is_contiguous() and is_whole


def mirrors_of(
    layer: Any, layouts: tuple[Layout, Layout], library: ModuleType, n: int, k: int, may_share: bool
) -> list[Mirror]:
    """The mirrors of a layer's weights and of its scales.

    If it `may_share` the engine's memory, a tensor that needs no padding takes no more.
    """
    shuffles = library.shuffled_values, lambda scales: library.shuffled_scales(scales, 64)
    fits = n % 64 == k % 64 == 0, n % 64 == k % 256 == 0

    def mirror(index: int) -> Mirror:
        engines, ours = layouts[index], _SHUFFLED[index]
        shares = fits[index] and (may_share or engines is ours)
        return Mirror(
            getattr(layer, NAMES[index]),
            lambda tensor: shuffles[index](engines.undo(tensor)),
            (lambda shuffled: engines.apply(ours.undo(shuffled))) if shares else None,
        )

    return [mirror(0), mirror(1)]
