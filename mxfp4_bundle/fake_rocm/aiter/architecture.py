"""What aiter's Triton code asks about the chip."""

from mxfp4_bundle.fake_rocm.aiter.runtime import get_gfx as get_arch

__all__ = ["get_arch", "is_fp4_avail", "is_fp8_avail"]


def is_fp4_avail() -> bool:
    return True


is_fp8_avail = is_fp4_avail
