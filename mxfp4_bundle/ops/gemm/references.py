"""Who computes the right result: aiter, as on the leaderboard, or else plain torch."""

import contextlib
import functools
import importlib

import torch

from mxfp4_bundle import mxfp4
from mxfp4_bundle.ops.gemm.op import Gemm
from mxfp4_bundle.ops.gemm.operands import Operands, is_wrong
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.problems.problem import Entry, Site

AITER, PLAIN = "aiter's gemm_a4w4", "plain torch"


def expected_from(operands: Operands, site: Site) -> tuple[torch.Tensor, str]:
    """The right result, and who computed it."""
    plain = operands.expected()
    if aiter := aiter_on(site):
        with contextlib.suppress(Exception):
            copies = (t.view(torch.uint8).clone().view(t.dtype) for t in operands.arguments)
            theirs = aiter(tuple(copies))
            # aiter judges the leaderboard's shapes, but gets some ragged ones wrong.
            if operands.shape in Gemm().seeds or not is_wrong(theirs, plain).any():
                return theirs, AITER
    return plain, PLAIN


@functools.cache
def aiter_on(site: Site) -> Entry | None:
    """The leaderboard's own reference, if aiter works on this GPU.

    The wheel may be here for its code objects alone, and then cannot be imported or run.
    """
    if not site.has_real_gfx950:
        return None
    try:
        with site.referencing():
            entry = importlib.import_module("reference").ref_kernel
            entry(Operands.generate(Shape(32, 4096, 512), 0, site.torch_device).arguments)
    except (Exception, SystemExit):
        return None
    return entry


def plain_torch(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, _, b_q, _, b_scale_sh = data
    scales = mxfp4.unshuffle_scales(b_scale_sh.view(torch.uint8))
    scales = scales[: len(b_q), : a.shape[1] // mxfp4.BLOCK]
    return mxfp4.multiply(*mxfp4.quantize(a), b_q.view(torch.uint8), scales)
