"""Values of A that random normal ones seldom or never give."""

import torch

from mxfp4_bundle.mxfp4 import BLOCK

EDGES = "other values, among them ties and maxima at which the scale steps up"
AS_IN_MODELS = "blocks of zeros, outliers, and rows from very small to very large"
NEAR_ZERO = "blocks whose largest value is below 2^-124, where the scale must stop at its floor"

_EDGE_MAXIMA = (1.7421875, 1.75, 3.484375, 3.5)  # on and just below where the scale steps up
_TIES = (0.125, 0.375, 0.625, 0.875, 1.25, 1.75, 2.5, 3)  # in a block whose scale is a half
_ROW_EXPONENTS = (-100, 100, -24, 20, 0, -60, 60)
_OUTLIER = 192


def with_edges(a: torch.Tensor) -> torch.Tensor:
    a = a.clone()
    ties, *others = a.view(-1, BLOCK)[: 1 + len(_EDGE_MAXIMA)]
    ties.clamp_(-3, 3)[: 2 * len(_TIES)] = torch.tensor([*_TIES, *(-tie for tie in _TIES)])
    for block, largest in zip(others, _EDGE_MAXIMA, strict=False):
        block.clamp_(-largest, largest)[0] = largest
    return a


def as_in_models(a: torch.Tensor, first_exponent: int) -> torch.Tensor:
    """The rows take the exponents in turn. Every eighth is all zeros, as padding is."""
    exponents = torch.tensor(_ROW_EXPONENTS, device=a.device).roll(-first_exponent)
    rows = torch.arange(len(a), device=a.device)
    a = (a.float() * 2.0 ** exponents[rows % len(exponents), None]).bfloat16()
    blocks = a.view(-1, BLOCK)
    blocks[1::5] = 0
    blocks[2::11, 7] *= _OUTLIER
    a[7::8] = 0
    return a


def near_zero(a: torch.Tensor) -> torch.Tensor:
    """Two of the last row's blocks have the two smallest exponents of a normal number."""
    a = a.clone()
    for block, exponent in zip(a[-1].view(-1, BLOCK)[1::5], (-126, -125), strict=False):
        block.zero_()[3] = 2.0**exponent
    return a
